"""The demand file of `moorage plan --offline`."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from moorage._config import schemas
from moorage._config.draft import Draft
from moorage._config.source import Source
from moorage._config.tree import KeyPath
from moorage._config.values import check_values
from moorage._model.demand import Demand, Group, LabelTerm, Request, Shape, Strategy

MAX_GROUPS = 100_000

_VALUE = r"[A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?"
_TERM = re.compile(rf"(!?)(?:(?:in)?\(\s*({_VALUE}(?:\s*,\s*{_VALUE})*)\s*\)|({_VALUE}|))")


def load_demand(path: str | os.PathLike[str]) -> Demand:
    """Read a list of requests and placement groups, or raise `ConfigError` with every mistake."""
    source = Source.read(path)
    entries, *others = source.root.plain()
    draft = Draft(source, entries)
    if others or not isinstance(entries, list):
        fix = 'Write entries such as [{"resources": {"CPU": 4}, "count": 10}].'
        draft.error((), "A demand file must hold one list.", fix)
        draft.finish()
    check_values(draft, entries)

    forms = schemas.data_file("demand.schema.json")
    places = {
        "in an entry with resources": forms["request"]["properties"],
        "in an entry with bundles": forms["group"]["properties"],
    }
    requests: Counter[Shape] = Counter()
    groups: list[Group] = []
    for index, written in enumerate(entries):
        is_group = isinstance(written, dict) and (
            "bundles" in written or ("strategy" in written and "resources" not in written)
        )
        form = forms["group" if is_group else "request"]
        entry = schemas.check(draft, written, form, (index,), places)
        terms = [] if is_group else _terms(draft, entry, (index, "label_selector"))
        if not draft.sound((index,)):
            continue
        count = entry.get("count", 1)
        if not is_group:
            requests[Shape.of(entry["resources"], (tuple(terms),) if terms else ())] += count
        elif len(groups) + count > MAX_GROUPS:
            cause = f"This passes the limit of {MAX_GROUPS:,} placement groups."
            draft.error((index, "count"), cause, "Lower it.")
        else:
            groups += [_group(entry)] * count
    draft.finish()
    return Demand(_requests(requests), tuple(groups))


def _group(entry: Mapping[str, Any]) -> Group:
    bundles = Counter(Shape.of(bundle) for bundle in entry["bundles"])
    return Group(_requests(bundles), Strategy(entry.get("strategy", "PACK")))


def _requests(counts: Counter[Shape]) -> tuple[Request, ...]:
    return tuple(Request(shape, count) for shape, count in counts.items() if count)


def _terms(draft: Draft, entry: Any, path: KeyPath) -> list[LabelTerm]:
    if draft.doubted(path):
        return []
    terms = []
    for key, text in sorted(entry.get("label_selector", {}).items()):
        if found := _TERM.fullmatch(str(text)):
            values = {value.strip() for value in (found[2] or found[3]).split(",")}
            terms.append(LabelTerm(key, tuple(sorted(values)), negated=bool(found[1])))
        else:
            fix = 'Write "a", "!a", "in(a,b)" or "!in(a,b)".'
            draft.reject((*path, key), "This is not a label selector.", fix)
    return terms
