"""Shapes in whole units, so that fractions add up exactly as they do in Ray."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from moorage._model.demand import Demand, Group, LabelTerm, Request, Selector, Shape, Strategy

UNIT = 10_000
ENDLESS = 1 << 62
IMPLICIT = "node:__internal_implicit_resource_"
"""Every host has one of each resource with this prefix, without listing it."""
SEAT = IMPLICIT + "moorage_seat"
"""Each bundle of a STRICT_SPREAD group takes a host's only seat, which keeps them apart."""
MEMORY = ("memory", "object_store_memory")


def units(amount: float) -> int:
    """Round down as Ray does, so that six sixths fit in one."""
    return int(amount * UNIT + 1e-6)


def matches(selector: Selector, labels: Mapping[str, str]) -> bool:
    return all((labels.get(term.key) in term.values) != term.negated for term in selector)


class Need(NamedTuple):
    """A shape that is ready for arithmetic."""

    amounts: tuple[tuple[str, int, int], ...]
    """Each resource's name, the units wanted, and the units on a host that does not list it."""
    selectors: tuple[Selector, ...]
    """Never empty: one selector without terms lets every host do."""

    @classmethod
    def of(cls, shape: Shape) -> Need:
        amounts = tuple(
            (name, max(units(amount), 1), UNIT if name.startswith(IMPLICIT) else 0)
            for name, amount in shape.resources
        )
        return cls(amounts, shape.selectors or ((),))

    def copies(self, free: Mapping[str, int]) -> int:
        """How many fit in `free`, labels aside."""
        most = ENDLESS
        for name, amount, unlisted in self.amounts:
            fit = free.get(name, unlisted) // amount
            if fit < most:
                if fit <= 0:
                    return 0
                most = fit
        return most

    def fits(self, free: Mapping[str, int], labels: Mapping[str, str]) -> bool:
        return self.copies(free) > 0 and self.accepts(labels)

    def accepts(self, labels: Mapping[str, str]) -> bool:
        return () in self.selectors or any(matches(s, labels) for s in self.selectors)

    def where(self, term: LabelTerm) -> Need:
        return Need(self.amounts, tuple((*selector, term) for selector in self.selectors))


Wanted = Mapping[Need, int]


def hardest_first(need: Need) -> tuple[bool, bool, float, Need]:
    """A sort key: what few hosts can take, then what is large, chooses before the rest."""
    special, bulk = 0.0, 0.0
    for name, amount, unlisted in need.amounts:
        if name == "CPU":
            bulk += amount
        elif name in MEMORY:
            bulk += amount / 2**32
        elif not unlisted:
            special += amount
    return not special, not all(need.selectors), -(special * 1000 + bulk), need


def tally(requests: Iterable[Request]) -> Counter[Need]:
    wanted: Counter[Need] = Counter()
    for request in requests:
        if request.count > 0:
            wanted[Need.of(request.shape)] += request.count
    return wanted


def bundles_of(group: Group) -> Counter[Need]:
    """Restate a group's strategy as plain needs."""
    wanted = tally(group.bundles)
    if group.strategy is Strategy.STRICT_SPREAD:
        seat = (SEAT, UNIT, UNIT)
        return Counter({Need((*n.amounts, seat), n.selectors): c for n, c in wanted.items()})
    if group.strategy is Strategy.STRICT_PACK and wanted:
        sums: Counter[tuple[str, int]] = Counter()
        for need, count in wanted.items():
            for name, amount, unlisted in need.amounts:
                sums[name, unlisted] += amount * count
        amounts = tuple((name, total, unlisted) for (name, unlisted), total in sorted(sums.items()))
        choices = product(*dict.fromkeys(need.selectors for need in wanted))
        return Counter({Need(amounts, tuple(sum(choice, ()) for choice in choices)): 1})
    return wanted


def options_of(group: Group) -> tuple[Group, ...]:
    return (group, *group.fallbacks)


def alternatives_of(what: Request | Group) -> list[list[Need]]:
    """Lists of needs, of which any one would do."""
    if isinstance(what, Request):
        return [[Need.of(what.shape)]]
    return [list(bundles_of(option)) for option in options_of(what)]


class Lens:
    """The resources and labels that the demand mentions. Hosts alike in those are alike."""

    def __init__(self, demand: Demand) -> None:
        groups = [option for group in demand.groups for option in options_of(group)]
        bundles = [bundle for group in groups for bundle in group.bundles]
        shapes = {request.shape for request in (*demand.requests, *demand.floor, *bundles)}
        terms = {term for shape in shapes for selector in shape.selectors for term in selector}
        self.resources = {name for shape in shapes for name, _ in shape.resources}
        self.implicit = [name for name in self.resources if name.startswith(IMPLICIT)]
        self.keys = sorted({t.key for t in terms} | {g.same_label for g in groups if g.same_label})
        self.values = {value for term in terms for value in term.values}
        # To a group, even a full host matters: it may hold a bundle, or have a label to share.
        self._least = [] if groups else _least_of([Need.of(shape) for shape in shapes])

    def could_hold_any(self, listed: Mapping[str, float]) -> bool:
        """False for a host that is short of something that all of the demand needs."""
        for name, amount in self._least:  # noqa: SIM110 (a generator would double the time)
            if units(listed.get(name, 0)) < amount:
                return False
        return True

    def amounts(self, listed: Mapping[str, float]) -> dict[str, int]:
        return {name: units(amount) for name, amount in listed.items() if name in self.resources}


def _least_of(needs: Sequence[Need]) -> list[tuple[str, int]]:
    """The resources that a host must list for any of the needs, each with the smallest amount."""
    amounts = defaultdict(list)
    for need in needs:
        for name, amount, unlisted in need.amounts:
            if not unlisted:
                amounts[name].append(amount)
    return [(name, min(each)) for name, each in amounts.items() if len(each) == len(needs)]
