"""Finding all of a cluster's nodes, also in zones that its file no longer names.

One request covers VMs in every zone, but slices are listed zone by zone. So each new node is
labelled with the zones that the cluster has used, and `up` keeps those labels current on the head.
"""

from __future__ import annotations

import threading
from collections.abc import Iterable

from moorage.plugin import (
    BadRequestError,
    ClusterConfig,
    Node,
    NodeState,
    NoPermissionError,
    TransientError,
)
from moorage_gcp_tpu import _cluster_file as file
from moorage_gcp_tpu._fleet import Notes
from moorage_gcp_tpu._labels import ZONE
from moorage_gcp_tpu._slices import ALL_ZONES, Slices
from moorage_gcp_tpu._vms import Vms

_VM, _TPU = "vm", "tpu"


class Census:
    def __init__(self, config: ClusterConfig, vms: Vms, slices: Slices) -> None:
        self.head: Node | None = None
        """As of the last listing."""
        self._vms = vms
        self._slices = slices
        self._zones: dict[str, str] = {}
        self._lock = threading.Lock()
        self._seen_record = False
        self._searched = False
        for node_type in config.node_types.values():
            kind = _TPU if file.is_slice(node_type.node_config) else _VM
            self._note((zone, kind) for zone in file.zones_of(config, node_type))

    def zone_labels(self) -> dict[str, str]:
        with self._lock:
            return {ZONE + zone: kind for zone, kind in self._zones.items()}

    def list(self) -> list[Node]:
        nodes, silent = self._vms.list()
        self._learn(nodes)
        if self._slice_zones() and not self._searched and not any(n.is_head for n in nodes):
            self._learn(self.search_for_slices())
            self._searched = True
        listed: set[str] = set()
        while zones := self._slice_zones() - listed:
            for zone in sorted(zones):
                nodes += self._learn(self._slices.list(zone))
            listed |= zones
        self.refuse_gaps(silent)
        heads = [node for node in nodes if node.is_head and node.state is not NodeState.LOST]
        self.head = min(heads, key=lambda n: n.state is not NodeState.RUNNING, default=None)
        return nodes

    def search_for_slices(self) -> tuple[Node, ...]:
        """Ask all zones at once, which is slow, for slices that no head can point to."""
        try:
            return tuple(self._slices.list(ALL_ZONES))
        except (NoPermissionError, BadRequestError):
            return ()  # Where slices are expected, the listing of their zone says what is wrong.

    def refuse_gaps(self, silent: Iterable[str]) -> None:
        """An outage elsewhere is no gap, once a node has told where the cluster has been."""
        with self._lock:
            used = {*self._zones, *map(file.region_of, self._zones)}
        if gaps := sorted(place for place in silent if place in used or not self._seen_record):
            raise TransientError(f"Google's compute API cannot reach {', '.join(gaps)}.")

    def _slice_zones(self) -> set[str]:
        with self._lock:
            return {zone for zone, kind in self._zones.items() if kind == _TPU}

    def _learn(self, nodes: Iterable[Node]) -> tuple[Node, ...]:
        nodes = tuple(nodes)
        for node in nodes:
            notes, self._seen_record = Notes.of(node), True
            labels = {**notes.labels, ZONE + str(node.zone): _TPU} if notes.is_slice else None
            record = (labels or {ZONE + str(node.zone): _VM, **notes.labels}).items()
            self._note((k.removeprefix(ZONE), v) for k, v in record if k.startswith(ZONE))
        return nodes

    def _note(self, zones: Iterable[tuple[str, str]]) -> None:
        with self._lock:
            self._zones.update((z, kind) for z, kind in zones if self._zones.get(z) != _TPU)
