"""Kubernetes' quantities, such as `500m`, `1.5Gi` and `2e9`."""

from __future__ import annotations

import re
from fractions import Fraction

_SCALES = {
    **{suffix: Fraction(1000) ** n for n, suffix in enumerate(["n", "u", "m", "", *"kMGTPE"], -3)},
    **{f"{prefix}i": Fraction(1024) ** n for n, prefix in enumerate("KMGTPE", 1)},
}
_QUANTITY = re.compile(
    r"\+?([0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})(?:[eE]([-+]?[0-9]{1,2})|([A-Za-z]*))"
)


def parse(value: object) -> Fraction:
    """Return the exact amount, or raise `ValueError` for what a server would refuse."""
    found = _QUANTITY.fullmatch(str(value).strip())
    if not found or (found[3] or "") not in _SCALES:
        raise ValueError(f"{value!r} is not a Kubernetes quantity.")
    scale = Fraction(10) ** int(found[2]) if found[2] else _SCALES[found[3]]
    return Fraction(found[1]) * scale
