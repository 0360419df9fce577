"""One TCP connection to a port on a pod's loopback, through the port-forward API."""

from __future__ import annotations

import socket
import time

from moorage_kubernetes._exec.inbox import Inbox
from moorage_kubernetes._exec.link import Link

_DATA, _ERROR = 0, 1
_OPEN_S = 30
# Success is never announced, but a refusal follows the channels' opening at once.
_REFUSAL_S = 0.1
# The protocol cannot close half of a connection, so after the input's end the answer gets a while.
_LINGER_S = 10


class ForwardedStream:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._unopened = {_DATA, _ERROR}
        self._input_ended_at: float | None = None
        self._inbox = Inbox(link, self._deliver)
        self._inbox.start()

    def refusal(self) -> str | None:
        """Wait for the connection, and say why there is none."""
        inbox = self._inbox
        with inbox.changed:
            if not inbox.changed.wait_for(lambda: not self._unopened or inbox.ended, _OPEN_S):
                return "it did not answer"
            inbox.changed.wait_for(lambda: inbox.out or inbox.err or inbox.ended, _REFUSAL_S)
            if inbox.out or not (inbox.err or inbox.ended):
                return None
            said = inbox.err.decode(errors="replace").strip()
            return "connection refused" if "connection refused" in said else said or "it was closed"

    def sendall(self, data: bytes, /) -> None:
        self._link.send(_DATA, data)

    def recv(self, size: int, /) -> bytes:
        inbox, asked_at = self._inbox, time.monotonic()
        with inbox.changed:
            while not (inbox.out or inbox.ended or inbox.closed):
                ended_at = self._input_ended_at
                if ended_at and time.monotonic() - max(asked_at, ended_at) > _LINGER_S:
                    break
                inbox.changed.wait(1)
            data = bytes(inbox.out[:size])
            del inbox.out[:size]
            inbox.changed.notify_all()
            return data

    def shutdown(self, how: int, /) -> None:
        if how == socket.SHUT_WR:
            self._input_ended_at = time.monotonic()
        else:
            self.close()

    def close(self) -> None:
        self._inbox.close()

    def _deliver(self, channel: int, data: bytes) -> None:
        if channel in self._unopened:  # Each channel starts with the port's number.
            self._unopened.remove(channel)
            data = data[2:]
        (self._inbox.out if channel == _DATA else self._inbox.err).extend(data)
