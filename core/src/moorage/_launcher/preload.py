"""Loading a slow module while a command waits for the network."""

from __future__ import annotations

import threading
import time
from importlib import import_module

_LOOK_S = 0.005
_MOST_LOOKS = 400


def preload(module: str) -> None:
    """Begin at the first lull. Any sooner, it would only delay the first request."""

    def load() -> None:
        for _ in range(_MOST_LOOKS):
            before = time.process_time()
            time.sleep(_LOOK_S)
            if time.process_time() - before < _LOOK_S / 4:
                break
        import_module(module)

    threading.Thread(target=load, daemon=True, name="moorage-preload").start()
