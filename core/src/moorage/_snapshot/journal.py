"""What the controller has done or decided that no listing shows yet."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from moorage._model.errors import MoorageError
from moorage._model.nodes import Node, NodeState

FORMAT = 1


@dataclass
class Journal:
    """Keyed by node name unless noted. Each field holds JSON values."""

    launches: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Each with its `tags` and `zone`."""
    terminations: dict[str, str] = field(default_factory=dict)
    """Each with its reason."""
    drains: dict[str, str] = field(default_factory=dict)
    """Each with the `Verb` that it is for."""
    tags: dict[str, dict[str, str]] = field(default_factory=dict)
    restarts: dict[str, str] = field(default_factory=dict)
    synced: dict[str, str] = field(default_factory=dict)
    """The digest of the files that each node was last sent."""
    learned: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By node type: what Ray detected on such nodes."""
    backoffs: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By node type and zone."""
    setup_failures: dict[str, int] = field(default_factory=dict)
    """By node type: how many in a row."""
    last_order: str = ""
    last_file: str = ""
    """The digest of the cluster file that the failures above happened under."""

    def confirm(self, listed: Mapping[str, Node]) -> list[str]:
        """Drop what these nodes show to be done, and return the terminations among it."""
        present = {name for name, node in listed.items() if node.state is not NodeState.STOPPED}
        for name in present.intersection(self.launches):
            del self.launches[name]
        gone = [name for name in self.terminations if name not in present]
        for notes in (self.terminations, self.drains, self.tags, self.restarts, self.synced):
            for name in notes.keys() - present:
                del notes[name]
        for name, wanted in list(self.tags.items()):
            # An unreachable node's tags may be our own last guess.
            node = listed[name]
            if node.state is not NodeState.UNREACHABLE and wanted.items() <= node.tags.items():
                del self.tags[name]
        return gone

    def dumps(self) -> str:
        return json.dumps({"format": FORMAT, **vars(self)})

    @classmethod
    def loads(cls, text: str | bytes) -> Journal:
        """Raise `ValueError` for a damaged journal."""
        record = json.loads(text)
        if not isinstance(record, dict) or "format" not in record:
            raise ValueError("it is not a journal")
        if record["format"] != FORMAT:
            raise MoorageError(
                f"The controller's journal has format {record['format']}, from a newer Moorage.",
                "Upgrade Moorage.",
            )
        empty = vars(cls())
        values = {name: record.get(name, default) for name, default in empty.items()}
        if any(type(values[name]) is not type(default) for name, default in empty.items()):
            raise ValueError("it is damaged")
        return cls(**values)
