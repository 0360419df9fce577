"""The question of how many nodes to launch, and its answer."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from moorage._model.config import NodeType
from moorage._model.demand import Group, Request

UNBORN = "unborn0000"
"""Stands for the unique part of a name in what is predicted of a node that does not exist. So a
resource or label value that contains it will be different on every new node."""

ACCELERATOR_MODEL = "accelerator_type"
"""In `Offer.unknown`, stands for Ray's `accelerator_type:*` resources and its label for them."""


@dataclass(frozen=True, slots=True)
class Room:
    """One host's capacity."""

    total: Mapping[str, float]
    free: Mapping[str, float]
    labels: Mapping[str, str] = field(default_factory=dict)
    groups: frozenset[str] = frozenset()
    """The ids of the placement groups that already have a bundle here."""


@dataclass(frozen=True)
class Offer:
    """What a new worker of one type would bring."""

    node_type: NodeType
    hosts: tuple[Room, ...]
    unknown: frozenset[str] = frozenset()
    """Resources whose count only Ray's detection on a first such node can tell."""
    unavailable: str | None = None
    """Why none can be launched now, such as a stock-out in every zone."""


@dataclass(frozen=True, slots=True)
class Member:
    """A node that exists or is on its way, or a raylet that belongs to no node of ours."""

    name: str
    node_type: str | None
    """None for the head and for others that count against no limit."""
    hosts: tuple[Room, ...] = ()
    """Empty if it is no capacity, as when it is leaving."""
    pending: bool = False
    """Not yet in Ray. Its hosts are as predicted."""
    leaving: bool = False
    """It counts against maximums until it is gone, but not towards minimums."""
    spare: bool = False
    """It would be removed unless something needs it, so the others are filled first."""


@dataclass(frozen=True)
class Order:
    """Workers to launch."""

    node_type: str
    count: int
    reason: str


@dataclass(frozen=True)
class Unmet:
    """Demand that neither the cluster nor the orders will hold."""

    what: Request | Group
    reason: str
    infeasible: bool = False
    """No node type could ever hold it, whatever the limits and the provider's stock."""
    floor: bool = False
    """It comes from `request_resources`."""


@dataclass(frozen=True)
class Sizing:
    orders: tuple[Order, ...] = ()
    """All that is wanted, before `upscaling_speed` paces it, most urgent first."""
    unmet: tuple[Unmet, ...] = ()
    needed: Mapping[str, str] = field(default_factory=dict)
    """The spare members that demand or a minimum needs, each with the reason."""
