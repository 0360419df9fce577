"""What the controller's parts share."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Any

from moorage._controller.backoff import Backoffs, kind_of
from moorage._controller.cloud import CloudCalls
from moorage._controller.store import JournalStore
from moorage._events.bus import Events
from moorage._hosts.setup import Workshop
from moorage._model.errors import explain
from moorage._model.events import Event
from moorage._model.nodes import Node
from moorage._model.ray_state import Ray
from moorage._snapshot.build import Activity
from moorage._snapshot.journal import Journal


@dataclass(frozen=True)
class Assignment:
    """One version of the cluster file, with all that is needed to act on it."""

    shop: Workshop
    ray: Ray
    creator: str = ""
    bundle: int = 0
    mounts_digest: str = ""
    """Of the mounts as the user's machine had them."""
    files_digest: str = ""
    """Of `shop.files`. A worker that was last sent something else is synced."""


@dataclass(frozen=True)
class Pools:
    listing: Executor
    cloud: Executor
    nodes: Executor
    """For commands on hosts."""
    drains: Executor
    """Apart from `nodes`, so that slow setups never keep idle machines running."""


@dataclass
class Crew:
    assignment: Assignment
    store: JournalStore
    backoffs: Backoffs
    calls: CloudCalls
    pools: Pools
    events: Events
    clock: Callable[[], float]
    activity: Activity = field(default_factory=Activity)
    node_errors: dict[str, str] = field(default_factory=dict)
    last_steps: dict[str, str] = field(default_factory=dict)
    last_errors: deque[dict[str, Any]] = field(default_factory=lambda: deque(maxlen=10))
    ray_outages: int = 0
    """Grows whenever Ray does not answer or has restarted."""

    @property
    def journal(self) -> Journal:
        return self.store.journal

    def note_step(self, event: Event) -> None:
        if event.kind == "setup-step" and event.node:
            self.last_steps[event.node] = event.message

    def forget(self, node: Node) -> None:
        self.node_errors.pop(node.name, None)
        self.last_steps.pop(node.name, None)
        self.activity.forget(node.name)
        for host in node.hosts:
            self.assignment.shop.blueprint.hooks.context.ssh.forget(node.host_id(host))

    def failed(
        self, kind: str, node: str | None, type_name: str, error: Exception, **details: Any
    ) -> str:
        """Record a failure, and return its masked wording."""
        message = self.events.mask(explain(error))
        if node:
            self.node_errors[node] = message
        self.last_errors.append(
            {"time": self.clock(), "node": node, "node_type": type_name, "message": message}
        )
        self.events.emit(kind, message, "error", node, node_type=type_name, **details)
        return message

    def zone_of(self, node: Node) -> str | None:
        """A provider may list a zone that it never offered, and no launch would look there."""
        blueprint = self.assignment.shop.blueprint
        return node.zone if node.zone in blueprint.machine(blueprint.type_of(node)).zones else None

    def launch_failed(
        self, node: str | None, type_name: str, zone: str | None, error: Exception
    ) -> None:
        kind = kind_of(error)
        cause = self.failed("launch-failed", node, type_name, error, zone=zone, cause=kind)
        self.backoffs.launch_failed(type_name, zone, kind, cause, self.clock())

    def setup_failed(self, node: str, type_name: str, error: Exception) -> None:
        cause = self.failed("setup-failed", node, type_name, error)
        if self.backoffs.setup_failed(type_name, cause, self.clock()):
            message = f"{type_name} is paused after repeated setup failures. `up` resumes it."
            self.events.emit("type-paused", message, "error", node_type=type_name)
