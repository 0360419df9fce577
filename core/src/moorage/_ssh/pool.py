"""The kept connections: one to each host, and one to each jump host."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import TypeVar

from moorage._model.connections import Channel, Terminal
from moorage._model.errors import HostUnreachableError
from moorage._ssh.channels import SshChannel, SshStream
from moorage._ssh.host_keys import HostKeys
from moorage._ssh.keyring import Keyring
from moorage._ssh.login import Logins
from moorage._ssh.routes import Route, Routes
from moorage._ssh.session import Session, SpentError
from moorage._ssh.settings import Settings

T = TypeVar("T")

# Each login holds a thread and a socket, so beyond a crowd of them idle ones go at once.
IDLE_S = 60.0
CROWD = 256
_CROWDED_IDLE_S = 1.0


class KeptConnection:
    """Implements `Connection`."""

    def __init__(self, log_in: Callable[[], Session]) -> None:
        self._log_in = log_in
        self._logging_in = threading.Lock()
        self._session: Session | None = None
        self._failure: tuple[float, HostUnreachableError] | None = None

    def start(self, shell_text: str, terminal: Terminal | None = None) -> Channel:
        return self._use(lambda session: SshChannel(session, shell_text, terminal))

    def open_stream(self, address: str, port: int) -> SshStream:
        return self._use(lambda session: SshStream(session, address, port))

    def close(self) -> None:
        if session := self._session:
            session.retire()

    def _use(self, action: Callable[[Session], T]) -> T:
        fruitless = 0
        while True:
            session, fresh = self._current()
            try:
                return action(session)
            except SpentError as spent:
                # A kept login dies unnoticed when its host reboots, and `close` may race with us.
                fruitless += fresh
                if fruitless > 1:
                    raise spent.error from None

    def _current(self) -> tuple[Session, bool]:
        asked = time.monotonic()
        with self._logging_in:
            if self._session and self._session.usable:
                return self._session, False
            if self._failure and self._failure[0] > asked:
                # Threads that waited for an attempt share its fate, rather than each try in turn.
                error = self._failure[1]
                raise type(error)(error.cause, error.fix, permanent=error.permanent)
            try:
                self._session = self._log_in()
            except HostUnreachableError as error:
                self._failure = time.monotonic(), error
                raise
            return self._session, True


class Pool:
    def __init__(self, settings: Settings, host_keys: HostKeys) -> None:
        self.keyring = Keyring(settings)
        self._routes = Routes(settings)
        self._logins = Logins(self.keyring, host_keys, self._through_jump)
        self._lock = threading.Lock()
        self._hosts: dict[str, dict[str, KeptConnection]] = {}
        self._jumps: dict[Route, KeptConnection] = {}
        self._sessions: list[Session] = []

    def connect(self, identity: str, address: str) -> KeptConnection:
        connection = KeptConnection(lambda: self._log_in(self._routes.find(identity, address)))
        with self._lock:
            return self._hosts.setdefault(identity, {}).setdefault(address, connection)

    def forget(self, identity: str) -> None:
        with self._lock:
            connections = self._hosts.pop(identity, {})
        for connection in connections.values():
            connection.close()

    def close(self) -> None:
        """Log out everywhere, ending what still runs."""
        with self._lock:
            sessions, self._sessions = self._sessions, []
        for session in reversed(sessions):
            session.link.close()

    def _log_in(self, route: Route) -> Session:
        session = Session(self._logins.log_in(route), self._idle_limit_s)
        with self._lock:
            self._sessions = [*(other for other in self._sessions if other.alive), session]
        return session

    def _through_jump(self, route: Route) -> SshStream:
        jump = route.jump
        assert jump
        with self._lock:
            connection = self._jumps.setdefault(jump, KeptConnection(lambda: self._log_in(jump)))
        try:
            return connection.open_stream(route.host, route.port)
        except HostUnreachableError as error:
            raise HostUnreachableError(
                f"Could not reach {route} through the jump host {jump}. {error.cause}",
                error.fix,
                permanent=error.permanent,
            ) from None

    def _idle_limit_s(self) -> float:
        with self._lock:
            if len(self._sessions) > CROWD:
                self._sessions = [session for session in self._sessions if session.alive]
            return IDLE_S if len(self._sessions) <= CROWD else _CROWDED_IDLE_S
