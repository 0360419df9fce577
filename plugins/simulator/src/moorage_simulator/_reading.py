"""Reading values from a YAML file, and collecting its mistakes with their lines."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml

from moorage import ConfigError, Problem

KeyPath = tuple[str | int, ...]
Span = tuple[float, float]
"""The least and the most seconds. Each use draws evenly between them."""

_UNITS_S = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_LONGEST_S = 366 * 86400


class Reader:
    """Each method returns a usable value even after a mistake, so that all are found at once."""

    def __init__(self, file: str) -> None:
        self._file = file
        self._problems: list[Problem] = []
        try:
            text = Path(file).read_bytes()
            self._root = yaml.compose(text, yaml.SafeLoader)
            self.document: Any = yaml.safe_load(text)
        except OSError as error:
            problem = Problem((), f"It cannot be read: {error.strerror}.", file=file)
            raise ConfigError([problem]) from None
        except (yaml.YAMLError, ValueError) as error:
            mark = getattr(error, "problem_mark", None)
            cause = f"This is not valid YAML: {getattr(error, 'problem', error)}."
            problem = Problem((), cause, file=file, line=mark.line + 1 if mark else None)
            raise ConfigError([problem]) from None

    def error(self, path: KeyPath, cause: str, fix: str = "") -> None:
        self._problems.append(Problem(path, cause, fix, file=self._file, line=self._line(path)))

    def finish(self) -> None:
        if self._problems:
            raise ConfigError(sorted(self._problems, key=lambda problem: problem.line or 0))

    def unknown(self, path: KeyPath, cause: str, known: Collection[str]) -> None:
        close = difflib.get_close_matches(str(path[-1]), list(known), 1)
        fix = f"Did you mean {close[0]!r}?" if close else f"Use one of: {', '.join(known)}."
        self.error(path, cause, fix)

    def map(self, path: KeyPath, value: Any, keys: Collection[str] = ()) -> dict[str, Any]:
        if not isinstance(value, dict):
            self.error(path, "This must be a map.", "Write `key: value` pairs.")
            return {}
        for key in value:
            if keys and key not in keys:
                self.unknown((*path, str(key)), "This key is unknown.", keys)
        return {str(key): item for key, item in value.items()}

    def items(self, path: KeyPath, value: Any) -> list[tuple[KeyPath, Any]]:
        if not isinstance(value, list) or not value:
            self.error(path, "This must be a list with at least one entry.")
            return []
        return [((*path, index), item) for index, item in enumerate(value)]

    def number(self, path: KeyPath, value: Any, least: float = 0) -> float:
        if type(value) not in (int, float) or not least <= value < 1e18:
            self.error(path, f"This must be a number, at least {least:g}.")
            return 1
        return float(value)

    def whole(self, path: KeyPath, value: Any, least: int = 0) -> int:
        if type(value) is not int or value < least:
            self.error(path, f"This must be a whole number, at least {least}.")
            return 1
        return int(value)

    def time(self, path: KeyPath, value: Any, least: float = 0) -> float:
        found = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd]?)", str(value))
        seconds = float(found[1]) * _UNITS_S[found[2] or "s"] if found else -1
        if not least <= seconds <= _LONGEST_S:
            cause = f"This must be a time from {least:g} s to a year."
            self.error(path, cause, "Write it as 90s, 10m, 1.5h or 2d.")
            return 3600
        return seconds

    def span(self, path: KeyPath, value: Any) -> Span:
        ends = value if isinstance(value, list) and len(value) == 2 else [value]
        times = [self.time(path, end) for end in ends]
        return min(times), max(times)

    def resources(self, path: KeyPath, value: Any) -> dict[str, float]:
        return {name: self.number((*path, name), n) for name, n in self.map(path, value).items()}

    def _line(self, path: KeyPath) -> int:
        node, line = self._root, 0
        for part in path:
            if isinstance(node, yaml.SequenceNode) and isinstance(part, int):
                key = node = node.value[part]
            elif isinstance(node, yaml.MappingNode):
                key, node = next((kv for kv in node.value if kv[0].value == part), (None, None))
            else:
                break
            line = key.start_mark.line if key else line
        return line + 1
