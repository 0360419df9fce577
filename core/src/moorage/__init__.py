"""Moorage launches Ray clusters and sizes them to their work."""
