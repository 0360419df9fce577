"""Names that are legal nearly everywhere and stay distinct."""

from __future__ import annotations

import hashlib
import re
import secrets

_ALPHABET = "0123456789abcdefghjkmnpqrstvwxyz"


def new_unique() -> str:
    """Return 50 random bits: with no counter to keep, a restart cannot repeat a name."""
    return "".join(secrets.choice(_ALPHABET) for _ in range(10))


def dns_label(text: str, *, unique: str = "", limit: int = 63) -> str:
    """Turn any text into lower-case letters, digits and inner hyphens, starting with a letter.

    The result ends with `unique`, whole. Without one, legal text is returned as it is and other
    text gains a digest of itself, so that different texts stay different.
    """
    stem = re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")
    if not stem[:1].isalpha():
        stem = f"n{stem}"
    if not unique:
        if len(text) <= limit and re.fullmatch(r"[a-z]([-a-z0-9]*[a-z0-9])?", text):
            return text
        unique = hashlib.sha256(text.encode()).hexdigest()[:8]
    return f"{stem[: max(1, limit - len(unique) - 1)].rstrip('-')}-{unique}"
