"""Work that waits for room, as counts of distinct shapes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum


@dataclass(frozen=True, order=True)
class LabelTerm:
    """A host's `key` label must be one of `values`, or with `negated`, absent or none of them."""

    key: str
    values: tuple[str, ...]
    negated: bool = False


Selector = tuple[LabelTerm, ...]
"""Terms that must all hold."""


@dataclass(frozen=True, order=True)
class Shape:
    """What one task, actor or bundle needs from one host."""

    resources: tuple[tuple[str, float], ...]
    """Sorted by name, without zeros."""
    selectors: tuple[Selector, ...] = ()
    """Alternatives, best first. Without any, every host will do."""

    @classmethod
    def of(cls, resources: Mapping[str, float], selectors: tuple[Selector, ...] = ()) -> Shape:
        amounts = sorted((name, float(amount)) for name, amount in resources.items() if amount)
        return cls(tuple(amounts), selectors)


@dataclass(frozen=True)
class Request:
    """`count` times one shape."""

    shape: Shape
    count: int = 1


class Strategy(str, Enum):
    PACK = "PACK"
    SPREAD = "SPREAD"
    STRICT_PACK = "STRICT_PACK"
    STRICT_SPREAD = "STRICT_SPREAD"


@dataclass(frozen=True)
class Group:
    """A placement group's unplaced bundles, which are of use only when all of them fit."""

    bundles: tuple[Request, ...]
    strategy: Strategy = Strategy.PACK
    id: str = ""
    same_label: str | None = None
    """A label whose value all the chosen hosts must share."""
    fallbacks: tuple[Group, ...] = ()
    """What Ray would settle for instead, best first."""


@dataclass(frozen=True)
class Demand:
    requests: tuple[Request, ...] = ()
    """Waiting tasks and actors. They need free resources."""
    groups: tuple[Group, ...] = ()
    floor: tuple[Request, ...] = ()
    """From `request_resources`: what must fit the cluster's totals, whether in use or not."""
