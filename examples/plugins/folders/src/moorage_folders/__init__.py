"""A small provider for Moorage, whose machines are folders."""
