"""Ports that must be known before Ray starts. The kernel picks all the others.

Holding a UDP port is the claim on the TCP port of the same number. Every cluster and user on the
machine sees the claim, it leaves the TCP port free for Ray, and it ends with its holder.
"""

from __future__ import annotations

import errno
import random
import socket

LOOPBACK = "127.0.0.1"

# Above Ray's default worker ports, and below those that kernels hand out by themselves.
_RANGE = range(20000, 30000)


def claim(port: int) -> socket.socket:
    """Return the claim on a port, or raise `OSError` if it is claimed or in use."""
    held = socket.socket(type=socket.SOCK_DGRAM)
    try:
        held.bind((LOOPBACK, port))
        require_unused(port)
    except OSError:
        held.close()
        raise
    return held


def claim_any() -> socket.socket:
    for port in random.SystemRandom().sample(_RANGE, 200):
        try:
            return claim(port)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
    raise OSError(errno.EADDRINUSE, f"No port is free from {_RANGE[0]} to {_RANGE[-1]}")


def require_unused(port: int) -> None:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind((LOOPBACK, port))
