"""Node types as the demand sees them, and how many more of each the limits allow."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from moorage._model.sizing import UNBORN, Member, Offer, Room
from moorage._planner.sizing.needs import Lens, Need


@dataclass(frozen=True)
class Block:
    """The hosts of one node that the demand cannot tell apart."""

    free: Mapping[str, int]
    labels: Mapping[str, str]
    indices: list[int]


class Kind:
    """An offer with its costs worked out and its hosts in blocks."""

    def __init__(self, offer: Offer, lens: Lens, cost: float, rank: float) -> None:
        self.offer = offer
        self.name = offer.node_type.name
        self.cost = cost
        self.rank = rank
        self._lens = lens
        blocks: dict[object, Block] = {}
        for index, room in enumerate(offer.hosts):
            free = lens.amounts(room.total)
            look = frozenset(free.items()), tuple(room.labels.get(key) for key in lens.keys)
            blocks.setdefault(look, Block(free, room.labels, [])).indices.append(index)
        self.blocks = list(blocks.values())

    def holds(self, need: Need) -> bool:
        return any(need.fits(block.free, block.labels) for block in self.blocks)

    def copies(self, need: Need) -> int:
        """How many an otherwise empty node takes."""
        most = 0
        for block in self.blocks:
            if (each := need.copies(block.free)) and need.accepts(block.labels):
                most += each * len(block.indices)
        return most

    def predicts(self, member: Member) -> bool:
        """Whether the member's totals and labels are, to the demand, those of a new node."""
        ours, theirs = self.offer.hosts, member.hosts
        return ours is theirs or (len(ours) == len(theirs) and all(map(self._alike, ours, theirs)))

    def _alike(self, ours: Room, theirs: Room) -> bool:
        lens = self._lens
        for key in lens.keys:
            value = theirs.labels.get(key)
            unique = UNBORN in ours.labels.get(key, "") and value and value not in lens.values
            if not unique and value != ours.labels.get(key):
                return False
        return ours.total == theirs.total or lens.amounts(ours.total) == lens.amounts(theirs.total)


@dataclass(frozen=True)
class Allowance:
    """How many more nodes may be launched, of each type and in all."""

    each: Mapping[str, int]
    total: int

    @classmethod
    def left_by(cls, members: Iterable[Member], kinds: Iterable[Kind], limit: int) -> Allowance:
        limits = cls({kind.name: kind.offer.node_type.max_workers for kind in kinds}, limit)
        return limits.less(Counter(m.node_type for m in members if m.node_type is not None))

    def of(self, name: str) -> int:
        return min(self.each[name], self.total)

    def less(self, taken: Mapping[str, int]) -> Allowance:
        each = dict(self.each)
        for name in taken.keys() & each.keys():
            each[name] = max(each[name] - taken[name], 0)
        return Allowance(each, max(self.total - sum(taken.values()), 0))

    def permits(self, taken: Mapping[str, int]) -> bool:
        within_each = all(count <= self.each[name] for name, count in taken.items())
        return within_each and sum(taken.values()) <= self.total
