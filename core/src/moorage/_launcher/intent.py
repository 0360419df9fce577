"""What `up` will do, decided before anything is changed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from moorage._hooks.blueprint import Blueprint, this_creator
from moorage._launcher.results import Change
from moorage._model import tags
from moorage._model.changes import EVERYTHING, START_ONLY, Work, ordered_work
from moorage._model.nodes import Node, NodeState
from moorage._model.snapshot import Restart

RestartMode = Literal["never", "allowed", "only"]


@dataclass
class Intent:
    head: Node | None = None
    """The head to reuse, resume or replace."""
    create: bool = False
    work: Work = field(default_factory=Work)
    take_over: bool = False
    restarts: dict[str, str] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What will not be done, and why."""

    def will(self, action: str, subject: str, reason: str = "") -> None:
        self.changes.append(Change(action, subject, reason))


def decide(
    blueprint: Blueprint,
    nodes: Sequence[Node],
    head: Node | None,
    *,
    ray_is_up: bool,
    mode: RestartMode,
    files_digest: str,
) -> Intent:
    intent = Intent(head)
    workers = [
        node
        for node in nodes
        if not node.is_head and node.state in (NodeState.RUNNING, NodeState.STARTING)
    ]
    known = [node for node in workers if node.type_name in blueprint.config.node_types]
    drifts = {node.name: blueprint.drift(node) for node in known}
    outdated = {name: str(drift) for name, drift in drifts.items() if drift}

    if head and ray_is_up:
        _for_live_head(intent, blueprint, head, mode, files_digest, workers_wait=bool(outdated))
    else:
        _for_idle_head(intent, blueprint, head)

    ended = (tags.UP_TO_DATE, tags.UPDATE_FAILED)
    set_up = [node.name for node in workers if node.tags.get(tags.STATUS) in ended]
    if mode == "only":
        intent.restarts = dict.fromkeys(set_up, Restart.AS_IT_IS.value)
    elif mode == "allowed":
        chosen = set_up if intent.work.start else [name for name in set_up if name in outdated]
        intent.restarts = dict.fromkeys(chosen, Restart.UP_TO_DATE.value)
    elif intent.work.start:
        intent.restarts = dict.fromkeys(set_up, Restart.IF_SILENT.value)

    replaced = [
        n for n in intent.restarts if mode == "allowed" and n in drifts and drifts[n].machine
    ]
    if replaced:
        intent.will("replace", count_of(len(replaced), "worker"), "machine changed")
    if restarted := len(intent.restarts) - len(replaced):
        intent.will("restart", count_of(restarted, "worker"), "whatever runs there will end")
    if mode != "allowed":
        for reason, count in Counter(outdated.values()).items():
            intent.will("renew", f"{count_of(count, 'worker')}, each when it is idle", reason)
    intent.changes += _minimums(blueprint, nodes)
    return intent


def other_creators(nodes: Sequence[Node]) -> list[str]:
    """Many clusters are called `default`, so say when this one is somebody else's."""
    heads = [node for node in nodes if node.is_head] or nodes
    tagged = (node.tags.get(tags.CREATOR, "Ray's launcher") for node in heads if node.type_name)
    return [f"This cluster was created by {name}." for name in set(tagged) - {this_creator()}]


def count_of(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _for_idle_head(intent: Intent, blueprint: Blueprint, head: Node | None) -> None:
    """Without a running Ray there is no work to protect."""
    intent.work = EVERYTHING
    machine_changed = head is not None and blueprint.drift(head).machine
    if head is None or (machine_changed and head.state is NodeState.STOPPED):
        intent.head, intent.create = None, True
        intent.will("create", f"a head of type {blueprint.head_type.name}")
    elif machine_changed:
        intent.create = True
        intent.will("replace", f"the head {head.name}", "its machine changed")
    elif head.state is NodeState.STOPPED:
        intent.create = True
        intent.will("resume", f"the head {head.name}", "it is stopped")
    elif head.tags.get(tags.STATUS) != tags.UP_TO_DATE:
        intent.will("set up", f"the head {head.name}", "its last setup did not finish")
    else:
        drift = blueprint.drift(head)
        intent.work = EVERYTHING if drift.unknown else drift.work(start=True)
        intent.will("start", f"Ray on the head {head.name}", "it is not running")


def _for_live_head(
    intent: Intent,
    blueprint: Blueprint,
    head: Node,
    mode: RestartMode,
    files_digest: str,
    *,
    workers_wait: bool,
) -> None:
    drift, subject = blueprint.drift(head), f"the head {head.name}"
    if mode == "only":
        intent.work = START_ONLY
        intent.will("restart", subject, "all running jobs will end")
    elif mode == "allowed" and drift.machine:
        intent.create, intent.work = True, EVERYTHING
        intent.will("replace", subject, "its machine changed; all running jobs will end")
    elif mode == "allowed" and (drift or not workers_wait):
        intent.work = ordered_work(head, drift, files_digest)
        because = f"its {drift}; " if drift else ""
        intent.will("restart", subject, f"{because}all running jobs will end")
    elif drift.needs_restart:
        intent.notes.append(
            f"The head's {drift}. That waits for `up --restart`, which ends all running jobs."
        )
    elif drift.setup:
        intent.work = Work(set_up=True)
        intent.will("set up", f"{subject} again, while Ray runs", str(drift))
    elif drift.unknown:
        intent.notes.append(
            "The head was not set up by this Moorage, so edits to its commands go unnoticed. "
            "`up --restart` runs them."
        )
    if tags.CREATOR not in head.tags and not intent.create:
        intent.take_over = True
        intent.will("take over", "the cluster from Ray's autoscaler")


def _minimums(blueprint: Blueprint, nodes: Sequence[Node]) -> Iterator[Change]:
    present = (NodeState.RUNNING, NodeState.STARTING, NodeState.QUEUED)
    counts = Counter(n.type_name for n in nodes if not n.is_head and n.state in present)
    for name, node_type in blueprint.config.node_types.items():
        if (missing := node_type.min_workers - counts[name]) > 0:
            yield Change("create", f"{count_of(missing, 'worker')} of type {name}", "min_workers")
