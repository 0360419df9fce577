"""The cheapest new nodes that hold some needs, within the limits."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from moorage._planner.sizing.choice import choose
from moorage._planner.sizing.fills import Bin, Fill
from moorage._planner.sizing.kinds import Allowance, Kind
from moorage._planner.sizing.needs import Need, Wanted, hardest_first
from moorage._planner.sizing.rounding import Draft

_BATCH = 40
"""The most needs that are planned together."""
_MOST_BATCHES = 4
"""With more batches than this, each gets only a greedy choice."""


@dataclass(frozen=True)
class Lot:
    """`count` new nodes, all filled alike."""

    fill: Fill
    count: int
    needs: Sequence[Need]
    """What the fill's numbers stand for."""

    @property
    def kind(self) -> Kind:
        return self.fill.kind


def nodes_in(lots: Iterable[Lot]) -> Counter[str]:
    nodes: Counter[str] = Counter()
    for lot in lots:
        nodes[lot.kind.name] += lot.count
    return nodes


def load_of(lots: Iterable[Lot]) -> Counter[Need]:
    load: Counter[Need] = Counter()
    for lot in lots:
        for number, count in lot.fill.load.items():
            load[lot.needs[number]] += count * lot.count
    return load


def cost_of(lots: Iterable[Lot]) -> float:
    return sum(lot.kind.cost * lot.count for lot in lots)


def cover(wanted: Wanted, kinds: Sequence[Kind], allowance: Allowance, effort: int) -> list[Lot]:
    """Meet as much as the limits allow. A later selector gets only what earlier ones leave."""
    lots: list[Lot] = []
    left = Counter(wanted)
    for choice in range(max((len(need.selectors) for need in left), default=0)):
        usable = [kind for kind in kinds if allowance.of(kind.name)]
        narrowed = {
            need: Need(need.amounts, (need.selectors[choice],))
            for need in sorted(left, key=hardest_first)
            if choice < len(need.selectors)
        }
        needs = [need for need in narrowed if any(k.holds(narrowed[need]) for k in usable)]
        # Dealt out like cards, so that each batch has small needs to fill the large ones' gaps.
        batches = -(-len(needs) // _BATCH)
        for batch in (needs[first::batches] for first in range(batches)):
            start = Draft(tuple(left[need] for need in batch), allowance)
            share = effort // batches if batches <= _MOST_BATCHES else None
            draft = _cover_batch(start, [narrowed[need] for need in batch], usable, share)
            found = [Lot(fill, count, batch) for fill, count in draft.picks]
            lots += found
            left -= load_of(found)
            allowance = draft.allowance
    return lots


def _cover_batch(
    start: Draft, needs: Sequence[Need], kinds: Sequence[Kind], effort: int | None
) -> Draft:
    """Without any `effort` to spend, try first only the kinds that are best for some need."""
    kinds = [kind for kind in kinds if start.allowance.of(kind.name)]
    if effort is None and len(kinds) > len(needs):
        best = {_best_for(need, kinds) for need in needs}
        draft = _cover_batch(start, needs, [kind for kind in kinds if kind in best], 0)
        if not any(draft.counts):
            return draft
    bins = [each for each in (Bin(kind, needs) for kind in kinds) if each.holds]
    return choose(start, bins, effort or 0) if bins else start


def _best_for(need: Need, kinds: Sequence[Kind]) -> Kind:
    return max(kinds, key=lambda kind: kind.copies(need) / kind.rank)
