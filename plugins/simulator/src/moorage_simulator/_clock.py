"""Virtual time."""

from __future__ import annotations

import heapq
from collections.abc import Callable
from itertools import count


class Clock:
    def __init__(self) -> None:
        self.now = 0.0
        self._due: list[tuple[float, int, Callable[[], object]]] = []
        self._order = count()

    def after(self, seconds: float, action: Callable[[], object]) -> None:
        heapq.heappush(self._due, (self.now + seconds, next(self._order), action))

    def advance(self, to: float) -> None:
        while self._due and self._due[0][0] <= to:
            self.now, _, action = heapq.heappop(self._due)
            action()
        self.now = to
