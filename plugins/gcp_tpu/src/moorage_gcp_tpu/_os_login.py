"""OS Login makes a host ignore the keys in its metadata, so the controller could not log in."""

from __future__ import annotations

from collections.abc import Mapping

KEY = "enable-oslogin"
CAUSE = "OS Login is on, so nodes would ignore the SSH keys that Moorage gives them."
FIX = (
    f"Turn it off for this cluster's nodes alone, with `metadata: {{{KEY}: 'FALSE'}}` in each "
    "node_config. The policy compute.requireOsLogin must allow that in this project."
)


def is_on(metadata: Mapping[str, str]) -> bool:
    return metadata.get(KEY, "").lower() in ("true", "yes", "y", "1")
