"""Values that a command or a program sets in place of the file's."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from moorage._config.draft import TYPES, Draft
from moorage._config.parse import parse
from moorage._config.tree import KeyPath, Written, from_python
from moorage._config.wording import choose
from moorage._model.errors import ConfigError, MoorageError, Problem

_PART = re.compile(r'(?:"([^"]+)"|([^."\[\]]+))((?:\[\d{1,9}\])*)(?:\.(?=.)|$)')
_WORD = re.compile(r"[-+\w.]*\w|~", re.ASCII)


def parse_settings(settings: Iterable[str]) -> dict[str, Written]:
    overrides: dict[str, Written] = {}
    for key, value in map(_parse_setting, settings):
        overrides.pop(key, None)  # They apply in order, so a repeat moves to the end.
        overrides[key] = value
    return overrides


def _parse_setting(setting: str) -> tuple[str, Written]:
    """Read `key.path=value`. Only a value that opens like a list, a map or a quotation is YAML
    throughout, so that `#` and `: ` in any other stay text."""
    found = re.fullmatch(r'((?:"[^"]*"|[^="])+)=(.*)', setting, re.DOTALL)
    if not found:
        raise MoorageError("A setting needs a key, = and a value.", "Write it like max_workers=4.")
    key, text = found.groups()
    if not (text.startswith(("[", "{", '"', "'")) or _WORD.fullmatch(text)):
        return key, Written(text)
    try:
        documents, problems = parse(f"[{text}]" if _WORD.fullmatch(text) else f"- {text}", "")
    except ConfigError as error:
        documents, problems = [], list(error.problems)
    if problems:
        raise MoorageError(
            f"The value of {key} cannot be read. {problems[0].cause}", problems[0].fix
        )
    return key, documents[0].value[0]


def apply_overrides(draft: Draft, overrides: Mapping[str, Any]) -> None:
    """Set each value in turn. None removes its key."""
    for key, value in overrides.items():
        try:
            holder, path = _find(draft.document, key)
        except MoorageError as error:
            draft.problems.append(Problem((key,), error.cause, error.fix, file=draft.source.file))
            continue
        written = value if isinstance(value, Written) else from_python(value, path)
        # A blank name is refused later. Without one, the command would act on `default`.
        if written.value is not None or path == ("cluster_name",):
            holder[path[-1]] = written.plain()
            draft.source.overridden[path] = written
        elif isinstance(path[-1], int) or path[-1] in holder:
            del holder[path[-1]]


def _find(document: dict[str, Any], key: str) -> tuple[Any, KeyPath]:
    """Return the map or list that holds a key, which is made if need be, and the key's path."""
    parts = _split(key)
    holder: Any = document
    path: KeyPath = ()
    while True:
        part, parts = _next_part(holder, parts, path)
        path = (*path, part)
        if not parts:
            return holder, path
        if isinstance(holder, dict) and holder.get(part) is None:
            if path[:-1] == (TYPES,) and part not in holder:
                fix = choose(part, holder) if holder else "Set a whole node type, as a map."
                raise MoorageError(
                    f"An option sets this, but the file has no node type {part!r}.", fix
                )
            holder[part] = {}
        holder = holder[part]


def _next_part(holder: Any, parts: KeyPath, path: KeyPath) -> tuple[str | int, KeyPath]:
    above = Problem(path, "").key
    if isinstance(holder, list):
        if str(parts[0]).isdecimal() and int(parts[0]) < len(holder):
            return int(parts[0]), parts[1:]
        cause = f"An option sets an item of {above}, which has {len(holder)}."
        raise MoorageError(cause, "Count items from 0, or set the whole list.")
    if not isinstance(holder, dict) or isinstance(parts[0], int):
        kind = "list" if isinstance(parts[0], int) else "map"
        raise MoorageError(f"An option sets this, but {above} is not a {kind}.", "Check the key.")
    # Names such as `ray.head.default` hold dots, so the longest key that exists is meant.
    for size in range(len(parts), 1, -1):
        if (joined := ".".join(map(str, parts[:size]))) in holder:
            return joined, parts[size:]
    return parts[0], parts[1:]


def _split(key: str) -> KeyPath:
    parts: list[str | int] = []
    position = 0
    while position < len(key) or not parts:
        if not (found := _PART.match(key, position)):
            fix = 'Write it like a.b[0].c, with "quotes" around a new name that holds a dot.'
            raise MoorageError("An option sets this, which is not the path of a key.", fix)
        parts += [found[1] or found[2], *map(int, re.findall(r"\d+", found[3]))]
        position = found.end()
    return tuple(parts)
