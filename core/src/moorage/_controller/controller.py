"""One update: gather what has finished, look once, plan, act, and report."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress

from moorage._controller import board
from moorage._controller.backoff import Backoffs
from moorage._controller.cloud import CloudCalls, Lister, Throttle
from moorage._controller.crew import Assignment, Crew, Pools
from moorage._controller.jobs import Jobs
from moorage._controller.launches import Launches
from moorage._controller.promises import Promises
from moorage._controller.reporter import Reporter
from moorage._controller.steps import Steps
from moorage._controller.store import JournalStore
from moorage._events.bus import Events
from moorage._hosts.host_log import prune_logs
from moorage._model.changes import digest
from moorage._model.errors import RayUnreachableError
from moorage._model.nodes import Node
from moorage._model.ray_state import RayState
from moorage._model.snapshot import Phase, Restart, Snapshot, Worker
from moorage._planner.plan import plan as make_plan
from moorage._snapshot.build import SnapshotBuilder

# While nothing is on its way in or out, the provider is listed less often.
_CALM_FACTOR = 4
_SHORTEST_CALM_S = 5
_CALM = (Phase.READY, Phase.STOPPED, Phase.UNREACHABLE, Phase.QUEUED, Phase.SETTING_UP)
_LOGS_KEPT = 200


class Controller:
    """Owns no thread and reads no clock of its own, so that it can be driven step by step."""

    def __init__(
        self,
        assignment: Assignment,
        *,
        store: JournalStore,
        lease: board.Lease,
        pools: Pools,
        events: Events,
        clock: Callable[[], float],
    ) -> None:
        throttle = Throttle()
        calls = CloudCalls(pools.cloud, throttle)
        self._crew = Crew(assignment, store, Backoffs(store.journal), calls, pools, events, clock)
        self._lease = lease
        self._lister = Lister(pools.listing, throttle)
        self._builder = SnapshotBuilder(store.journal, self._crew.activity)
        self._launches = Launches(self._crew)
        self._jobs = Jobs(self._crew.activity)
        self._steps = Steps(self._crew, self._jobs)
        self._reporter = Reporter(self._crew, lease)
        self._promises = Promises(self._crew)
        self._calm = False
        self._changed = clock()
        self._assigned: Assignment | None = None
        self._workers: dict[str, Worker] = {}
        self._session = ""
        self.ray_answers = True
        self.file_problem: str | None = None
        """Why a newer version of the file is not in use."""
        events.sinks.append(self._crew.note_step)
        self.assign(assignment)

    @property
    def listing(self) -> Sequence[Node]:
        return self._lister.nodes

    @property
    def closing(self) -> bool:
        """Whether it has been told to stop. It then starts nothing new."""
        return self._launches.closing

    @property
    def settled(self) -> bool:
        return not self._crew.calls.in_flight

    def assign(self, assignment: Assignment) -> None:
        crew, blueprint = self._crew, assignment.shop.blueprint
        if assignment is self._assigned:
            return
        crew.assignment = self._assigned = assignment
        crew.events.observers = blueprint.hooks.notify
        crew.events.mask.learn([assignment.shop.link.token, *blueprint.secrets])
        version = digest(dict(blueprint.config.document))
        if version != crew.journal.last_file:
            crew.journal.last_file = version
            crew.backoffs.clear()

    def update(self) -> None:
        """Raises `ControllerTakenError` while another controller has the cluster."""
        crew, hooks = self._crew, self._crew.assignment.shop.blueprint.hooks
        now, interval_s = crew.clock(), hooks.provider.list_interval_s
        self._reporter.begin(now)
        crew.calls.collect(now, interval_s)
        self._jobs.collect()
        self._lister.refresh(hooks.list_nodes, now, self._list_every_s(now, interval_s))
        self._lister.collect(now)
        try:
            state = crew.assignment.ray.state()
            self._lease.hold(crew.assignment.ray, state.session)
            if not self._session:
                message = f"The controller has started: {self._lease.holder}."
                crew.events.emit("controller-started", message)
            crew.ray_outages += state.session != self._session
            self.ray_answers, self._session = True, state.session
            self._obey_notice()
            problem = self._lister.problem(now, 60 + 2 * _CALM_FACTOR * interval_s)
            if problem or self.closing:
                self._builder.stopwatch.pause()
                self._calm = False
            else:
                self._act(state, now)
            self._reporter.note(problem or crew.store.problem)
            self._reporter.post(state.session, self.file_problem)
        except RayUnreachableError as error:
            self.ray_answers = False
            crew.ray_outages += 1
            self._builder.stopwatch.pause()
            self._reporter.note(f"Nothing is changed while Ray does not answer: {error.cause}")
        finally:
            crew.store.save()

    def send_calls(self) -> bool:
        """Move the provider's calls on without a new plan, and return whether any is in flight."""
        crew, now = self._crew, self._crew.clock()
        crew.calls.collect(now, crew.assignment.shop.blueprint.hooks.provider.list_interval_s)
        crew.calls.dispatch(now)
        return not self.settled

    def close(self) -> None:
        """Start nothing more. Call `update` until `settled`, then `leave`."""
        self._launches.closing = True
        self._crew.calls.withdraw_unsent()
        self._jobs.abandon()

    def leave(self) -> None:
        self._crew.store.save()
        with suppress(RayUnreachableError):
            if self._lease.release(self._crew.assignment.ray):
                self._reporter.post("", self.file_problem, stopped=True)

    def _list_every_s(self, now: float, interval_s: float) -> float:
        calm_s = max(_CALM_FACTOR * interval_s, _SHORTEST_CALM_S)
        # The longer a change takes, the less it matters to see its end at once.
        return calm_s if self._calm else min(max((now - self._changed) / 10, interval_s), calm_s)

    def _obey_notice(self) -> None:
        crew = self._crew
        notice = board.read_notice(crew.assignment.ray)
        if notice is None or notice.id == crew.journal.last_order:
            return
        if (board.read_report(crew.assignment.ray) or {}).get("notice") == notice.id:
            # A controller with another journal has obeyed it, and once is enough.
            crew.journal.last_order = notice.id
            return
        if notice.close:
            self.close()
        elif notice.bundle > crew.assignment.bundle:
            return
        crew.journal.last_order = notice.id
        crew.journal.restarts.update(notice.restarts)
        crew.activity.obeying -= notice.restarts.keys()
        if crew.assignment.shop.blueprint.config.runners:
            # A sync also asks the runners whether each host is still as they would make it.
            crew.journal.synced |= dict.fromkeys(
                {*crew.journal.synced, *self._workers}, "unchecked"
            )
        crew.backoffs.clear()
        crew.activity.resting.clear()
        crew.node_errors.clear()
        self._reporter.forget_view()
        self._calm = False

    def _act(self, state: RayState, now: float) -> None:
        crew, blueprint = self._crew, self._crew.assignment.shop.blueprint
        listed = self._builder.nodes(self._lister.nodes, state)
        self._launches.hold_vanished(listed)
        for name in crew.journal.confirm(listed):
            crew.events.emit("terminated", "the provider has removed it", node=name)
        unavailable = {
            name: why
            for name, node_type in blueprint.config.node_types.items()
            if (why := crew.backoffs.why_unavailable(name, blueprint.machine(node_type).zones, now))
        }
        digest = crew.assignment.files_digest
        snapshot = self._builder.build(
            blueprint, listed, state, now=now, files_digest=digest, unavailable=unavailable
        )
        # That a node is gone is no fault of its commands.
        self._jobs.abandon(
            all_but={w.node.name for w in snapshot.workers if w.phase is not Phase.LOST}
        )
        self._follow_phases(snapshot, now)
        plan = make_plan(snapshot, blueprint.config)
        crew.activity.needed = plan.needed

        for step in plan.steps:
            self._steps.take(step, self._workers[step.node])
        self._launches.expire(snapshot)
        self._launches.start(plan.launches, snapshot)
        self._promises.keep(listed, snapshot)
        crew.store.save()
        crew.calls.dispatch(now)

        journal = crew.journal
        pending = journal.launches or journal.terminations or journal.tags
        self._changed = now if plan.launches else self._changed
        self._calm = not pending and all(worker.phase in _CALM for worker in snapshot.workers)
        self._reporter.show(snapshot, plan, state)

    def _follow_phases(self, snapshot: Snapshot, now: float) -> None:
        crew, before = self._crew, self._workers
        self._workers = {worker.node.name: worker for worker in snapshot.workers}
        for worker in snapshot.workers:
            node, name = worker.node, worker.node.name
            # An order that was kept until a node could be reached might hit its work days later.
            if worker.phase is Phase.UNREACHABLE or (
                worker.phase is Phase.READY and worker.restart is Restart.IF_SILENT
            ):
                crew.journal.restarts.pop(name, None)
            if worker.phase is Phase.READY and name in crew.activity.never_joined:
                crew.activity.never_joined.discard(name)
                crew.backoffs.node_ready(node.type_name, crew.zone_of(node), now)
            if name not in before or worker.phase is not before[name].phase:
                phase, details = worker.phase.value, {"node_type": node.type_name}
                # The events that begin these two phases have said so already, with the reason.
                told = worker.phase in (Phase.LAUNCHING, Phase.TERMINATING)
                crew.events.emit(
                    "phase", phase, "debug" if told else "info", name, phase=phase, **details
                )
                self._changed = now
        if gone := before.keys() - self._workers.keys():
            for name in gone:
                crew.forget(before[name].node)
            prune_logs(crew.assignment.shop.logs, len(self._workers) + _LOGS_KEPT)
