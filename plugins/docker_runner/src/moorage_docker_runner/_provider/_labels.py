"""The labels by which a cluster's containers, volumes and network are known."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from moorage.plugin import BadRequestError, dns_label

FORMAT = "moorage.provider.format"
CLUSTER = "moorage.provider.cluster"
NODE = "moorage.provider.node"
HOST = "moorage.provider.host"
HOSTS = "moorage.provider.hosts"
IMAGE = "moorage.provider.image"
REVISION = "moorage.provider.revision"
TAGS = "moorage.provider.tags"
"""All tags as JSON, since a container's other labels mingle with its image's."""

_CURRENT_FORMAT = "1"


def network_name(cluster: str) -> str:
    return f"moorage-{dns_label(cluster)}"


def marks(cluster: str) -> dict[str, str]:
    return {FORMAT: _CURRENT_FORMAT, CLUSTER: cluster}


def only(cluster: str, node: str | None = None) -> dict[str, Any]:
    """Return the filter for a cluster's things, or for those of one of its nodes."""
    return {"label": [f"{CLUSTER}={cluster}", *([f"{NODE}={node}"] if node else [])]}


def readable(labels: Mapping[str, str]) -> Mapping[str, str]:
    if labels.get(FORMAT) != _CURRENT_FORMAT:
        raise BadRequestError(
            "This cluster was made by a newer version of the Docker plugin.", "Upgrade the plugin."
        )
    return labels
