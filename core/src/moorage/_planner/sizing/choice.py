"""Choosing nodes for numbered needs, with work that is bounded by counts and never by a clock."""

from __future__ import annotations

from collections.abc import Sequence

from moorage._planner.sizing.fills import Bin, Fill
from moorage._planner.sizing.relaxation import Relaxation
from moorage._planner.sizing.rounding import Draft, greedy, search

_FEW_NODES = 8
_SHORTLIST = 12


def choose(start: Draft, bins: Sequence[Bin], effort: int) -> Draft:
    """Complete `start`, trying about `effort` fills beyond those of a greedy choice."""
    values = _solo_costs(start, bins)
    best = greedy(start, bins, values)
    if any(best.counts):
        # A limit binds, so it is the number of nodes that is dear.
        toll = 1000 * max(each.kind.rank for each in bins)
        best = _better(best, greedy(start, bins, values, toll))
    if not effort:
        return best
    if sum(times for _, times in best.picks) <= _FEW_NODES:
        best = search(start, best, bins, values, effort // 4)
        if sum(times for _, times in best.picks) <= 1 and not any(best.counts):
            return best
    listed = _shortlist(bins, best, start)
    relaxation = Relaxation(start.counts, listed, start.allowance)
    fractions = relaxation.solve([fill for fill, _ in best.picks], effort)
    # What rides along for free must still have some value, or no node would be taken for it.
    prices = [price + value / 100 for price, value in zip(relaxation.values, values, strict=True)]
    for held_back in (0, 1):
        whole = _rounded_down(start, fractions, held_back)
        best = _better(best, greedy(whole, bins, prices))
        best = _better(best, greedy(whole, bins, _solo_costs(whole, bins)))
        best = search(whole, best, listed, prices, effort // 8)
    return best


def _better(one: Draft, other: Draft) -> Draft:
    return other if other.score < one.score else one


def _solo_costs(draft: Draft, bins: Sequence[Bin]) -> list[float]:
    """What one of each need costs on nodes that hold nothing else."""
    return [
        min((b.kind.rank / b.holds[need] for b in bins if need in b.holds), default=0.0)
        for need in range(len(draft.counts))
    ]


def _shortlist(bins: Sequence[Bin], draft: Draft, start: Draft) -> Sequence[Bin]:
    """The kinds that a greedy choice used, and those that are among the best for some need."""
    if len(bins) <= _SHORTLIST:
        return bins
    kinds = {fill.kind for fill, _ in draft.picks}
    rankings = [
        sorted((b for b in bins if need in b.holds), key=lambda b: b.kind.rank / b.holds[need])
        for need, count in enumerate(start.counts)
        if count
    ]
    for place in range(len(bins)):
        kinds.update(ranking[place].kind for ranking in rankings if place < len(ranking))
        if len(kinds) >= _SHORTLIST:
            break
    return [each for each in bins if each.kind in kinds]


def _rounded_down(draft: Draft, fractions: Sequence[tuple[Fill, float]], held_back: int) -> Draft:
    for fill, fraction in fractions:
        nodes = min(int(fraction + 1e-6) - held_back, draft.allowance.of(fill.kind.name))
        while nodes > 0 and (trimmed := fill.within(draft.counts)).load:
            times = min(nodes, trimmed.repeats(draft.counts))
            draft = draft.plus(trimmed, times)
            nodes -= times
    return draft
