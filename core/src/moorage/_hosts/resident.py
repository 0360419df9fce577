"""Entering a runner's place once for many commands, since an entry can cost far more than they do.

A resident bash waits at the far end of `Command.through`. It reads one request a line, and runs
the same text that an entry of the command's own would have. Each request brings a random mark,
which ends both outputs and, followed by the exit code, tells that the command has exited.
"""

from __future__ import annotations

import re
import secrets
from contextlib import suppress
from dataclasses import replace
from itertools import chain

from moorage._hosts.render import render, secrets_line
from moorage._model.commands import Command
from moorage._model.connections import Connection
from moorage._model.errors import HostUnreachableError

# A request fits in a pipe, so sending it never waits. A larger one is worth an entry of its own.
_MOST_BYTES = 48_000
_LONGEST_MARK = 32
_NO_EXIT_CODE = 125

# It sets few variables, since one that the place has exported would reach the commands changed.
# The empty line before a request releases the last `feed`, and the end of input ends the resident.
# Only a new entry would get the groups that a command has given its user, so `!` asks for one.
_SERVE = r"""
set +eu; exec 4>&1 5>&2 2>/dev/null
accounts() { cat /etc/passwd /etc/group; }
feed() { trap '' PIPE; printf %b "$2"; [ "$1" = open ] || exec >&-; read -r || kill $$; }
run() {
  (cd "$PWD"; eval "exec $(printf %b "$2")") 2>&1 >&3 3>&- 4>&- 5>&-
  printf '\0%s%s%s\n' "$1" $? "$([ "$(accounts)" = "$MOORAGE_ACCOUNTS" ] || echo !)" >&4
}
pass_on() { cat; printf '\0%s\n' "$1"; }
serve() { feed "$2" "$4" | { run "$1" "$3" | pass_on "$1" >&5; } 3>&1 | pass_on "$1"; }
MOORAGE_ACCOUNTS=$(accounts); read -r
while IFS=$'\t' read -ra MOORAGE_REQUEST; do serve "${MOORAGE_REQUEST[@]}"; done
"""
GREETING = b"closed\ttrue"
"""A request that does nothing."""


def gathered(command: Command) -> Command:
    """Return the command with its input as bytes, if that is short enough for a request."""
    if isinstance(command.stdin, bytes):
        return command
    chunks, start = iter(command.stdin), b""
    for chunk in chunks:
        start += chunk
        if len(start) > _MOST_BYTES:
            return replace(command, stdin=chain([start], chunks))
    return replace(command, stdin=start)


def request_for(command: Command) -> bytes | None:
    """Return what asks a resident to run the command, or None if it is too much to ask."""
    if not isinstance(command.stdin, bytes) or len(command.stdin) > _MOST_BYTES:
        return None
    text = render(replace(command, through=())).encode(errors="surrogateescape")
    ending, stdin = (b"open", b"") if command.unattended else (b"closed", command.stdin)
    fields = ending, text, secrets_line(command.secrets) + stdin
    # Python's escapes for bytes are all among those of `printf %b`.
    request = b"\t".join(field.decode("latin-1").encode("unicode_escape") for field in fields)
    return request if len(request) <= _MOST_BYTES else None


class Resident:
    """After `ask`, it gives that command's output and exit code as a `Channel` would."""

    def __init__(self, connection: Connection, through: tuple[str, ...]) -> None:
        self.through = through
        self._channel = connection.start(render(Command(_SERVE, through=through)))
        self._outputs: tuple[_Output, ...] = ()
        self._drained = False

    @property
    def ready(self) -> bool:
        """Whether it is still there, and the last command has left nothing that a next would meet.

        One that is overdue, or whose daemon holds its output, is let go of only by `close`.
        """
        if not all(output.ended and not output.spent for output in self._outputs):
            return False
        with suppress(HostUnreachableError):
            return self._channel.wait(0) is None
        return False

    def ask(self, request: bytes) -> None:
        mark = secrets.token_hex(8).encode()
        self._outputs = _Output(mark), _Output(mark)
        with suppress(OSError):  # Receiving tells why.
            self._channel.send(b"\n%s\t%s\n" % (mark, request))

    def receive(self, timeout_s: float) -> tuple[bytes, bytes] | None:
        out, err = self._outputs
        if out.ended and err.ended:
            return None
        if received := self._channel.receive(timeout_s):
            return out.unmarked(received[0]), err.unmarked(received[1])
        self._drained = True
        return None

    def wait(self, timeout_s: float) -> int | None:
        code = self._outputs[0].exit_code
        if code is not None or not self._drained:
            return code
        code = self._channel.wait(timeout_s)
        return _NO_EXIT_CODE if code == 0 else code

    def close(self) -> None:
        self._channel.close()


class _Output:
    """One of a command's two outputs, and what the marks in it have said."""

    def __init__(self, mark: bytes) -> None:
        self.exit_code: int | None = None
        self.ended = False
        self.spent = False
        self._marks = re.compile(b"\0" + mark + rb"(\d*)(!?)\n")
        self._held = b""

    def unmarked(self, data: bytes) -> bytes:
        data = self._marks.sub(self._note, self._held + data)
        # A mark may arrive in two pieces.
        start = -1 if self.ended else data.rfind(b"\0", -_LONGEST_MARK)
        data, self._held = (data, b"") if start < 0 else (data[:start], data[start:])
        return data

    def _note(self, mark: re.Match[bytes]) -> bytes:
        if mark[1]:
            self.exit_code, self.spent = int(mark[1]), bool(mark[2])
        else:
            self.ended = True
        return b""
