"""What `up` hands to the controller on the head: one numbered file that only its owner can read."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from moorage._model.config import Mount
from moorage._model.errors import MoorageError
from moorage._ray.conventions import HeadLink

FORMAT = 1

# Names within the controller's state folder.
BUNDLES = "bundles"
MOUNTS = "mounts"
KEY = "key"
JOURNAL = "journal.json"
EVENTS = "events.jsonl"
LOGS = "logs"


@dataclass(frozen=True)
class Bundle:
    number: int = field(compare=False)
    document: Mapping[str, Any] = field(repr=False)
    runners: tuple[str, ...]
    link: HeadLink
    mounts: tuple[Mount, ...]
    """Their sources are a copy on the head that nothing changes."""
    mounts_digest: str
    prepared: Mapping[str, Any] = field(repr=False)
    public_keys: tuple[str, ...]
    creator: str
    state_dir: str | None = None
    """The user's own state folder, where the head is on the user's machine."""
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)

    @property
    def file_name(self) -> str:
        return f"{self.number:08d}.json"

    def dumps(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)})

    @classmethod
    def loads(cls, text: str | bytes) -> Bundle:
        record = json.loads(text)
        if record["format"] != FORMAT:
            raise MoorageError("This cluster was set up by a newer Moorage.", "Upgrade Moorage.")
        values = {f.name: record[f.name] for f in fields(cls) if f.name in record}
        values |= {
            "runners": tuple(record["runners"]),
            "link": HeadLink(**record["link"]),
            "mounts": tuple(Mount(**mount) for mount in record["mounts"]),
            "public_keys": tuple(record["public_keys"]),
        }
        return cls(**values)
