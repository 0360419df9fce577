"""Lays the journal over the last listing, and Ray's state over both."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from moorage._hooks.blueprint import Blueprint
from moorage._model import tags
from moorage._model.changes import Drift
from moorage._model.config import NodeType
from moorage._model.nodes import Node, NodeState
from moorage._model.ray_state import RayNode, RayState
from moorage._model.sizing import Offer
from moorage._model.snapshot import Phase, Restart, Snapshot, Verb, Worker
from moorage._snapshot import learning
from moorage._snapshot.journal import Journal
from moorage._snapshot.raylets import place
from moorage._snapshot.stopwatch import Stopwatch

_JUST_JOINED_S = 3
# A node that has been well for this long is owed another repair before it is replaced.
_FORGIVEN_S = 600

_PHASE_OF_STATE = {
    NodeState.QUEUED: Phase.QUEUED,
    NodeState.UNREACHABLE: Phase.UNREACHABLE,
    NodeState.LOST: Phase.LOST,
    NodeState.TERMINATING: Phase.TERMINATING,
    NodeState.STOPPED: Phase.STOPPED,
}
_PHASE_OF_VERB = {
    Verb.SET_UP: Phase.SETTING_UP,
    Verb.REPAIR: Phase.RESTARTING,
    Verb.RESTART: Phase.RESTARTING,
    Verb.RENEW: Phase.RESTARTING,
}


@dataclass
class Activity:
    """What the controller is doing to nodes right now, and remembers only while it runs."""

    running: dict[str, Verb] = field(default_factory=dict)
    reached: set[str] = field(default_factory=set)
    """The nodes among those being set up that have accepted a connection."""
    resting: dict[str, float] = field(default_factory=dict)
    """Until when."""
    repaired: set[str] = field(default_factory=set)
    never_joined: set[str] = field(default_factory=set)
    """Set up, and not seen in Ray since. Only joining proves that a type's commands work."""
    interrupted: set[str] = field(default_factory=set)
    """Their connection broke during a command, which is forgiven once."""
    obeying: set[str] = field(default_factory=set)
    """What runs on them carries out the latest order to restart."""
    unfit: set[str] = field(default_factory=set)
    """Not to be resumed, should the provider keep them."""
    needed: Collection[str] = ()

    def forget(self, name: str) -> None:
        self.resting.pop(name, None)
        for names in (self.repaired, self.never_joined, self.interrupted, self.obeying, self.unfit):
            names.discard(name)


class SnapshotBuilder:
    def __init__(self, journal: Journal, activity: Activity) -> None:
        self.stopwatch = Stopwatch()
        self._journal = journal
        self._activity = activity
        self._session = ""
        self._previous: dict[str, Worker] = {}
        self._blueprint: Blueprint | None = None

    def nodes(self, listing: Sequence[Node], ray: RayState) -> dict[str, Node]:
        """Return the listed workers, and any that the listing dropped while Ray has them."""
        nodes = {node.name: node for node in listing if not node.is_head}
        dropped = self._previous.keys() - nodes.keys() - self._journal.terminations.keys()
        alive = {raylet.id for raylet in ray.nodes} if dropped else set()
        for name in dropped:
            worker = self._previous[name]
            if any(raylet.id in alive for raylets in worker.raylets for raylet in raylets):
                detail = "it is in Ray but not in the listing"
                nodes[name] = replace(worker.node, state=NodeState.UNREACHABLE, detail=detail)
        return nodes

    def build(
        self,
        blueprint: Blueprint,
        listed: Mapping[str, Node],
        ray: RayState,
        *,
        now: float,
        files_digest: str,
        unavailable: Mapping[str, str],
    ) -> Snapshot:
        if ray.session != self._session:
            self._session, self.stopwatch = ray.session, Stopwatch()
            self._activity.repaired.clear()
        self.stopwatch.tick(now)
        journal = self._journal
        nodes = dict(listed)
        for name, new_tags in journal.tags.items():
            if name in nodes:
                nodes[name] = replace(nodes[name], tags={**nodes[name].tags, **new_tags})
        for name, launch in journal.launches.items():
            nodes[name] = Node(name, NodeState.STARTING, launch["tags"], zone=launch["zone"])

        node_types = blueprint.config.node_types
        placement = place(ray.nodes, nodes.values())
        workers = {}
        for name, node in nodes.items():
            before = self._previous.get(name)
            if blueprint is self._blueprint and before and before.node.tags == node.tags:
                drift = before.drift
            else:
                drift = blueprint.drift(node) if node.type_name in node_types else Drift()
            worker = self._worker(node, placement.on(node), drift, now, files_digest)
            workers[name] = worker
            newly_ready = worker.phase is Phase.READY and not (
                before and before.phase is Phase.READY
            )
            if newly_ready and not drift and node.type_name in node_types:
                self._learn(blueprint, worker)
        self._previous, self._blueprint = workers, blueprint

        return Snapshot(
            workers=tuple(workers.values()),
            others=placement.others,
            demand=ray.demand,
            offers=tuple(self._offer(blueprint, t, unavailable) for t in node_types.values()),
            queue_timeouts_s={
                name: blueprint.machine(t).queue_timeout_s for name, t in node_types.items()
            },
            on_trial=frozenset(journal.setup_failures),
        )

    def _worker(
        self,
        node: Node,
        raylets: tuple[tuple[RayNode, ...], ...],
        drift: Drift,
        now: float,
        files_digest: str,
    ) -> Worker:
        name, journal, activity = node.name, self._journal, self._activity
        in_ray = bool(raylets) and all(raylets)
        phase = self._phase(node, in_ray)
        # A repair earns a new deadline, even one that begins and ends between two snapshots.
        second_chance = phase is Phase.SILENT and name in activity.repaired
        waited_s = self.stopwatch.read((name, phase, second_chance))
        if phase is Phase.READY and waited_s > _FORGIVEN_S:
            activity.repaired.discard(name)
        before = self._previous.get(name)
        joining = in_ray and before is not None and (before.just_joined or not before.in_ray)
        unwanted = phase is Phase.QUEUED and name not in activity.needed
        return Worker(
            node,
            phase,
            raylets,
            drift,
            waited_s=waited_s,
            unwanted_s=self.stopwatch.read((name, "unwanted")) if unwanted else 0,
            just_joined=joining and self.stopwatch.read((name, "joined")) < _JUST_JOINED_S,
            occupied=name in activity.running or activity.resting.get(name, 0) > now,
            repaired=name in activity.repaired,
            draining_to=Verb(journal.drains[name]) if name in journal.drains else None,
            stale_files=journal.synced.get(name, "") != files_digest,
            restart=Restart(journal.restarts[name]) if name in journal.restarts else None,
        )

    def _phase(self, node: Node, in_ray: bool) -> Phase:
        name = node.name
        verb = self._activity.running.get(name)
        if name in self._journal.launches:
            return Phase.LAUNCHING
        if name in self._journal.terminations:
            return Phase.TERMINATING
        if node.state in _PHASE_OF_STATE:
            return _PHASE_OF_STATE[node.state]
        if name in self._journal.drains:
            return Phase.DRAINING
        if verb in _PHASE_OF_VERB and (verb is not Verb.SET_UP or name in self._activity.reached):
            return _PHASE_OF_VERB[verb]
        if node.tags.get(tags.STATUS) == tags.UPDATE_FAILED:
            return Phase.FAILED
        if node.tags.get(tags.STATUS) != tags.UP_TO_DATE:
            return Phase.BOOTING
        if in_ray:
            return Phase.READY
        return Phase.SILENT if node.state is NodeState.RUNNING and node.hosts else Phase.BOOTING

    def _learn(self, blueprint: Blueprint, worker: Worker) -> None:
        name, learned = worker.node.type_name, self._journal.learned
        version = _version(blueprint, blueprint.config.node_types[name])
        learned[name] = learning.lesson(worker, version, learned.get(name))

    def _offer(
        self, blueprint: Blueprint, node_type: NodeType, unavailable: Mapping[str, str]
    ) -> Offer:
        learned = self._journal.learned.get(node_type.name)
        offer = blueprint.offer(node_type)
        offer = learning.informed(offer, _version(blueprint, node_type), learned)
        return replace(offer, unavailable=unavailable.get(node_type.name))


def _version(blueprint: Blueprint, node_type: NodeType) -> str:
    fingerprint = blueprint.fingerprint(node_type, head=False)
    return fingerprint.launch + fingerprint.start
