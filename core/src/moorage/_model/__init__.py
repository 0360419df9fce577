"""Frozen records that every other package exchanges. Nothing here does I/O."""
