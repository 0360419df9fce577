"""Real Docker engines inside lab hosts, with images and a registry for them.

In tests, ask for the fixtures `add_engine` and `registry`, or `add_shared_engine` from a fixture
that serves a whole module:

    engine = add_engine(images=[tools_image()])     # Also takes the options of `Lab.add_host`.
    engine.host.run("docker run --rm lab.test/tools:root id")   # As the login user, or over SSH.
    engine.load(tools_image().derive(files={"/etc/version": "2"}))   # Moves the tag.
    name = registry.push(tools_image(root=False), "team/app:1")      # Any engine can pull `name`.

`ray_image()` is small because Python and Ray are mounted from the host, so it needs options:

    engine = add_engine(images=[ray_image()])
    block = {"image": ray_image().name, "run_options": RAY_RUN_OPTIONS, "pull_before_run": False}

Scripts that run under `python -m tests.support.sealed` use the classes:

    with Lab() as lab, Registry(lab) as registry, Engine(lab, images=[ray_image()]) as engine:
        ...

The engines refuse `--privileged` and `--gpus`, and a `--ulimit` above this process's own.
"""

import json
import shlex
import subprocess
from contextlib import ExitStack

from tests.lab.cgroups import CgroupTree
from tests.lab.fetch import DOCKER
from tests.lab.images import PYTHON_PATHS, Image, ray_image, tools_image
from tests.lab.lab import LabUnavailableError
from tests.lab.registry import Registry
from tests.support.waiting import eventually

__all__ = ["RAY_RUN_OPTIONS", "Engine", "Image", "Registry", "ray_image", "tools_image"]

RAY_RUN_OPTIONS = [f"--volume {shlex.quote(f'{path}:{path}:ro')}" for path in PYTHON_PATHS]

_START = """
for name in iptables ip6tables; do ln -sf xtables-legacy-multi /usr/sbin/$name; done
mkdir -p /etc/docker && cat >/etc/docker/daemon.json
setsid dockerd </dev/null &>/tmp/dockerd.log &
"""


class Engine:
    """A new lab host, `host`, that runs dockerd. Its images and containers survive a power cut.

    `url` is a DOCKER_HOST that reaches it from outside the host. From there, as with Docker
    Desktop, the containers' addresses cannot be reached. `settings` go into daemon.json.
    """

    def __init__(self, lab, name=None, *, images=(), settings=None, **options):
        if not DOCKER.usr.exists():
            raise LabUnavailableError("Docker needs `python -m tests.lab.fetch` to have worked")
        self._settings = {
            "hosts": ["unix:///run/docker.sock", "unix:///tmp/docker.sock"],
            "group": "node",
            "data-root": "/var/tmp/docker",
            "insecure-registries": [f"{lab.address}/32"],
            **(settings or {}),
        }
        with ExitStack() as undo:
            tree = undo.enter_context(CgroupTree(lab))
            mounts = tree.mounts | options.pop("mounts", {})
            self.host = lab.add_host(
                name, layers=(DOCKER,), mounts=mounts, launcher=tree.launcher, **options
            )
            undo.callback(lab.remove_host, self.host)
            self.socket = self.host.tmp / "docker.sock"
            self.url = f"unix://{self.socket}"
            self.start()
            self.load(*images)
            self._undo = undo.pop_all()

    @property
    def log(self):
        return (self.host.tmp / "dockerd.log").read_text()

    def start(self):
        """Start dockerd, as is needed again after `stop` or a power cut."""
        self.host.power_on()
        (self.host.tmp / "dockerd.log").write_text("")
        self.host.run(_START, root=True, stdin=json.dumps(self._settings))
        eventually(self._listens, f"dockerd on {self.host.name}", every_s=0.02)

    def stop(self):
        script = "pid=$(</run/docker.pid); kill $pid; while kill -0 $pid; do sleep .05; done; :"
        self.host.run(script, root=True)

    def load(self, *images):
        for image in images:
            command = self.host.command("docker load --quiet", root=True)
            done = subprocess.run(command, input=image.archive(), capture_output=True, timeout=120)
            assert done.returncode == 0, f"{image} did not load: {done.stderr}"

    def docker(self, *arguments, check=True):
        """Run the docker command on the host, and return its output."""
        return self.host.run(shlex.join(["docker", *arguments]), root=True, check=check).strip()

    def containers(self):
        """Return the names of all containers, stopped ones too."""
        return sorted(self.docker("ps", "--all", "--format={{.Names}}").split())

    def close(self):
        self._undo.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _listens(self):
        log = self.log
        assert "failed to start daemon" not in log, log
        assert "unable to configure" not in log, log
        return log.count("API listen on") == len(self._settings["hosts"])
