"""What has arrived on a link and has not been taken yet."""

from __future__ import annotations

import threading
from collections.abc import Callable

from moorage_kubernetes._exec.link import Link

_AHEAD = 256 << 10  # A longer backlog would delay the answer to Ctrl-C.


class Inbox:
    """Reads a link from a thread of its own. `changed` guards the buffers and announces news."""

    def __init__(self, link: Link, deliver: Callable[[int, bytes], None]) -> None:
        self.out, self.err = bytearray(), bytearray()
        self.ended = False
        self.closed = False
        self.changed = threading.Condition()
        self._link = link
        self._deliver = deliver

    def start(self) -> None:
        threading.Thread(target=self._read, daemon=True, name="moorage-pod-link").start()

    def close(self) -> None:
        with self.changed:
            self.closed = True
            self.changed.notify_all()
        self._link.close()

    def _read(self) -> None:
        try:
            for channel, data in self._link.messages():
                with self.changed:
                    self._deliver(channel, data)
                    self.changed.notify_all()
                    while len(self.out) + len(self.err) > _AHEAD and not self.closed:
                        self.changed.wait()
        finally:
            with self.changed:
                self.ended = True
                self.changed.notify_all()
