"""A cluster file after it has been checked and its defaults filled in."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class NodeType:
    """One entry of `available_node_types`. Resources are per host, and limits count nodes."""

    name: str
    node_config: Mapping[str, Any] = field(default_factory=dict)
    resources: Mapping[str, float] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    min_workers: int = 0
    max_workers: int = 0
    idle_timeout_s: float = 300
    priority: int = 0
    price: float | None = None
    document: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The entry as written, for the keys that belong to plugins."""


@dataclass(frozen=True)
class Timeouts:
    """The file's `timeouts` key."""

    start_s: float = 900
    """For a launched node to come up and accept a connection."""
    command_s: float = 3600
    """For one initialization, setup or start command."""
    heartbeat_s: float = 30
    """For a host that was set up to be missing from Ray."""


@dataclass(frozen=True)
class Mount:
    """A file or folder at `source` that belongs at `target` on a host, as rsync reads the two."""

    target: str
    source: str


@dataclass(frozen=True)
class Recipe:
    """The commands that turn a bare host into a Ray node, in the order in which they run."""

    initialization: tuple[str, ...]
    setup: tuple[str, ...]
    start: tuple[str, ...]


@dataclass(frozen=True)
class ClusterConfig:
    """A usable cluster file."""

    name: str
    provider: Mapping[str, Any]
    head_node_type: str
    node_types: Mapping[str, NodeType]
    max_workers: int
    auth: Mapping[str, Any] = field(default_factory=dict)
    upscaling_speed: float | None = None
    failover_cost_multiple: float = 2
    timeouts: Timeouts = Timeouts()
    token_auth: bool = True
    external_controller: bool = False
    file_mounts: tuple[Mount, ...] = ()
    """Their sources are on the machine that this process runs on."""
    env: Mapping[str, str] = field(default_factory=dict)
    """The plain variables of the file's `env`."""
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The values of its secret ones, as far as this machine has them."""
    runners: tuple[str, ...] = ()
    """The runners that the file turns on."""
    plugins: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The plugins named under `plugins`, in order, each with its settings."""
    document: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The whole file with defaults and absolute local paths, as JSON values."""

    def recipe(self, node_type: NodeType, *, head: bool) -> Recipe:
        """Pick a node's commands. As in Ray, a type's own apply to workers only, and its
        `worker_setup_commands` replace the file's `setup_commands` too."""
        role = "head" if head else "worker"
        keys = self.document if head else {**self.document, **node_type.document}
        own_setup = not head and "worker_setup_commands" in node_type.document
        common_setup = () if own_setup else keys.get("setup_commands", ())
        return Recipe(
            initialization=tuple(keys.get("initialization_commands", ())),
            setup=(*common_setup, *keys.get(f"{role}_setup_commands", ())),
            start=tuple(keys.get(f"{role}_start_ray_commands", ())),
        )
