"""Garbage collection for Moorage's own processes. A program that imports it keeps its own."""

import gc


def collect_rarely() -> None:
    """Imports and updates make many objects and few cycles, so most collections find nothing."""
    gc.set_threshold(200_000)
