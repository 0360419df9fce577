"""A document on its way through the checks."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

from moorage._config.source import Source, in_line_order
from moorage._config.tree import KeyPath, walk_to
from moorage._model.errors import ConfigError, Problem, explain

_Answer = TypeVar("_Answer")

TYPES = "available_node_types"

_SECRET_KEY = re.compile(r"secret|token|passw|credential|key$", re.I)


class Draft:
    """Collects problems. A wrong value is set aside and its path doubted, so that later checks
    still run but say nothing that only follows from an earlier mistake."""

    def __init__(self, source: Source, document: Any) -> None:
        self.source = source
        self.document = document
        self.problems: list[Problem] = []
        self._doubts: set[KeyPath] = set()
        self._above_doubts: set[KeyPath] = set()
        self._wrong: list[KeyPath] = []
        self._secrets = sorted(_secrets_in(walk_to(document, ("provider",))), key=len, reverse=True)
        for problem in map(source.locate_original, source.problems):
            self.problems.append(problem)
            if problem.path and not problem.warning:
                self.doubt(problem.path)

    @property
    def failed(self) -> bool:
        return any(not problem.warning for problem in self.problems)

    @property
    def node_types(self) -> dict[str, dict[str, Any]]:
        types: dict[str, dict[str, Any]] = self.document.get(TYPES, {})
        return types

    def report(self, problem: Problem) -> None:
        if not self.doubted(tuple(problem.path)):
            masked = replace(problem, cause=self._mask(problem.cause), fix=self._mask(problem.fix))
            self.problems.append(self.source.locate(masked))

    def error(self, path: KeyPath, cause: str, fix: str) -> None:
        self.report(Problem(path, cause, fix))

    def warn(self, path: KeyPath, cause: str, fix: str) -> None:
        self.report(Problem(path, cause, fix, warning=True))

    def reject(self, path: KeyPath, cause: str, fix: str) -> None:
        """Report a value as wrong. The next `sweep` removes it."""
        self.error(path, cause, fix)
        self.doubt(path)
        self._wrong.append(path)

    def doubt(self, path: KeyPath) -> None:
        self._doubts.add(path)
        self._above_doubts.update(path[:size] for size in range(len(path)))

    def doubted(self, path: KeyPath) -> bool:
        """Whether the value at the path, or one that holds it, is in doubt."""
        return any(path[:size] in self._doubts for size in range(len(path) + 1))

    def sound(self, *paths: KeyPath) -> bool:
        """Whether nothing at, around or inside these paths is in doubt."""
        return not any(path in self._above_doubts or self.doubted(path) for path in paths)

    def sweep(self) -> None:
        """Remove the rejected values. A list goes whole, so that indexes keep their meaning."""
        for path in self._wrong:
            holder = self.document
            for size, part in enumerate(path, 1):
                if not isinstance(holder, dict) or part not in holder:
                    break
                if size == len(path) or isinstance(holder[part], list):
                    del holder[part]
                    self.doubt(path[:size])
                    break
                holder = holder[part]
        self._wrong.clear()

    def ask(self, plugin: str, path: KeyPath, call: Callable[[], _Answer]) -> _Answer | None:
        """Run a plugin's code. If it fails, say whose it was and return None."""
        try:
            return call()
        except ConfigError as error:
            for problem in error.problems:
                self.report(problem)
        except (Exception, SystemExit) as error:
            self.error(path, *blame(plugin, error))
        return None

    def finish(self) -> tuple[Problem, ...]:
        """Return the warnings, or raise the mistakes."""
        problems = in_line_order(self.problems)
        if self.failed:
            raise ConfigError(problem for problem in problems if not problem.warning)
        return problems

    def _mask(self, text: str) -> str:
        """Hide credentials that a plugin's message or exception repeats."""
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text


def _secrets_in(block: object, *, secret: bool = False) -> Iterator[str]:
    if isinstance(block, dict):
        for key, value in block.items():
            hidden = key != "type" and (secret or bool(_SECRET_KEY.search(key)))
            yield from _secrets_in(value, secret=hidden)
    elif secret and isinstance(block, str) and len(block) >= 6 and not re.fullmatch("<.*>", block):
        yield from {block, repr(block)[1:-1], " ".join(block.split()) or block}


def blame(plugin: str, error: BaseException) -> tuple[str, str]:
    said = " ".join(explain(error).split()).rstrip(".")
    return (
        f"The plugin {plugin!r} failed on this file: {said}.",
        "Upgrade the plugin, or report this to its authors.",
    )
