"""Which raylet runs on which host."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from moorage._model.nodes import Node, NodeState
from moorage._model.ray_state import RayNode


@dataclass(frozen=True)
class Placement:
    by_host: Mapping[str, list[RayNode]]
    others: tuple[RayNode, ...]

    def on(self, node: Node) -> tuple[tuple[RayNode, ...], ...]:
        return tuple([tuple(self.by_host.get(node.host_id(host), ())) for host in node.hosts])


def place(raylets: Iterable[RayNode], workers: Iterable[Node]) -> Placement:
    """Match by the instance id that we gave, or else by an address that only one host has.

    Ray's launcher gives no such id, or one of its own, and `sudo` in a start command drops ours.
    """
    hosts = [
        (node.host_id(host), host.internal_ip)
        for node in workers
        if node.state is not NodeState.STOPPED
        for host in node.hosts
    ]
    ids = {host_id for host_id, _ in hosts}
    by_host: dict[str, list[RayNode]] = defaultdict(list)
    others, unnamed = [], []
    for raylet in raylets:
        if raylet.is_head:
            others.append(raylet)
        elif raylet.instance_id in ids:
            by_host[raylet.instance_id].append(raylet)
        else:
            unnamed.append(raylet)
    by_address = {}
    if unnamed:
        sharing = Counter([*(ip for _, ip in hosts), *(head.ip for head in others)])
        by_address = {ip: host_id for host_id, ip in hosts if sharing[ip] == 1}
    for raylet in unnamed:
        (by_host[by_address[raylet.ip]] if raylet.ip in by_address else others).append(raylet)
    return Placement(by_host, tuple(others))
