"""The head's type and the numbers of workers: their defaults, and how they must agree."""

from __future__ import annotations

import re

from moorage._config.draft import TYPES, Draft
from moorage._config.wording import choose

_RAY_MAX_WORKERS = 2


def settle_head(draft: Draft, provider_default: str | None) -> None:
    names, path = list(draft.node_types), ("head_node_type",)
    head = draft.document.get("head_node_type")
    if head in names or not names:
        return
    # A type that was set aside may be the one that is meant.
    if head is not None:
        if not draft.doubted((TYPES, head)):
            draft.error(path, f"There is no node type {head!r}.", choose(head, names))
        draft.doubt(path)
        draft.document["head_node_type"] = names[0]
        return
    evident = [name for name in names if re.search(r"(?<![a-z])head(node)?(?![a-z])", name, re.I)]
    if provider_default in names:
        evident = [provider_default]
    if len(names) > 1 and len(evident) != 1:
        fix = f"Add head_node_type, with one of: {', '.join(names)}."
        if draft.sound(path):
            draft.error((TYPES,), "Nothing says which node type is the head's.", fix)
        draft.doubt(path)
    draft.document["head_node_type"] = (evident or names)[0]


def settle_limits(draft: Draft) -> None:
    document, types = draft.document, draft.node_types
    head = document["head_node_type"]
    head_known = draft.sound(("head_node_type",))
    least = sum(entry.get("min_workers", 0) for entry in types.values())
    stated = {name: e["max_workers"] for name, e in types.items() if "max_workers" in e}

    for name, entry in types.items():
        minimum, path = entry.get("min_workers", 0), (TYPES, name, "min_workers")
        if minimum > stated.get(name, minimum):
            cause = f"This is {minimum}, above the type's max_workers of {stated[name]}."
            draft.error(path, cause, "Lower it, or raise max_workers.")
        elif minimum and name == head and name not in stated:
            cause = "This counts workers, and the head's type has none unless it sets max_workers."
            if head_known and draft.sound((TYPES, name, "max_workers")):
                draft.error(path, cause, "Set it to 0, or add max_workers to the type.")

    if "max_workers" not in document:
        if set(types) - {head} <= set(stated):
            document["max_workers"] = sum(stated.values())
        else:
            document["max_workers"] = max(_RAY_MAX_WORKERS, least, *stated.values())
    elif least > document["max_workers"]:
        cause = f"This is {document['max_workers']}, but min_workers asks for {least} in all."
        draft.error(("max_workers",), cause, f"Raise it to {least}, or lower min_workers.")
    elif document["max_workers"] and list(types) == [head] and not stated:
        cause = "No worker can start, since the only node type is the head's."
        draft.warn(("max_workers",), cause, "Give that type a max_workers, or add another type.")

    for name, entry in types.items():
        entry.setdefault("min_workers", 0)
        entry.setdefault("max_workers", 0 if name == head else document["max_workers"])
