"""A shell for a run of commands, such as a setup, that enters a runner's place only once."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from moorage._hosts.resident import GREETING, Resident, gathered, request_for
from moorage._hosts.shell import Shell, Sink, follow, ignore
from moorage._model.commands import Command
from moorage._model.connections import Connection


class StayingShell(Shell):
    """Within `staying`, commands that go through the same entry share a resident."""

    def __init__(
        self,
        connection: Connection,
        wrap: Callable[[Command], Command] | None = None,
        cancel: threading.Event | None = None,
    ) -> None:
        super().__init__(connection, wrap, cancel)
        self._staying = False
        self._idle: list[Resident] = []

    @contextmanager
    def staying(self) -> Iterator[None]:
        self._staying = True
        try:
            yield
        finally:
            self._staying = False
            self.leave()

    def leave(self) -> None:
        """Make the next command enter afresh."""
        while resident := self._take():
            resident.close()

    def _execute(self, command: Command, out: Sink, err: Sink, timeout_s: float | None) -> int:
        if self._staying and command.through:
            command = gathered(command)
            request = request_for(command)
            if request and (resident := self._enter(command.through, timeout_s)):
                return self._ask(resident, request, out, err, timeout_s)
        # The command may replace the place, or need the only channel that the connection allows.
        self.leave()
        return super()._execute(command, out, err, timeout_s)

    def _enter(self, through: tuple[str, ...], timeout_s: float | None) -> Resident | None:
        """Return None if no resident answers, so that the command meets the cause for itself."""
        while resident := self._take():
            if resident.through == through and resident.ready:
                return resident
            resident.close()
        self._ask(Resident(self.connection, through), GREETING, ignore, ignore, timeout_s)
        return self._take()

    def _ask(
        self, resident: Resident, request: bytes, out: Sink, err: Sink, timeout_s: float | None
    ) -> int:
        try:
            resident.ask(request)
            return follow(resident, out, err, timeout_s, self._cancel)
        finally:
            if resident.ready:
                self._idle.append(resident)
            else:
                resident.close()

    def _take(self) -> Resident | None:
        with suppress(IndexError):
            return self._idle.pop()
        return None
