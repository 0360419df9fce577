"""Checks that a plan drops no demand.

A plan only counts nodes. So the planner is watched for where it means each task to go, and that
claim is added up here against the workload's own figures, in exact arithmetic.
"""

from collections import Counter, defaultdict
from fractions import Fraction
from typing import NamedTuple
from unittest.mock import patch

from moorage._planner.sizing.ledger import Ledger
from moorage._planner.sizing.needs import SEAT, UNIT


class Seat(NamedTuple):
    """`count` tasks or bundles of one shape on one host."""

    node: str
    node_type: str
    host: int
    shape: frozenset
    count: int


def holds_everything(work, schedule):
    """Whether any of the planner's passes shows how the work fits the nodes that it launches."""
    passes, commit = defaultdict(list), Ledger.commit

    def watched(ledger, fleet, placement, lots, purpose):
        known = len(ledger.members)
        commit(ledger, fleet, placement, lots, purpose)
        passes[ledger].append(list(_seats(placement, lots, ledger.members[known:])))

    with patch.object(Ledger, "commit", watched):
        launches = schedule().launches
    return any(is_valid(work, launches, steps) for steps in passes.values())


def is_valid(work, launches, steps):
    """`steps` are lists of seats. A group with a constraint must be one of them."""
    seats = [seat for step in steps for seat in step]
    return _all_seated(work, seats) and _within_room(work, launches, seats) and _kept(work, steps)


def _seats(placement, lots, added):
    for host, need, count in placement.spots:
        index = next(i for i, room in enumerate(host.member.hosts) if room is host.room)
        yield Seat(host.member.name, host.member.node_type, index, _shape_of(need), count)
    names = defaultdict(list)
    for member in reversed(added):
        names[member.node_type].append(member.name)
    for lot in lots:
        for _ in range(lot.count):
            name, hosts = names[lot.kind.name].pop(), [iter(b.indices) for b in lot.kind.blocks]
            for block, times, load in lot.fill.layout:
                for index in [next(hosts[block]) for _ in range(times)]:
                    for number, count in load.items():
                        yield Seat(name, lot.kind.name, index, _shape_of(lot.needs[number]), count)


def _shape_of(need):
    return frozenset((name, Fraction(n, UNIT)) for name, n, _ in need.amounts if name != SEAT)


def _shape(resources, times=1):
    return frozenset((name, Fraction(amount) * times) for name, amount in resources.items())


def _all_seated(work, seats):
    waiting = Counter()
    for resources, count in work.demands:
        waiting[_shape(resources)] += count
    for gang in work.gangs:
        if gang.strategy == "STRICT_PACK":
            waiting[_shape(gang.bundle, gang.count)] += 1
        else:
            waiting[_shape(gang.bundle)] += gang.count
    for seat in seats:
        waiting[seat.shape] -= seat.count
    return not +waiting


def _within_room(work, launches, seats):
    types = {kind.name: kind for kind in work.types}
    existing = {f"node{n}": free for n, (_, free) in enumerate(work.nodes)}
    used = defaultdict(Counter)
    for seat in seats:
        for name, amount in seat.shape:
            used[seat.node, seat.node_type, seat.host][name] += amount * seat.count
    for (node, node_type, host), amounts in used.items():
        room = existing.get(node, types[node_type].resources)
        if host >= types[node_type].hosts or any(n > room.get(k, 0) for k, n in amounts.items()):
            return False
    new = {(seat.node, seat.node_type) for seat in seats if seat.node not in existing}
    return Counter(node_type for _, node_type in new) <= launches


def _kept(work, steps):
    """Whether each group that must be spread, or be on one node, is."""
    waiting = Counter(
        (_shape(gang.bundle), gang.count, gang.strategy == "STRICT_SPREAD", gang.one_node)
        for gang in work.gangs
        if gang.strategy == "STRICT_SPREAD" or gang.one_node
    )
    for step in steps:
        if len({seat.shape for seat in step}) == 1:
            count = sum(seat.count for seat in step)
            spread = len({(seat.node, seat.host) for seat in step}) == count
            one_node = len({seat.node for seat in step}) == 1
            for met in ((spread, one_node), (spread, False), (False, one_node)):
                if waiting[key := (step[0].shape, count, *met)]:
                    waiting[key] -= 1
                    break
    return not +waiting
