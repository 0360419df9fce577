"""The tags that a node gains after its creation, since a container's labels never change.

They are labels of an empty volume, which is replaced at each change, so that one request reads
those of all nodes. A copy in the node's first container stands in if the volume is pruned.
"""

from __future__ import annotations

import io
import json
import secrets
import tarfile
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from moorage.plugin import NotFoundError, TransientError
from moorage_docker_runner._provider import _labels as labels
from moorage_docker_runner._provider._engine import Engine

_COPY = ".moorage-tags-1.json"
_WRITER = "moorage.provider.writer"
_ATTEMPTS = 20

_Volume = Mapping[str, Any]


class TagStore:
    def __init__(self, engine: Engine, cluster: str) -> None:
        self._engine = engine
        self._cluster = cluster

    def read(self) -> dict[str, dict[str, str]]:
        """Return the later tags of each node that has a volume."""
        return {volume["Labels"][labels.NODE]: _tags(volume) for volume in self._volumes()}

    def read_copy(self, container: str) -> dict[str, str]:
        with suppress(NotFoundError), self._engine.calling("read a node's tags") as api:
            packed = io.BytesIO(b"".join(api.get_archive(container, f"/{_COPY}")[0]))
            with tarfile.open(fileobj=packed) as archive:
                return dict(json.load(archive.extractfile(_COPY) or io.BytesIO(b"{}")))
        return {}

    def begin(self, node: str) -> None:
        """Record that a new node has none, which saves listings from looking for the copy."""
        if not self._volumes(node):  # A retry may come after the node has been tagged.
            self._claim(node, 0, {})

    def add(self, node: str, container: str, tags: Mapping[str, str]) -> None:
        for _ in range(_ATTEMPTS):
            earlier = self._volumes(node)
            merged = {**(_tags(earlier[-1]) if earlier else self.read_copy(container)), **tags}
            revision = _revision(earlier[-1]) + 1 if earlier else 1
            # A slow writer may claim a number that has come and gone, so it looks again.
            if self._claim(node, revision, merged) and self._is_newest(node, revision):
                break
        else:
            raise TransientError(f"Others keep changing the tags of {node}.")
        try:
            self._write_copy(container, merged)
        except NotFoundError:
            self.remove(node)
            raise
        for volume in earlier:
            self.remove_volume(volume["Name"])

    def remove(self, node: str) -> None:
        for volume in self._volumes(node):
            self.remove_volume(volume["Name"])

    def remove_volume(self, name: str) -> None:
        with suppress(NotFoundError), self._engine.calling(f"remove the volume {name}") as api:
            api.remove_volume(name)

    def names(self) -> list[str]:
        return [volume["Name"] for volume in self._volumes()]

    def _volumes(self, node: str | None = None) -> list[_Volume]:
        with self._engine.calling("list the nodes' tags") as api:
            found = api.volumes(filters=labels.only(self._cluster, node))["Volumes"]
        return sorted(found or (), key=_revision)

    def _is_newest(self, node: str, revision: int) -> bool:
        return all(_revision(volume) <= revision for volume in self._volumes(node))

    def _claim(self, node: str, revision: int, tags: Mapping[str, str]) -> bool:
        """Creating a volume that exists returns it unchanged, so only one writer wins."""
        wanted = {
            **labels.marks(self._cluster),
            labels.NODE: node,
            labels.REVISION: str(revision),
            labels.TAGS: json.dumps(tags),
            _WRITER: secrets.token_hex(8),
        }
        with self._engine.calling(f"tag {node}") as api:
            volume = api.create_volume(f"{node}-tags-{revision}", labels=wanted)
        return bool(volume["Labels"] == wanted)

    def _write_copy(self, container: str, tags: Mapping[str, str]) -> None:
        data, packed, entry = json.dumps(tags).encode(), io.BytesIO(), tarfile.TarInfo(_COPY)
        entry.size = len(data)
        with tarfile.open(fileobj=packed, mode="w") as archive:
            archive.addfile(entry, io.BytesIO(data))
        with self._engine.calling("copy a node's tags into it") as api:
            api.put_archive(container, "/", packed.getvalue())


def _tags(volume: _Volume) -> dict[str, str]:
    return dict(json.loads(volume["Labels"][labels.TAGS]))


def _revision(volume: _Volume) -> int:
    return int(labels.readable(volume["Labels"])[labels.REVISION])
