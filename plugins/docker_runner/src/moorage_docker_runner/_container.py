"""One host's container, from its making to its removal."""

from __future__ import annotations

import hashlib
import json
import os
import posixpath
from collections.abc import Mapping

from moorage.plugin import (
    ClusterConfig,
    Host,
    HostEnv,
    MoorageError,
    Node,
    NodeType,
    Shell,
    dns_label,
    tags,
)
from moorage_docker_runner._block import Settings
from moorage_docker_runner._engine import (
    OWNER_LABEL,
    Engine,
    Record,
    Sight,
    UnusableEngineError,
    said,
)
from moorage_docker_runner._run_script import BAD_OPTIONS, run_script
from moorage_docker_runner._storage import SPARE_HOME, Storage, grant, likely_home, state_volume

_FORMAT = "1"
_FORMAT_LABEL = "moorage.runner.format"
_SHAPE_LABEL = "moorage.runner.shape"
_HOME_LABEL = "moorage.runner.home"


class Container:
    def __init__(
        self, config: ClusterConfig, node: Node, host: Host, node_type: NodeType, shell: Shell
    ) -> None:
        self._config = config
        self._node = node
        self._shell = shell
        self._settings = Settings.of(config, node_type, node.is_head)
        self._engine = Engine(shell, self._settings.program, node.host_id(host))

    def prepare(self, env: HostEnv) -> str:
        """Keep the container if it is as the file wants it, or else make one. Return its id."""
        sight = self._look()
        self._refuse_foreign(sight)
        image = self._image(sight)
        shape = self._shape(env)
        for record in sight.containers:
            labels = _labels(record)
            fits = labels.get(_SHAPE_LABEL) == shape and record["Image"] == image["Id"]
            if fits and self._wake(record):
                storage = self._storage(sight, labels[_HOME_LABEL])
                if self._settle(record["Id"], storage) == storage.home:
                    return str(record["Id"])

        self._shell.announce(f"starting the container {self._settings.name}")
        self._engine.remove([record["Id"] for record in sight.containers])
        home = env.variables.get("HOME") or likely_home(image)
        for _ in range(2):
            storage = self._storage(sight, posixpath.normpath(home))
            container = self._create(env, storage, shape)
            home = self._settle(container, storage)
            if home == storage.home:
                return container
            self._engine.remove([container])
        raise MoorageError(
            f"The container's user on {self._engine.host_name} has no usable home folder.",
            "Give it one with `-e HOME=/some/folder` in run_options.",
        )

    def why_outdated(self) -> str | None:
        sight, image = self._look(), self._settings.image
        mine = [record for record in sight.containers if self._is_mine(record, sight)]
        if not any(record["State"]["Running"] for record in mine):
            return "its container is not running"
        if mine[0]["Image"] != self._image(sight)["Id"]:
            return f"the tag {image} has moved to another image"
        return None

    def release(self) -> None:
        try:
            sight = self._look()
        except UnusableEngineError:
            if self._node.tags.get(tags.STATUS) == tags.UP_TO_DATE:
                raise
            return  # This is why its setup failed, and nothing was made.
        mine = [record for record in sight.containers if self._is_mine(record, sight)]
        self._engine.remove([record["Id"] for record in mine])
        running = {record["Name"].lstrip("/") for record in mine if record["State"]["Running"]}
        if self._node.is_head and self._settings.name not in running:
            # Nobody could go in to delete the controller's keys and secrets.
            self._engine.run(f"{self._engine.program} volume rm {state_volume(sight.owner)}")

    def _look(self) -> Sight:
        settings = self._settings
        return self._engine.look(dns_label(self._config.name), settings.name, settings.image)

    def _image(self, sight: Sight) -> Record:
        if sight.image and not self._settings.pull:
            return sight.image
        return self._engine.pull(self._settings.image, self._config.timeouts.command_s)

    def _is_mine(self, record: Record, sight: Sight) -> bool:
        if owner := _labels(record).get(OWNER_LABEL):
            return owner == sight.owner
        # Ray's launcher sets no label. It is known by its mounts, or its way of running bash.
        folder = f"/tmp/ray_tmp_mount/{self._config.name}/"
        if any(mount.get("Source", "").startswith(folder) for mount in record["Mounts"] or ()):
            return True
        made = record["Config"]
        like_rays = made["Cmd"] == ["bash"] and "LC_ALL=C.UTF-8" in (made["Env"] or ())
        return like_rays and tags.SETUP_HASH not in self._node.tags

    def _refuse_foreign(self, sight: Sight) -> None:
        host = self._engine.host_name
        for record in sight.containers:
            if not self._is_mine(record, sight):
                raise MoorageError(
                    f"{host} has a container named {self._settings.name} that is not this "
                    "cluster's.",
                    "Choose another `container_name`, or remove that container yourself.",
                )
            if _labels(record).get(_FORMAT_LABEL, _FORMAT) != _FORMAT:
                cause = f"The container on {host} was made by a newer Moorage."
                raise MoorageError(cause, "Upgrade Moorage.")

    def _shape(self, env: HostEnv) -> str:
        # Every command brings the current secrets, and even their hash should be in no label.
        parts = [self._settings.shape, self._folders(), dict(env.variables), sorted(env.secrets)]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]

    def _folders(self) -> list[str]:
        return sorted(m.target for m in self._config.file_mounts if os.path.isdir(m.source))

    def _storage(self, sight: Sight, home: str) -> Storage:
        folders = self._folders()
        others = [target for target in self._settings.mounts if target not in folders]
        if not self._node.is_head:
            others += self._config.document.get("cluster_synced_files", ())
        return Storage(sight.owner, home, folders, others)

    def _wake(self, record: Record) -> bool:
        """A container that a reboot has stopped still holds what its setup did."""
        start = f"{self._engine.program} start {record['Id']}"
        return bool(record["State"]["Running"]) or not self._engine.run(start).exit_code

    def _create(self, env: HostEnv, storage: Storage, shape: str) -> str:
        labels = {
            OWNER_LABEL: storage.owner,
            _FORMAT_LABEL: _FORMAT,
            _SHAPE_LABEL: shape,
            _HOME_LABEL: storage.home,
        }
        arguments = [f"--label={key}={value}" for key, value in labels.items()]
        arguments += storage.run_arguments()
        if storage.home == SPARE_HOME:
            arguments.append(f"--env=HOME={SPARE_HOME}")
        result = self._engine.run(*run_script(self._settings, env, arguments))
        if result.exit_code == BAD_OPTIONS:
            cause = f"The run_options are not valid shell text: {said(result)}"
            raise MoorageError(cause, "Check their quotes and brackets.")
        if result.exit_code:
            raise MoorageError(
                f"Could not start the container on {self._engine.host_name}: {said(result)}",
                "Check the run_options, and that the image has bash.",
            )
        self._shell.log(result.stderr)
        return result.stdout.decode().split()[-1]

    def _settle(self, container: str, storage: Storage) -> str:
        """Return the user's real home. If it is as expected, let them write where they must."""
        program, host = self._engine.program, self._engine.host_name
        result = self._engine.run_inside(self._settings.entry(), storage.survey())
        if result.exit_code:
            log = self._engine.run(f"{program} logs --tail 10 {container} 2>&1").stdout
            words = log.decode(errors="replace").strip() or said(result)
            raise MoorageError(
                f"The container on {host} does not run commands: {words}",
                "The image needs bash, and its entry point must run the command that it is given. "
                "`--entrypoint=` in run_options skips the entry point.",
            )
        home, user, *unwritable = result.stdout.decode(errors="replace").split("\0")[:-1]
        home = posixpath.normpath(home) if home.startswith("/") and home != "/" else SPARE_HOME
        if home == storage.home and unwritable:
            result = self._engine.run(f"{program} exec -u 0 {container} {grant(user, unwritable)}")
            if result.exit_code:
                raise MoorageError(
                    f"Could not give the container's user on {host} its folders: {said(result)}",
                    "The image needs chown, and run_options must leave root the right to use it.",
                )
        return home


def _labels(record: Record) -> Mapping[str, str]:
    return record["Config"].get("Labels") or {}
