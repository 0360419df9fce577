"""A file as written, and the way back to its lines."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from moorage._config.parse import parse
from moorage._config.text import read_text, refusal
from moorage._config.tree import KeyPath, Written, from_python
from moorage._model.errors import Problem


@dataclass
class Source:
    file: str
    root: Written
    """The list of its documents."""
    problems: list[Problem] = field(default_factory=list)
    """What parsing found, with paths that start with the index of a document."""
    origins: dict[KeyPath, KeyPath] = field(default_factory=lambda: {(): (0,)})
    """For paths in the cluster file, where they were written."""
    overridden: dict[KeyPath, Written] = field(default_factory=dict)
    """The values that options have set."""

    @classmethod
    def read(cls, source: str | os.PathLike[str] | Mapping[str, Any]) -> Source:
        if isinstance(source, Mapping):
            return cls("", Written([from_python(source)]))
        file = os.fspath(source)
        documents, problems = parse(read_text(file), file)
        if not documents:
            cause, fix = (problems[0].cause, problems[0].fix) if problems else _EMPTY
            raise refusal(file, cause, fix, problems[0].line if problems else 1)
        return cls(file, Written(documents), problems)

    def origin(self, path: KeyPath) -> KeyPath:
        size = next(n for n in range(len(path), -1, -1) if path[:n] in self.origins)
        return (*self.origins[path[:size]], *path[size:])

    def spelling(self, path: KeyPath, value: object) -> str | None:
        """Return how the file spells `value`, if it has that value at the path."""
        written = self._option_at(path) or self.root.trail(self.origin(path))[-1]
        return written.text if written.value == value else None

    def locate(self, problem: Problem) -> Problem:
        """Give a problem its file, its line, and its key as the file has it."""
        if problem.file:
            return problem
        if self._option_at(tuple(problem.path)):
            cause = f"{problem.cause} (An option set this value, not the file.)"
            return replace(problem, cause=cause, file=self.file)
        return self.locate_original(replace(problem, path=self.origin(tuple(problem.path))))

    def locate_original(self, problem: Problem) -> Problem:
        """As `locate`, for a path that starts with the index of a document."""
        line = problem.line or self.root.trail(problem.path)[-1].line or self.root.value[0].line
        return replace(problem, path=problem.path[1:], file=self.file, line=line)

    def _option_at(self, path: KeyPath) -> Written | None:
        for size in range(len(path), 0, -1):
            if written := self.overridden.get(path[:size]):
                return written.trail(path[size:])[-1]
        # A misspelt key on the way to a value is the option's too.
        trail = self.root.trail(self.origin(path))
        if len(trail) <= len(self.origin(path)):
            return next((w for at, w in self.overridden.items() if at[: len(path)] == path), None)
        return None


_EMPTY = ("The file is empty.", "Check the path, and that the file was saved.")


def in_line_order(problems: Iterable[Problem]) -> tuple[Problem, ...]:
    return tuple(sorted(dict.fromkeys(problems), key=lambda problem: problem.line or 0))
