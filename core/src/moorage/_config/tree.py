"""Values that remember where and how they were written."""

from __future__ import annotations

import datetime
import numbers
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from moorage._model.errors import ConfigError, Problem

KeyPath = tuple[str | int, ...]

MAX_DEPTH = 64
MAX_VALUES = 200_000
MAX_CHARACTERS = 16_000_000

TOO_DEEP = f"Values are nested deeper than the limit of {MAX_DEPTH} levels."
TOO_MANY = (
    f"With its aliases expanded, this passes the limit of {MAX_VALUES:,} values "
    f"or {MAX_CHARACTERS:,} characters."
)


@dataclass(slots=True)
class Written:
    """A scalar, a list of these or a dict of these. An alias shares its anchor's children."""

    value: Any
    line: int | None = None
    """In a map, the line of the key."""
    text: str | None = None
    """A scalar's spelling, since the number 1.10 as text is not "1.1"."""

    def plain(self) -> Any:
        """Copy out JSON values that share nothing."""
        if isinstance(self.value, dict):
            return {key: child.plain() for key, child in self.value.items()}
        if isinstance(self.value, list):
            return [child.plain() for child in self.value]
        return self.value

    def trail(self, path: KeyPath) -> list[Written]:
        """Return this value and those along the path, as far as the path exists."""
        found = [self]
        for part in path:
            children: Any = found[-1].value
            if isinstance(children, list) and isinstance(part, int):
                exists = 0 <= part < len(children)
            else:
                exists = isinstance(children, dict) and part in children
            if not exists:
                break
            found.append(children[part])
        return found


def from_python(root: object, at: KeyPath = ()) -> Written:
    """Take in a program's values, under the same limits as a file's."""
    problems = []
    count = 0

    def convert(value: object, path: KeyPath) -> Written:
        nonlocal count
        count += 1
        if len(path) > MAX_DEPTH or count > MAX_VALUES:
            cause = TOO_MANY if count > MAX_VALUES else TOO_DEEP
            raise ConfigError([Problem(path[:1], cause, "Check for a value that holds itself.")])
        if isinstance(value, Mapping):
            return Written({str(k): convert(v, (*path, str(k))) for k, v in value.items()})
        if isinstance(value, list | tuple):
            return Written([convert(item, (*path, i)) for i, item in enumerate(value)])
        if value is None or isinstance(value, str | bool):
            return Written(value)
        if isinstance(value, numbers.Real):
            return Written(int(value) if isinstance(value, numbers.Integral) else float(value))
        if isinstance(value, os.PathLike):
            return Written(os.fsdecode(value))
        if isinstance(value, datetime.date):
            return Written(value.isoformat())
        cause = f"A value of type {type(value).__name__} cannot be stored."
        problems.append(Problem(path, cause, "Use text, numbers, booleans, lists and maps."))
        return Written(None)

    written = convert(root, at)
    if problems:
        raise ConfigError(problems)
    return written


def walk_to(document: Any, path: KeyPath) -> Any:
    """Return the value at a path of map keys, or None."""
    for part in path:
        document = document.get(part) if isinstance(document, dict) else None
    return document
