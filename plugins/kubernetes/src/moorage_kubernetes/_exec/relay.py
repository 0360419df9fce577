"""One TCP connection made by bash in a pod, for what does not listen on the pod's loopback."""

from __future__ import annotations

import shlex
import socket
import time

from moorage.plugin import Channel

_CONNECT_S = 15
# Bash cannot close half of a connection, so after the input's end the answer gets a while.
_SCRIPT = """exec 3<>"/dev/tcp/$1/$2" || exit; printf +
cat <&3 & answer=$!
{ cat >&3; sleep 10; kill $answer; } <&0 &>/dev/null & asker=$!
wait $answer; kill $asker"""


def relay_command(address: str, port: int) -> str:
    return shlex.join(["bash", "-c", _SCRIPT, "bash", address, str(port)])


class RelayedStream:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._unread = bytearray()

    def refusal(self) -> str | None:
        """Wait for the connection, and say why there is none."""
        said, deadline = b"", time.monotonic() + _CONNECT_S
        while time.monotonic() < deadline and (output := self._channel.receive(1)) is not None:
            if output[0]:
                self._unread += output[0][1:]
                return None
            said += output[1]
        return said.decode(errors="replace").strip().rpartition(": ")[2] or "it did not answer"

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
