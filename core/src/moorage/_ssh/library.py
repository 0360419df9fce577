"""Importing paramiko in half the time.

It imports Invoke, and with it asyncio and unittest, only to run `Match exec` lines.
"""

from __future__ import annotations

import importlib
import sys
import threading
from typing import Any, cast

_LOCK = threading.Lock()


class _InvokeOnFirstUse:
    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module("invoke"), name)


def load_paramiko() -> None:
    modules = cast(dict[str, Any], sys.modules)
    with _LOCK:
        if "paramiko" in modules or "invoke" in modules:
            return
        modules["invoke"] = None  # To paramiko it is optional, and this makes it look absent.
        try:
            config = importlib.import_module("paramiko.config")
        finally:
            del modules["invoke"]
        vars(config)["invoke"] = _InvokeOnFirstUse()
