"""A container as a host. All goes through the engine, since its address may be out of reach."""

from __future__ import annotations

import shlex
import socket
import time

from moorage.plugin import Channel, HostUnreachableError, Stream, Terminal
from moorage_docker_runner._provider._channel import ExecChannel
from moorage_docker_runner._provider._engine import Engine

_CONNECT_S = 15
# Bash cannot close half of a connection, so after the input's end the answer gets a while.
_RELAY = """exec 3<>"/dev/tcp/$1/$2" || exit; printf +
{ cat >&3; sleep 10; kill 0; } <&0 &>/dev/null &
cat <&3; kill 0"""


class ExecConnection:
    def __init__(self, engine: Engine, container: str, name: str) -> None:
        self._engine = engine
        self._container = container
        self._name = name

    def start(self, shell_text: str, terminal: Terminal | None = None) -> Channel:
        return ExecChannel(self._engine, self._container, self._name, shell_text, terminal)

    def open_stream(self, address: str, port: int) -> Stream:
        channel = self.start(shlex.join(["exec", "bash", "-c", _RELAY, "-", address, str(port)]))
        said, deadline = b"", time.monotonic() + _CONNECT_S
        while time.monotonic() < deadline and (output := channel.receive(1)) is not None:
            if output[0]:
                return _Relayed(channel, output[0][1:])
            said += output[1]
        channel.end_input()
        channel.close()
        why = said.decode(errors="replace").strip().rpartition(": ")[2] or "it did not answer"
        raise HostUnreachableError(f"{self._name} could not connect to {address}:{port}: {why}")

    def close(self) -> None:
        """Nothing is kept open between commands."""


class _Relayed:
    def __init__(self, channel: Channel, unread: bytes) -> None:
        self._channel = channel
        self._unread = bytearray(unread)

    def sendall(self, data: bytes, /) -> None:
        self._channel.send(data)

    def recv(self, size: int, /) -> bytes:
        while not self._unread and (output := self._channel.receive(1)) is not None:
            self._unread += output[0]
        data = bytes(self._unread[:size])
        del self._unread[:size]
        return data

    def shutdown(self, how: int, /) -> None:
        if how == socket.SHUT_WR:
            self._channel.end_input()
        else:
            self.close()

    def close(self) -> None:
        self._channel.close()
