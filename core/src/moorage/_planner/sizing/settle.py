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
    settled = [member for member in members if not _is_fresh(member, market)]
    afresh = attempt(demand, settled, market)
    for _ in range(_REHEARSALS):
        outcome = _update(demand, ledger, afresh)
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


def _is_fresh(member: Member, market: Market) -> bool:
    """Whether it is on its way, and is just what could be ordered now."""
    if not member.pending or member.leaving or member.node_type not in market.kinds:
        return False
    kind = market.kinds[member.node_type]
    return kind.offer.unavailable is None and kind.predicts(member)


def _update(demand: Demand, ledger: Ledger, afresh: Outcome) -> Outcome:
    """What to order, given the ledger's members and the plan that ignores the fresh ones."""
    market = ledger.market
    fresh = [member for member in ledger.members if _is_fresh(member, market)]
    if not fresh:
        return afresh
    rest = _strike_off(afresh, fresh)
    on_course = sum(afresh.nodes.values()) - sum(rest.nodes.values()) == len(fresh)
    if on_course and not afresh.misses and not afresh.needed:
        return rest
    direct = attempt(demand, ledger.members, market)
    if not ledger.allowance.permits(rest.nodes):
        return direct
    if on_course and direct.orders and rest.shortfall <= direct.shortfall:
        return rest
    return min(direct, rest, key=lambda outcome: outcome.score(market))


def _strike_off(outcome: Outcome, fresh: Sequence[Member]) -> Outcome:
    waiting: dict[str | None, list[Member]] = {}
    for member in sorted(fresh, key=lambda member: member.spare):
        waiting.setdefault(member.node_type, []).append(member)
    rest = Outcome(misses=outcome.misses, needed=dict(outcome.needed))
    for order in outcome.orders:
        queue = waiting.get(order.node_type, [])
        rest.needed.update({m.name: order.reason for m in queue[: order.count] if m.spare})
        if order.count > len(queue):
            rest.orders.append(Order(order.node_type, order.count - len(queue), order.reason))
        del queue[: order.count]
    return rest
