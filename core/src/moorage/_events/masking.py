"""Keeps known secrets out of text."""

from __future__ import annotations

import threading
from collections.abc import Iterable

MASK = "********"

# Masking a shorter value would garble ordinary text and so give the value away.
SHORTEST = 4


class Masker:
    def __init__(self) -> None:
        self._secrets: tuple[str, ...] = ()
        self._lock = threading.Lock()

    def learn(self, secrets: Iterable[str | None]) -> None:
        # Logs are masked line by line, so each line of a secret is a secret.
        lines = {line.strip() for secret in secrets if secret for line in secret.splitlines()}
        with self._lock:
            known = {line for line in lines if len(line) >= SHORTEST}.union(self._secrets)
            self._secrets = tuple(sorted(known, key=len, reverse=True))

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return text
