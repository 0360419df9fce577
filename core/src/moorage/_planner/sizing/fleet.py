"""A working copy of the hosts that exist or are ordered, onto which demand is packed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

from moorage._model.sizing import UNBORN, Member, Room
from moorage._planner.sizing.cover import Lot
from moorage._planner.sizing.needs import SEAT, Lens, Need, Wanted, hardest_first, matches


@dataclass(eq=False, slots=True)
class Host:
    member: Member
    free: dict[str, int]
    room: Room

    def label(self, key: str) -> str | None:
        value = self.room.labels.get(key)
        return value and value.replace(UNBORN, self.member.name)

    def take(self, need: Need, count: int) -> None:
        for name, amount, unlisted in need.amounts:
            self.free[name] = self.free.get(name, unlisted) - amount * count


@dataclass
class Placement:
    """Where needs would go. It changes nothing until the fleet commits it."""

    left: Counter[Need]
    spots: list[tuple[Host, Need, int]] = field(default_factory=list)


Candidates = Mapping[Need, Sequence[Host]]


class Fleet:
    """Hosts with their free resources, or with their totals for judging the floor."""

    def __init__(
        self, members: Iterable[Member], lens: Lens, needed: dict[str, str], *, totals: bool
    ) -> None:
        self._lens = lens
        self._needed = needed
        self._totals = totals
        self._open: dict[Need, tuple[list[Host], int]] = {}
        nodes = [self._hosts_of(member) for member in members if not member.leaving]
        nodes = [hosts for hosts in nodes if hosts]
        # A fixed order makes the plan independent of the order of the listing.
        kept = sorted((hosts for hosts in nodes if not self._idle(hosts[0])), key=_smallest_first)
        self.hosts = list(chain(*kept, *(hosts for hosts in nodes if self._idle(hosts[0]))))

    def candidates(self, wanted: Wanted) -> Candidates:
        """The hosts with room for each need."""
        found = {}
        for need in wanted:
            # Hosts only fill up, so one that had no room is never looked at again.
            hosts, seen = self._open.get(need, ([], 0))
            hosts = [host for host in (*hosts, *self.hosts[seen:]) if need.copies(host.free)]
            self._open[need] = hosts, len(self.hosts)
            found[need] = hosts
        return found

    def in_turn(self, hosts: Sequence[Host], woken: Container[str] = ()) -> list[Host]:
        """Put last the hosts of spare members that nothing needs yet."""
        return sorted(hosts, key=lambda host: self._idle(host) and host.member.name not in woken)

    def place(self, wanted: Wanted, candidates: Candidates) -> Placement:
        """First fit, hardest need first, turning to another spare member only when it must."""
        placement = Placement(Counter())
        woken: set[str] = set()
        for need in sorted(wanted, key=hardest_first):
            count = wanted[need]
            hosts = self.in_turn(candidates[need], woken)
            for selector in need.selectors:
                for host in hosts:
                    if not count:
                        break
                    fit = need.copies(host.free)
                    if fit and (not selector or matches(selector, host.room.labels)):
                        fit = min(fit, count)
                        host.take(need, fit)
                        placement.spots.append((host, need, fit))
                        woken.add(host.member.name)
                        count -= fit
            if count:
                placement.left[need] = count
        for host, need, count in placement.spots:
            host.take(need, -count)
        return placement

    def commit(self, placement: Placement) -> dict[str, Need]:
        """Take the room. Returns the spare members that this puts to use, each with a need."""
        woken: dict[str, Need] = {}
        for host, need, count in placement.spots:
            host.take(need, count)
            host.free.pop(SEAT, None)
            if self._idle(host):
                woken.setdefault(host.member.name, need)
        return woken

    def add(self, member: Member, lot: Lot) -> None:
        """Add a new node, already filled as its lot says."""
        hosts = self._hosts_of(member)
        unused = [iter(block.indices) for block in lot.kind.blocks]
        for block, times, load in lot.fill.layout:
            for index in islice(unused[block], times):
                for number, count in load.items():
                    hosts[index].take(lot.needs[number], count)
                hosts[index].free.pop(SEAT, None)
        self.hosts += hosts

    def drop(self, names: Collection[str]) -> None:
        if names:
            self.hosts = [host for host in self.hosts if host.member.name not in names]
            self._open.clear()

    def _idle(self, host: Host) -> bool:
        return host.member.spare and host.member.name not in self._needed

    def _hosts_of(self, member: Member) -> list[Host]:
        amounts = self._lens.amounts
        return [
            # A used-up implicit resource is in the totals alone, and must not pass for unlisted.
            Host(
                member,
                amounts(r.total if self._totals else {**dict.fromkeys(r.total, 0), **r.free}),
                r,
            )
            for r in member.hosts
        ]


def _smallest_first(hosts: list[Host]) -> tuple[bool, int, list[tuple[str, int]], int, str]:
    """Plain, nearly full hosts go first, which saves the others for what only they can take."""
    member, free = hosts[0].member, sorted(item for item in hosts[0].free.items() if item[1])
    return member.pending, len(free), free, len(hosts), member.node_type or ""
