"""Sizing that stands still: once its orders are on their way, it orders no more.

Packing is heuristic, so demand need not find its way back onto the very nodes that were chosen
for it. Two things close that gap. The plan is also made as if the pending nodes had not been
ordered yet, which repeats the earlier plan, and they are then struck off it. And before an answer
is given, the next update is rehearsed until it asks for nothing.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from moorage._model.demand import Demand
from moorage._model.sizing import Member, Offer, Order, Sizing
from moorage._planner.sizing.attempt import attempt
from moorage._planner.sizing.learning import Learner
from moorage._planner.sizing.ledger import Ledger, Outcome
from moorage._planner.sizing.market import Market
from moorage._planner.sizing.needs import Lens
from moorage._planner.sizing.unmet import explain

_REHEARSALS = 12


def size(
    demand: Demand,
    members: Sequence[Member],
    offers: Sequence[Offer],
    *,
    max_workers: int,
    failover_cost_multiple: float,
) -> Sizing:
    """Choose the workers to launch and the spare members to keep, and say what stays unmet.

    Spare members are put to use in the order given.
    """
    market = Market(offers, Lens(demand), max_workers, failover_cost_multiple)
    ledger = Ledger(market, members)
    updates = _Updates(demand, ledger)
    for _ in range(_REHEARSALS):
        outcome = updates.next()
        for order in outcome.orders:
            ledger.order(market.kinds[order.node_type], order.count, order.reason)
        if not outcome.orders and not Learner(ledger).order(outcome.misses):
            break
    merged: Counter[tuple[str, str]] = Counter()
    for order in ledger.outcome.orders:
        merged[order.node_type, order.reason] += order.count
    return Sizing(
        orders=tuple(Order(name, count, reason) for (name, reason), count in merged.items()),
        unmet=explain(outcome.misses, ledger),
        needed={**ledger.outcome.needed, **outcome.needed},
    )


class _Updates:
    """What successive updates would decide while the demand stays and the orders pile up."""

    def __init__(self, demand: Demand, ledger: Ledger) -> None:
        self._demand = demand
        self._ledger = ledger
        self._market = ledger.market
        self._replays: dict[bool, Outcome] = {}

    def next(self) -> Outcome:
        outcome = self._with_pending()
        if not outcome.orders:
            return outcome
        # The floor, and groups, still wait when the nodes that were chosen for them have joined.
        unused = [member for member in self._ledger.members if self._is_like_new(member)]
        if all(member.pending for member in unused):
            return outcome
        return self._best(outcome, _strike_off(self._replay(joined=True), unused))

    def _with_pending(self) -> Outcome:
        members = self._ledger.members
        fresh = [member for member in members if member.pending and self._is_like_new(member)]
        replay = self._replay(joined=False)
        if not fresh:
            return replay
        rest = _strike_off(replay, fresh)
        on_course = replay.nodes.total() - rest.nodes.total() == len(fresh)
        if on_course and not replay.misses and not replay.needed:
            return rest
        direct = attempt(self._demand, members, self._market)
        if on_course and direct.orders and rest.shortfall <= direct.shortfall:
            return rest
        return self._best(direct, rest)

    def _replay(self, *, joined: bool) -> Outcome:
        """The plan without the pending members that are like new, or without the joined too."""
        if joined not in self._replays:
            others = [
                member
                for member in self._ledger.members
                if not ((joined or member.pending) and self._is_like_new(member))
            ]
            self._replays[joined] = attempt(self._demand, others, self._market)
        return self._replays[joined]

    def _is_like_new(self, member: Member) -> bool:
        """Whether it is, to this demand, just what could be ordered now."""
        if self._demand.requests or self._demand.groups:
            for room in member.hosts:
                if room.groups or room.free != room.total:
                    return False
        kind = self._market.kinds.get(member.node_type or "")
        if kind is None or kind.offer.unavailable is not None or member.leaving:
            return False
        return kind.predicts(member)

    def _best(self, safe: Outcome, replayed: Outcome) -> Outcome:
        # A replay did not see the members that it left out, and they count against the limits.
        if not self._ledger.allowance.permits(replayed.nodes):
            return safe
        return min(safe, replayed, key=lambda outcome: outcome.score(self._market))


def _strike_off(outcome: Outcome, fresh: Sequence[Member]) -> Outcome:
    """Count members towards the orders, spare ones last."""
    waiting: dict[str | None, list[Member]] = {}
    for member in sorted(fresh, key=lambda member: member.spare):
        waiting.setdefault(member.node_type, []).append(member)
    rest = Outcome(misses=outcome.misses, needed=dict(outcome.needed))
    for order in outcome.orders:
        queue = waiting.get(order.node_type, [])
        rest.needed.update({m.name: _kept(order) for m in queue[: order.count] if m.spare})
        if order.count > len(queue):
            rest.orders.append(Order(order.node_type, order.count - len(queue), order.reason))
        del queue[: order.count]
    return rest


def _kept(order: Order) -> str:
    return f"needed {order.reason}" if order.reason.startswith("for ") else order.reason
