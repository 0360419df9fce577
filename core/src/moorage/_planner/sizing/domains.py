"""The fleet's hosts by their value of one label, for groups whose bundles must share it."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import chain, filterfalse

from moorage._planner.sizing.fleet import Candidates, Fleet, Host, with_room
from moorage._planner.sizing.needs import Wanted


class Domains:
    """Follows the fleet as it grows, so that no group has to look at every host."""

    def __init__(self, fleet: Fleet, key: str) -> None:
        self._fleet = fleet
        self._key = key
        self._hosts: dict[str, list[Host]] = {}
        self._in_use: dict[str, None] = {}
        self._seen = self._seen_in_use = 0

    def in_turn(
        self, wanted: Wanted, offered: Collection[str], too_full: set[str]
    ) -> Iterator[tuple[str, Candidates]]:
        """Values with their hosts that have room: those in use, the idle, then the `offered`.

        A value without any room is added to `too_full`, unless new nodes could give it some.
        """
        self._catch_up()
        given: set[str] = set()
        for values, idle_will_do in ((self._in_use, False), (self._hosts, True)):
            for value in filterfalse(too_full.__contains__, values):
                if value in given:
                    continue
                found = {need: with_room(need, self._hosts[value]) for need in wanted}
                if not any(found.values()):
                    if value not in offered:
                        too_full.add(value)
                elif idle_will_do or not all(map(self._fleet.idle, chain(*found.values()))):
                    given.add(value)
                    yield value, found
        yield from ((value, dict.fromkeys(wanted, ())) for value in offered if value not in given)

    def _catch_up(self) -> None:
        hosts, in_use = self._fleet.hosts, self._fleet.in_use
        for host in hosts[self._seen :]:
            if (value := host.label(self._key)) is not None:
                self._hosts.setdefault(value, []).append(host)
        for host in in_use[self._seen_in_use :]:
            if (value := host.label(self._key)) is not None:
                self._in_use[value] = None
        self._seen, self._seen_in_use = len(hosts), len(in_use)
