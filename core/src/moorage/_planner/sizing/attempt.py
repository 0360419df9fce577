"""One pass over the demand: minimums, placement groups, tasks and the floor."""

from __future__ import annotations

from collections.abc import Sequence

from moorage._model.demand import Demand, Request, Strategy
from moorage._model.sizing import Member
from moorage._planner.sizing.fleet import Fleet
from moorage._planner.sizing.groups import GroupPlacer
from moorage._planner.sizing.ledger import Ledger, Miss, Outcome
from moorage._planner.sizing.market import Market
from moorage._planner.sizing.needs import Need, Wanted, bundles_of, tally
from moorage._planner.sizing.wording import describe, listing

_MOST_POOLED = 200
"""More groups than this fill one another's gaps, so a pooled pass is not worth its time."""


def attempt(demand: Demand, members: Sequence[Member], market: Market) -> Outcome:
    """The best of a few passes, since nodes bought for one part of the demand serve the others."""
    outcomes = [_pass(demand, Ledger(market, members))]
    if demand.floor and (demand.requests or demand.groups):
        outcomes.append(_pass(demand, Ledger(market, members), floor_first=True))
    several = 0 < len(demand.groups) <= _MOST_POOLED and len(demand.groups + demand.requests) > 1
    # Pooling could hide from the failover bound what a stand-in costs for one part.
    if several and outcomes[0].orders and not any(miss.reason for miss in outcomes[0].misses):
        outcomes.append(_pass(demand, Ledger(market, members), pooled=True))
    return min(outcomes, key=lambda outcome: outcome.score(market))


def _pass(
    demand: Demand, ledger: Ledger, *, floor_first: bool = False, pooled: bool = False
) -> Outcome:
    _meet_minimums(ledger)
    if floor_first:
        _meet(demand.floor, ledger, ledger.fleet(totals=True), floor=True)
    proposed = _propose(demand, ledger) if pooled else []
    if demand.requests or demand.groups:
        fleet = ledger.fleet(totals=False)
        groups = GroupPlacer(ledger, fleet)
        groups.place(demand.groups)
        _meet(demand.requests, ledger, fleet, floor=False)
        fleet.drop(ledger.confirm(proposed))
        groups.hold_early_nodes()
    if demand.floor and not floor_first:
        _meet(demand.floor, ledger, ledger.fleet(totals=True), floor=True)
    for member in proposed:
        ledger.outcome.needed.pop(member.name, None)
    return ledger.outcome


def _propose(demand: Demand, ledger: Ledger) -> list[Member]:
    """Put up the nodes that would be best if bundles were tasks, for groups and tasks to share."""
    wanted = tally(demand.requests)
    for group in demand.groups:
        packed = group.strategy is Strategy.STRICT_PACK
        wanted.update(bundles_of(group) if packed else tally(group.bundles))
    fleet = ledger.fleet(totals=False)
    left = fleet.place(wanted).left
    return ledger.propose(ledger.market.quote(left, ledger.allowance).lots)


def _meet_minimums(ledger: Ledger) -> None:
    for kind in sorted(ledger.market.kinds.values(), key=lambda k: -k.offer.node_type.priority):
        minimum = kind.offer.node_type.min_workers
        if not minimum:
            continue
        reason = f"min_workers of {kind.name} is {minimum}"
        present = [m for m in ledger.members if m.node_type == kind.name and not m.leaving]
        for member in sorted(present, key=lambda member: member.spare)[:minimum]:
            if member.spare:
                ledger.outcome.needed[member.name] = reason
        count = min(minimum - len(present), ledger.allowance.of(kind.name))
        if count > 0 and kind.offer.unavailable is None:
            ledger.order(kind, count, reason)


def _meet(requests: Sequence[Request], ledger: Ledger, fleet: Fleet, *, floor: bool) -> None:
    wanted = tally(requests)
    shapes = {Need.of(request.shape): request.shape for request in requests}

    def purpose(load: Wanted) -> str:
        what = listing([describe(Request(shapes[need], count)) for need, count in load.items()])
        return f"request_resources of {what}" if floor else what

    placement = fleet.place(wanted)
    quote = ledger.market.quote(placement.left, ledger.allowance)
    ledger.commit(fleet, placement, quote.lots, purpose)
    for need in wanted:
        if need in quote.left:
            request = Request(shapes[need], quote.left[need])
            ledger.outcome.misses.append(Miss(request, quote.blocked.get(need), floor))
