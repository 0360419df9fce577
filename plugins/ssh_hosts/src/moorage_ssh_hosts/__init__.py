"""Machines that you already have, as Ray's `provider: {type: local}`."""
