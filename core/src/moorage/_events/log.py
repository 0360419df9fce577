"""The JSON-lines event log."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path

from moorage._events.rotation import RotatingFile
from moorage._model.events import Event

FORMAT = 1


class EventLog:
    def __init__(self, path: Path) -> None:
        self._file = RotatingFile(path)

    def __call__(self, event: Event) -> None:
        if event.level != "debug":
            self._file.append(to_line(event).encode() + b"\n")


def to_line(event: Event) -> str:
    return json.dumps({"format": FORMAT, **asdict(event)}, default=str)


def from_line(line: bytes | str) -> Event | None:
    """Return None for a line that was cut short."""
    try:
        record = json.loads(line)
        return Event(**{name: record[name] for name in Event.__dataclass_fields__})
    except (ValueError, KeyError, TypeError):
        return None
