"""Terminations and tag writes: repeated from the journal until a listing confirms them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

from moorage._controller.cloud import Call
from moorage._controller.crew import Crew
from moorage._hosts.vacate import vacate
from moorage._model.errors import MoorageError, NotFoundError
from moorage._model.nodes import Node, NodeState, Operation
from moorage._model.snapshot import Snapshot, Worker

_REPEAT_S = 30
_TIMEOUT_S = 1800


class Promises:
    def __init__(self, crew: Crew) -> None:
        self._crew = crew
        self._sent: dict[tuple[str, str], tuple[object, float]] = {}

    def keep(self, listed: Mapping[str, Node], snapshot: Snapshot) -> None:
        journal, hooks = self._crew.journal, self._crew.assignment.shop.blueprint.hooks
        self._sent = {key: sent for key, sent in self._sent.items() if self._is_open(*key)}
        for worker in snapshot.workers:
            name = worker.node.name
            node = listed.get(name)
            if node is None or node.state in (NodeState.TERMINATING, NodeState.UNREACHABLE):
                continue
            if name in journal.terminations and _is_back_at_work(worker):
                del journal.terminations[name]
                self._crew.activity.unfit.discard(name)
                self._crew.events.emit("kept", "it is working again after all", node=name)
            elif name in journal.terminations:
                self._send("terminate", node, None, partial(self._terminate, node))
            elif name in journal.tags and node.state is NodeState.RUNNING:
                new_tags = dict(journal.tags[name])
                self._send("tag", node, new_tags, partial(hooks.tag, node, new_tags))

    def _is_open(self, what: str, name: str) -> bool:
        journal = self._crew.journal
        return name in (journal.terminations if what == "terminate" else journal.tags)

    def _send(self, what: str, node: Node, value: object, send: Callable[[], Operation]) -> None:
        crew, key = self._crew, (what, node.name)
        sent_value, repeat_at = self._sent.get(key, (None, 0))
        if key in crew.calls or (sent_value == value and crew.clock() < repeat_at):
            return

        def finish(error: Exception | None) -> None:
            self._sent[key] = (value, crew.clock() + _REPEAT_S)
            if error and not isinstance(error, NotFoundError):
                crew.failed(f"{what}-failed", node.name, node.type_name, error)

        crew.calls.add(key, Call(send, finish, _TIMEOUT_S, lambda _: not self._is_open(*key)))

    def _terminate(self, node: Node) -> Operation:
        blueprint = self._crew.assignment.shop.blueprint
        if blueprint.hooks.provider.keeps_machines:
            try:
                vacate(blueprint, node)
            except MoorageError as error:
                message = f"Ray may still be running on it: {error}"
                self._crew.events.emit("vacate-failed", message, "warning", node.name)
        # A lost node is of no use to a cache.
        return blueprint.hooks.terminate(node, purge=node.state is NodeState.LOST)


def _is_back_at_work(worker: Worker) -> bool:
    """A termination can wait long, for a provider or a controller, and its reason may pass."""
    draining = any(raylet.draining for raylets in worker.raylets for raylet in raylets)
    return worker.in_ray and worker.idle_s is None and not draining and worker.restart is None
