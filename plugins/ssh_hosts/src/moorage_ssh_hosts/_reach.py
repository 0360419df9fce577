"""The way to each host, from the laptop or from the head."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TypeVar

from moorage.plugin import Channel, Connection, Context, HostUnreachableError, Stream, Terminal

T = TypeVar("T")


class Reach:
    """A host's identity is its name in the file, which is also Ray's node id for it."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._lock = threading.Lock()
        self._either: dict[str, Connection] = {}

    def connect(self, address: str) -> Connection:
        context = self._context
        ssh, provider = context.ssh, context.config.provider
        if context.on_head:
            return ssh.connect(address, context.prepared.get("logins", {}).get(address, address))
        gateway = provider.get("external_head_ip")
        if not gateway:
            return ssh.connect(address, address)
        if address == provider["head_ip"]:
            return ssh.connect(gateway, gateway)
        # From outside, workers are probably private; but they may still be in reach with no head.
        either = _EitherWay(
            ssh.connect(address, f"{address} via {gateway}"), ssh.connect(address, address)
        )
        with self._lock:
            return self._either.setdefault(address, either)


class _EitherWay:
    """A `Connection` that keeps to whichever of two ways last worked."""

    def __init__(self, first: Connection, second: Connection) -> None:
        self._ways = first, second

    def start(self, shell_text: str, terminal: Terminal | None = None) -> Channel:
        return self._try(lambda way: way.start(shell_text, terminal))

    def open_stream(self, address: str, port: int) -> Stream:
        return self._try(lambda way: way.open_stream(address, port))

    def close(self) -> None:
        for way in self._ways:
            way.close()

    def _try(self, use: Callable[[Connection], T]) -> T:
        first, second = self._ways
        try:
            return use(first)
        except HostUnreachableError as error:
            if error.permanent:
                raise
            try:
                result = use(second)
            except HostUnreachableError:
                raise error from None
        self._ways = second, first
        return result
