"""The cheapest new nodes that hold some needs, within the limits."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from moorage._planner.sizing.fills import Bin, Fill
from moorage._planner.sizing.kinds import Allowance, Kind
from moorage._planner.sizing.needs import Need, Wanted, hardest_first
from moorage._planner.sizing.rounding import Draft, greedy, search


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


def cover(wanted: Wanted, kinds: Sequence[Kind], allowance: Allowance) -> list[Lot]:
    """Meet as much as the limits allow. A later selector gets only what earlier ones leave."""
    lots: list[Lot] = []
    left = Counter(wanted)
    for choice in range(max((len(need.selectors) for need in left), default=0)):
        needs = sorted((n for n in left if choice < len(n.selectors)), key=hardest_first)
        narrowed = [Need(need.amounts, (need.selectors[choice],)) for need in needs]
        draft = _solve(narrowed, Draft(tuple(left[need] for need in needs), allowance), kinds)
        found = [Lot(fill, count, needs) for fill, count in draft.picks]
        lots += found
        left -= load_of(found)
        allowance = draft.allowance
    return lots


def _solve(needs: Sequence[Need], start: Draft, kinds: Sequence[Kind]) -> Draft:
    bins = [Bin(kind, needs) for kind in kinds if start.allowance.of(kind.name)]
    bins = [each for each in bins if each.holds]
    values = [
        min((b.kind.rank / min(b.holds[n], count) for b in bins if n in b.holds), default=0.0)
        for n, count in enumerate(start.counts)
    ]
    start = Draft(
        tuple(c if v else 0 for c, v in zip(start.counts, values, strict=True)), start.allowance
    )
    best = greedy(start, bins, values)
    if any(best.counts):
        toll = 1000 * max(each.kind.rank for each in bins)
        best = min(best, greedy(start, bins, values, toll), key=lambda draft: draft.score)
    return search(start, best, bins, values, 300)
