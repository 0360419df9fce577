"""The few `docker run` options that mean the same on the user's engine as on a cloud's host."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field

_SHORT = {"-v": "--volume", "-e": "--env", "-u": "--user"}


@dataclass
class RunOptions:
    volumes: list[str] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)
    capabilities: list[str] = field(default_factory=list)
    user: str = ""
    ignored: list[str] = field(default_factory=list)
    """The flags that are left out, without their values, which may be secret."""

    @classmethod
    def read(cls, items: Iterable[str]) -> RunOptions:
        """Raise `ValueError` if a quote is left open. No shell runs, so nothing is expanded."""
        options = cls()
        groups: list[list[str]] = []
        # Splitting would take the flags of a substituted command for Docker's.
        for word in shlex.split(re.sub(r"\$\([^)]{0,500}\)|`[^`]*`", "$", " ".join(items))):
            if word.startswith("--"):
                groups.append(word.split("=", 1))
            elif word.startswith("-"):
                groups.append([word[:2], word[2:].removeprefix("=")] if word[2:] else [word])
            elif groups:
                groups[-1].append(word)
        for flag, *values in groups:
            if len(values) != 1 or not options._take(_SHORT.get(flag, flag), values[0]):
                options.ignored.append(flag)
        return options

    def _take(self, flag: str, value: str) -> bool:
        if "$" in value:
            return False
        if flag == "--volume" and re.fullmatch(r"(/[^:]*|\w[\w.-]+):/.*", value):
            self.volumes.append(value)
        elif flag == "--env" and "=" in value:
            self.variables.append(value)
        elif flag == "--cap-add":
            self.capabilities.append(value)
        elif flag == "--user":
            self.user = value
        else:
            return False
        return True
