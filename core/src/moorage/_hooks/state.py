"""Where Moorage keeps things on this machine."""

from __future__ import annotations

import os
from pathlib import Path

import platformdirs

from moorage._hooks.naming import dns_label
from moorage._model.config import ClusterConfig


def state_dir(config: ClusterConfig) -> Path:
    root = os.environ.get("MOORAGE_STATE_DIR") or platformdirs.user_state_dir("moorage")
    provider = dns_label(config.provider["type"].replace("_", "-"))
    return Path(root).absolute() / provider / dns_label(config.name)
