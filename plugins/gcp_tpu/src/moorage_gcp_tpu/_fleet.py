"""What VMs and slices have in common."""

from __future__ import annotations

import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from moorage.plugin import (
    BadRequestError,
    ClusterConfig,
    Node,
    NodeState,
    NotFoundError,
    TransientError,
    tags,
)
from moorage_gcp_tpu import _cluster_file as file
from moorage_gcp_tpu import _labels
from moorage_gcp_tpu._api import Api, Json
from moorage_gcp_tpu._errors import ExistsError
from moorage_gcp_tpu._operations import Sent, Step
from moorage_gcp_tpu._shapes import Shape
from moorage_gcp_tpu._vm_request import Order, with_keys


@dataclass(frozen=True)
class Notes:
    """What a listing said of a node, beyond what the core reads."""

    labels: Mapping[str, str]
    ssh_keys: str
    spot: bool
    can_stop: bool
    """It can be started again, and has something on its disks to keep."""
    is_slice: bool = False
    shape: Shape | None = None
    queued_resource: str | None = None
    network: str = ""
    subnetwork: str = ""
    account: str = ""

    @staticmethod
    def of(node: Node) -> Notes:
        notes: Notes = node.data["notes"]
        return notes

    def lacks(self, key_line: str) -> bool:
        metadata = {"ssh-keys": self.ssh_keys}
        return with_keys(metadata, [key_line]) != metadata


class Fleet(ABC):
    """The cluster's nodes of one kind. Methods that change a node return the step that does so."""

    def __init__(self, api: Api, config: ClusterConfig) -> None:
        self._api = api
        self._cluster = config.name
        self.caches = bool(config.provider.get("cache_stopped_nodes"))

    @abstractmethod
    def create(self, node_config: Mapping[str, Any], order: Order) -> Step: ...

    @abstractmethod
    def delete(self, node: Node) -> Step: ...

    @abstractmethod
    def stop(self, node: Node) -> Step: ...

    @abstractmethod
    def start(self, node: Node) -> Step: ...

    @abstractmethod
    def _read(self, node: Node) -> Json: ...

    @abstractmethod
    def _write_labels(self, node: Node, current: Json, labels: Mapping[str, str]) -> Sent: ...

    @abstractmethod
    def _write_metadata(self, node: Node, current: Json, metadata: Mapping[str, str]) -> Sent: ...

    def tag(self, node: Node, new_tags: Mapping[str, str]) -> Step:
        def step(_: int) -> Sent | None:
            # A write replaces all labels, and the listing may be older than the last write.
            current = self._read(node)
            labels = _labels.with_tags(current.get("labels", {}), new_tags)
            same = labels == current.get("labels")
            return None if same else self._write_labels(node, current, labels)

        return step

    def add_keys(self, node: Node, lines: Sequence[str]) -> Step:
        def step(_: int) -> Sent | None:
            current = self._read(node)
            metadata = self._metadata(current)
            wanted = with_keys(metadata, lines)
            return None if wanted == metadata else self._write_metadata(node, current, wanted)

        return step

    def _metadata(self, resource: Json) -> dict[str, str]:
        return file.metadata_of(resource)

    def _tags_if_ours(self, resource: Mapping[str, Any]) -> dict[str, str] | None:
        found = _labels.tags_in(resource.get("labels", {}))
        mine = found.get(tags.CLUSTER) == self._cluster
        return found if mine and found.get(tags.ROLE) in (tags.HEAD, tags.WORKER) else None

    def _state_when_stopped(self, notes: Notes, found: Mapping[str, str]) -> NodeState:
        """A head that someone stopped by hand holds their files, so `up` starts it again."""
        head = found.get(tags.ROLE) == tags.HEAD and not notes.spot
        return NodeState.STOPPED if head or (self.caches and notes.can_stop) else NodeState.LOST

    def _creating(self, order: Order, send: Callable[[str], Sent], get: Callable[[], Json]) -> Step:
        """`send` gets a request id that is the same whenever the same launch is retried."""

        def step(failures: int) -> Sent | None:
            key = f"{order.project}/{order.zone}/{order.name}/{failures}"
            try:
                return send(str(uuid.uuid5(uuid.NAMESPACE_URL, key)))
            except NotFoundError as error:
                raise BadRequestError(error.cause, "Check the type's node_config.") from None
            except ExistsError as error:
                taken = error.cause
            try:
                found = self._tags_if_ours(get())
            except NotFoundError:
                raise TransientError(taken) from None
            if found is None or found.get(tags.NAME) != order.tags.get(tags.NAME):
                raise BadRequestError(f"The name {order.name} is taken by another machine.")
            return None

        return step
