"""Taking a whole node out of Ray, which knows only single hosts and cannot undo a drain."""

from __future__ import annotations

from dataclasses import dataclass

from moorage._model.nodes import Host
from moorage._model.ray_state import Ray
from moorage._model.snapshot import Worker


@dataclass(frozen=True)
class Refusal:
    reason: str
    drained: tuple[Host, ...]
    """The hosts that are out of Ray all the same, and need it started again."""


def drain(ray: Ray, worker: Worker, reason: str) -> Refusal | None:
    """Drain host 0 first, since work for the whole node is placed through it."""
    drained: list[Host] = []
    for host, raylets in zip(worker.node.hosts, worker.raylets, strict=True):
        for raylet in raylets:
            if (refusal := ray.drain_idle(raylet.id, reason)) is not None:
                return Refusal(refusal, tuple(drained))
        drained.append(host)
    return None
