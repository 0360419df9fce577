"""Commands and environments, kept structured until `_hosts.render` turns them into shell text."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class HostEnv:
    """Everything that one host advertises to Ray and gives to its commands."""

    resources: Mapping[str, float] = field(default_factory=dict)
    """Known counts, zeros included. A count that is left out is left to Ray's detection."""
    labels: Mapping[str, str] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Variables whose values may appear in no log, event or argument list."""


@dataclass(frozen=True)
class Command:
    """Bash text and what it runs with."""

    script: str
    variables: Mapping[str, str] = field(default_factory=dict)
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    stdin: bytes | Iterable[bytes] = field(default=b"", repr=False)
    login: bool = False
    """Run in an interactive login shell that has read `~/.bashrc`, as users' commands expect."""
    unattended: bool = False
    """No input, and errors go with the output. It is ended if the connection drops while it
    runs, and a daemon that it leaves behind lives on."""
    terminal: bool = False
    """It will be given a terminal."""
    on_host: bool = False
    """Runners leave it as it is."""
    through: tuple[str, ...] = ()
    """Shell text that runs its further arguments somewhere else and passes standard input on,
    such as `sudo -u ray`; outermost first. The variables and secrets arrive at the far end."""


@dataclass(frozen=True)
class Result:
    """A finished command. Output that was streamed elsewhere is not repeated here."""

    exit_code: int
    stdout: bytes = b""
    stderr: bytes = b""
