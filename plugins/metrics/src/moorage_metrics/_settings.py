"""What the cluster file says under `plugins.metrics`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from moorage.plugin import MoorageError

_DEFAULTS = {"address": "127.0.0.1", "port": 9478}


def endpoint(settings: Mapping[str, Any]) -> tuple[str, int]:
    if unknown := sorted(map(str, settings.keys() - _DEFAULTS.keys())):
        raise MoorageError(
            f"plugins.metrics has no setting {unknown[0]!r}.", "It takes `port` and `address`."
        )
    address, port = (settings.get(key, default) for key, default in _DEFAULTS.items())
    if type(port) is not int or not 0 < port < 65536:
        raise MoorageError(f"plugins.metrics.port is {port!r}.", "Give a number from 1 to 65535.")
    if not isinstance(address, str) or not address:
        raise MoorageError(
            f"plugins.metrics.address is {address!r}.", "Give one such as 127.0.0.1 or 0.0.0.0."
        )
    return address, port
