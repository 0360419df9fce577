"""The ways to reach a host. Implementations raise `HostUnreachableError` with the real cause."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Terminal:
    columns: int = 80
    rows: int = 24
    kind: str = "xterm"


class Channel(Protocol):
    """A running command. One thread may send while another receives."""

    def send(self, data: bytes) -> None:
        """Write all of `data` to its input. Raise `OSError` once it is closed or reads no more."""

    def end_input(self) -> None: ...

    def receive(self, timeout_s: float) -> tuple[bytes, bytes] | None:
        """Return new output and error output, both empty at the timeout, or None at their end."""

    def wait(self, timeout_s: float) -> int | None:
        """Return the exit code, or None at the timeout. Death by signal N is 128 + N."""

    def resize(self, terminal: Terminal) -> None: ...

    def close(self) -> None:
        """Let go of the command, and release a thread that is blocked in `send`."""


class Stream(Protocol):
    """The part of a connected socket that a tunnel needs."""

    def sendall(self, data: bytes, /) -> None: ...

    def recv(self, size: int, /) -> bytes: ...

    def shutdown(self, how: int, /) -> None: ...

    def close(self) -> None: ...


class Connection(Protocol):
    """A way to one host, safe to share between threads. It connects when used, and again after
    a break or `close`."""

    def start(self, shell_text: str, terminal: Terminal | None = None) -> Channel:
        """Run text with a POSIX shell, in the account's home folder."""

    def open_stream(self, address: str, port: int) -> Stream:
        """Open a TCP connection from the host."""

    def close(self) -> None:
        """Drop what is kept open, so that the next command logs in afresh."""


class Ssh(Protocol):
    """SSH access to a cluster's hosts, by the file's `auth` key and the user's SSH settings."""

    def connect(self, identity: str, address: str) -> Connection:
        """Return the one kept connection to a host, without touching the network.

        An address is `[user@]host[:port]`, or `ADDRESS via GATEWAY` to go through another of the
        cluster's hosts. The host's key is recorded under `identity`, since clouds reuse addresses.
        """

    def forget(self, identity: str) -> None:
        """Close the connection to a host that no longer exists, and drop its recorded key."""

    def public_keys(self) -> tuple[str, ...]:
        """Return the `authorized_keys` lines that a new node must accept."""

    def close(self) -> None: ...
