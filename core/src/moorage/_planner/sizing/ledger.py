"""What one pass over the demand has decided."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from moorage._model.demand import Group, Request
from moorage._model.sizing import Member, Order
from moorage._planner.sizing.cover import Lot, load_of, nodes_in
from moorage._planner.sizing.fleet import Fleet, Placement
from moorage._planner.sizing.kinds import Allowance, Kind
from moorage._planner.sizing.market import Market
from moorage._planner.sizing.needs import Need, Wanted


@dataclass(frozen=True)
class Miss:
    """Demand that was not met. Unless the pass knew why, that is worked out at the end."""

    what: Request | Group
    reason: str | None = None
    floor: bool = False


@dataclass
class Outcome:
    orders: list[Order] = field(default_factory=list)
    misses: list[Miss] = field(default_factory=list)
    needed: dict[str, str] = field(default_factory=dict)

    @property
    def nodes(self) -> Counter[str]:
        nodes: Counter[str] = Counter()
        for order in self.orders:
            nodes[order.node_type] += order.count
        return nodes

    @property
    def shortfall(self) -> tuple[int, int]:
        """How many groups and how many requests are unmet."""
        requests = [miss.what.count for miss in self.misses if isinstance(miss.what, Request)]
        return len(self.misses) - len(requests), sum(requests)

    def score(self, market: Market) -> tuple[tuple[int, int], float, int]:
        """Lower is better."""
        rank = sum(market.kinds[name].rank * count for name, count in sorted(self.nodes.items()))
        return self.shortfall, rank, len(self.needed)


def as_pending(kind: Kind, serial: int) -> Member:
    """The member that an ordered node will be."""
    return Member(f"<new {serial}>", kind.name, kind.offer.hosts, pending=True)


class Ledger:
    """Keeps the members, the allowance and the outcome in step as nodes are ordered."""

    def __init__(self, market: Market, members: Sequence[Member]) -> None:
        self.market = market
        self.members = list(members)
        self.outcome = Outcome()
        kinds = market.kinds.values()
        self.allowance = Allowance.left_by(members, kinds, market.max_workers)

    def fleet(self, *, totals: bool) -> Fleet:
        return Fleet(self.members, self.market.lens, self.outcome.needed, totals=totals)

    def order(self, kind: Kind, count: int, reason: str) -> list[Member]:
        added = [as_pending(kind, len(self.members) + index) for index in range(count)]
        self.members += added
        self.allowance = self.allowance.less({kind.name: count})
        self.outcome.orders.append(Order(kind.name, count, reason))
        return added

    def commit(
        self,
        fleet: Fleet,
        placement: Placement,
        lots: Iterable[Lot],
        purpose: Callable[[Wanted], str],
    ) -> None:
        """Take the room and order the nodes, with `purpose` saying what a load is."""
        reasons: dict[Need, str] = {}
        for name, need in fleet.commit(placement).items():
            if need not in reasons:
                count = sum(count for _, other, count in placement.spots if other == need)
                reasons[need] = f"needed for {purpose({need: count})}"
            self.outcome.needed[name] = reasons[need]
        lots = list(lots)
        for name, count in nodes_in(lots).items():
            alike = [lot for lot in lots if lot.kind.name == name]
            added = iter(self.order(alike[0].kind, count, f"for {purpose(load_of(alike))}"))
            for lot in alike:
                for _ in range(lot.count):
                    fleet.add(next(added), lot)
