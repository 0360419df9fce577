"""Log files of bounded size."""

from __future__ import annotations

from contextlib import suppress
from itertools import pairwise
from pathlib import Path


class RotatingFile:
    """Appends to a file, and keeps a few earlier ones. A full disk only loses lines."""

    def __init__(self, path: Path, limit_bytes: int = 10_000_000, kept: int = 3) -> None:
        self.path = path
        self._limit_bytes = limit_bytes
        self._kept = kept

    def append(self, data: bytes) -> None:
        with suppress(OSError):
            with self.path.open("ab") as file:
                file.write(data)
                size = file.tell()
            if size > self._limit_bytes:
                names = [str(self.path), *(f"{self.path}.{n + 1}" for n in range(self._kept))]
                for newer, older in reversed(list(pairwise(names))):
                    with suppress(FileNotFoundError):
                        Path(newer).replace(older)
