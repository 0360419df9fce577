"""Carrying out the plan's steps on single workers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from functools import partial
from typing import Any

from moorage._controller.crew import Crew
from moorage._controller.drain import Refusal, drain
from moorage._controller.launches import Launches
from moorage._hosts.setup import NodeSetup, NotReachableYetError
from moorage._model import tags
from moorage._model.changes import EVERYTHING, START_ONLY, Work, ordered_work
from moorage._model.errors import MoorageError, NoCapacityError, explain
from moorage._model.nodes import Host
from moorage._model.snapshot import Phase, Restart, Snapshot, Step, Verb, Worker

_RETRY_CONTACT_S = 1
_RETRY_DRAIN_S = 5
_RETRY_SYNC_S = 30


@dataclass
class _Job:
    future: Future[Any]
    finish: Callable[[Any, Exception | None], None]
    setup: NodeSetup | None


class Steps:
    """Jobs run in pools, and only the loop's thread applies their outcomes."""

    def __init__(self, crew: Crew, launches: Launches) -> None:
        self._crew = crew
        self._launches = launches
        self._jobs: dict[str, _Job] = {}

    def take(self, step: Step, worker: Worker) -> None:
        if step.verb is not Verb.SET_UP:
            self._crew.events.emit(step.verb.value, step.reason, node=step.node)
        silent = [h for h, here in zip(worker.node.hosts, worker.raylets, strict=True) if not here]
        match step.verb:
            case Verb.SET_UP if any(worker.raylets):
                self._adopt(worker, silent)
            case Verb.SET_UP:
                self._run(step.verb, worker, EVERYTHING)
            case Verb.SYNC:
                self._run(step.verb, worker, Work())
            case Verb.REPAIR:
                self._crew.activity.repaired.add(step.node)
                self._run(step.verb, worker, START_ONLY, silent)
            case Verb.RESTART if worker.restart is Restart.AS_IT_IS:
                self._run(step.verb, worker, START_ONLY)
            case Verb.RESTART:
                digest = self._crew.assignment.mounts_digest
                self._run(step.verb, worker, ordered_work(worker.node, worker.drift, digest))
            case Verb.RENEW | Verb.RETIRE:
                self._drain(step, worker)
            case Verb.TERMINATE | Verb.GIVE_UP:
                self._terminate(step, worker)

    def collect(self) -> None:
        activity = self._crew.activity
        for name, job in list(self._jobs.items()):
            if job.setup and job.setup.reached:
                activity.reached.add(name)
            if job.future.done():
                del self._jobs[name], activity.running[name]
                activity.reached.discard(name)
                error = job.future.exception()
                if error is None or isinstance(error, Exception):
                    job.finish(None if error else job.future.result(), error)

    def abandon_lost(self, snapshot: Snapshot) -> None:
        """Stop working on nodes that are gone. That is no fault of their commands."""
        alive = {w.node.name for w in snapshot.workers if w.phase is not Phase.LOST}
        for name in self._jobs.keys() - alive:
            self._abandon(name)

    def abandon_all(self) -> None:
        for name in list(self._jobs):
            self._abandon(name)

    def _abandon(self, name: str) -> None:
        job = self._jobs.pop(name)
        job.future.cancel()
        if job.setup:
            job.setup.cancel.set()
        del self._crew.activity.running[name]
        self._crew.activity.reached.discard(name)

    def _submit(
        self,
        verb: Verb,
        name: str,
        pool: Executor,
        job: Callable[[], Any],
        finish: Callable[[Any, Exception | None], None],
        setup: NodeSetup | None = None,
    ) -> None:
        self._crew.activity.running[name] = verb
        self._jobs[name] = _Job(pool.submit(job), finish, setup)

    def _rest(self, name: str, seconds: float) -> None:
        self._crew.activity.resting[name] = self._crew.clock() + seconds

    def _retag(self, name: str, new_tags: dict[str, str]) -> None:
        self._crew.journal.tags.setdefault(name, {}).update(new_tags)

    def _adopt(self, worker: Worker, silent: Sequence[Host]) -> None:
        """Take in a node that joined Ray while an earlier controller was setting it up."""
        new_tags = {tags.STATUS: tags.UP_TO_DATE}
        if not worker.drift.unknown:
            # Commands after `ray start` may not have run, so it is renewed when it falls idle.
            new_tags[tags.START_HASH] = "unfinished"
        self._retag(worker.node.name, new_tags)
        self._crew.events.emit("adopted", "it is already in Ray", node=worker.node.name)
        if silent:
            self._run(Verb.REPAIR, worker, START_ONLY, silent)

    def _run(
        self, verb: Verb, worker: Worker, work: Work, hosts: Sequence[Host] | None = None
    ) -> None:
        crew, assignment, node = self._crew, self._crew.assignment, worker.node
        blueprint = assignment.shop.blueprint
        setup = NodeSetup(assignment.shop, node, hosts)

        def finish(_: None, error: Exception | None) -> None:
            if verb in (Verb.RESTART, Verb.REPAIR):
                crew.journal.restarts.pop(node.name, None)
            if error:
                self._commands_failed(verb, worker, error)
                return
            crew.node_errors.pop(node.name, None)
            if work.start and verb is not Verb.REPAIR:
                crew.activity.never_joined.add(node.name)
            if hosts is None or len(hosts) == len(node.hosts):
                crew.journal.synced[node.name] = assignment.files_digest
                if work.start:
                    fingerprint = blueprint.fingerprint(blueprint.type_of(node), head=False)
                    earned = fingerprint.tags_after(node, work, assignment.mounts_digest)
                    self._retag(node.name, {**earned, tags.STATUS: tags.UP_TO_DATE})
            crew.events.emit("updated", "Ray is started" if work else "synced", node=node.name)

        self._submit(verb, node.name, crew.pools.nodes, partial(setup.run, work), finish, setup)

    def _commands_failed(self, verb: Verb, worker: Worker, error: Exception) -> None:
        crew, name, type_name = self._crew, worker.node.name, worker.node.type_name
        if verb is Verb.SET_UP and isinstance(error, NotReachableYetError):
            crew.node_errors[name] = explain(error)
            self._rest(name, _RETRY_CONTACT_S)
        elif verb is Verb.SYNC:
            crew.failed("sync-failed", name, type_name, error)
            self._rest(name, _RETRY_SYNC_S)
        elif verb is Verb.REPAIR or isinstance(error, NotReachableYetError):
            # Nothing shows that its commands are at fault. If it stays silent, a deadline ends it.
            crew.failed(f"{verb.value}-failed", name, type_name, error)
        else:
            crew.setup_failed(name, type_name, error)
            self._retag(name, {tags.STATUS: tags.UPDATE_FAILED})

    def _drain(self, step: Step, worker: Worker) -> None:
        crew, name = self._crew, step.node
        # A drain cannot be undone, so it goes ahead even if this cannot be saved: after a crash,
        # the node would be found silent and repaired.
        crew.journal.drains[name] = step.verb.value
        crew.store.save()

        def finish(refusal: Refusal | None, error: Exception | None) -> None:
            if error:
                crew.failed("drain-failed", name, worker.node.type_name, error)
                self._rest(name, _RETRY_DRAIN_S)
                return
            crew.journal.drains.pop(name, None)
            if refusal:
                crew.events.emit("kept", f"Ray would not drain it: {refusal.reason}", node=name)
                self._rest(name, _RETRY_DRAIN_S)
                if refusal.drained:
                    self._run(Verb.REPAIR, worker, START_ONLY, refusal.drained)
            elif step.verb is Verb.RENEW:
                self._run(Verb.RENEW, worker, worker.drift.work(start=True))
            else:
                crew.journal.terminations[name] = step.reason

        job = partial(drain, crew.assignment.ray, worker, step.reason)
        self._submit(Verb.RETIRE, name, crew.pools.drains, job, finish)

    def _terminate(self, step: Step, worker: Worker) -> None:
        crew, node = self._crew, worker.node
        crew.journal.terminations[node.name] = step.reason
        if node.error:
            self._launches.note_failure(node.name, node.type_name, node.zone, node.error)
        elif worker.phase is Phase.QUEUED and step.verb is Verb.GIVE_UP:
            sold_out = NoCapacityError(f"{node.name} was {step.reason}")
            self._launches.note_failure(node.name, node.type_name, node.zone, sold_out)
        elif step.verb is Verb.GIVE_UP or (
            worker.phase is Phase.SILENT and node.name in crew.activity.never_joined
        ):
            cause = f"{node.name}: {step.reason}. {crew.node_errors.get(node.name, '')}"
            crew.setup_failed(node.name, node.type_name, MoorageError(cause.strip()))
