"""What the controller's parts share."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Any

from moorage._controller.backoff import Backoffs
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

    @property
    def journal(self) -> Journal:
        return self.store.journal

    def note_step(self, event: Event) -> None:
        if event.kind == "setup-step" and event.node:
            self.last_steps[event.node] = event.message

    def forget(self, node: Node) -> None:
        for notes in (self.node_errors, self.last_steps, self.activity.resting):
            notes.pop(node.name, None)
        self.activity.repaired.discard(node.name)
        self.activity.never_joined.discard(node.name)
        for host in node.hosts:
            self.assignment.shop.blueprint.hooks.context.ssh.forget(node.host_id(host))

    def failed(
        self, kind: str, node: str, type_name: str, error: Exception, **details: Any
    ) -> None:
        message = self.events.mask(explain(error))
        self.node_errors[node] = message
        self.last_errors.append(
            {"time": self.clock(), "node": node, "node_type": type_name, "message": message}
        )
        self.events.emit(kind, message, "error", node, node_type=type_name, **details)

    def setup_failed(self, node: str, type_name: str, error: Exception) -> None:
        self.failed("setup-failed", node, type_name, error)
        if self.backoffs.setup_failed(type_name, self.node_errors[node], self.clock()):
            message = f"{type_name} is paused after repeated setup failures. `up` resumes it."
            self.events.emit("type-paused", message, "error", node_type=type_name)
