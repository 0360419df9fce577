"""`down`: stop the launches first, then list and delete until nothing is left."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial

from moorage._controller import board
from moorage._hosts.vacate import stop_rays_autoscaler
from moorage._launcher.controller_host import ControllerHost
from moorage._launcher.handover import is_live
from moorage._launcher.head import Head
from moorage._launcher.head_launch import forget_launch, unlisted_head
from moorage._launcher.intent import count_of, other_creators
from moorage._launcher.patience import persistently, ticks
from moorage._launcher.removal import remove_nodes
from moorage._launcher.results import Change, Confirm, ask
from moorage._launcher.session import Session
from moorage._model import tags
from moorage._model.errors import MoorageError
from moorage._model.nodes import Leftover, Node, NodeState

_EXTERNAL_STOP_S = 60


def down(
    session: Session,
    *,
    workers_only: bool,
    keep_min_workers: bool,
    purge: bool,
    confirm: Confirm | None,
) -> list[Leftover]:
    """Return what was kept on purpose. What could not be removed is an error."""
    hooks = session.hooks
    nodes = persistently(hooks.list_nodes)
    spared = _minimum(session, nodes) if keep_min_workers else set()
    chosen = [
        node
        for node in nodes
        if node.name not in spared
        and not (workers_only and node.is_head)
        and (purge or node.state is not NodeState.STOPPED)
    ]
    for note in other_creators(nodes):
        session.warn(note)
    ask(confirm, _changes(chosen, spared))

    if workers_only:
        leftovers = remove_nodes(session, chosen, purge=purge)
    else:
        expected = stop_controller(session, nodes)
        if (launch := unlisted_head(session)) and all(n.name != launch.name for n in nodes):
            expected = None if expected is None else expected | {launch.name}
        leftovers = remove_nodes(session, chosen, purge=purge, all_but=spared, expected=expected)
        forget_launch(session)
        if not spared:
            shared = persistently(partial(hooks.clean_up, purge=purge))
            if any(not leftover.kept for leftover in leftovers):
                # Cleaning up may have taken a node that could not be removed by itself.
                listed = {node.name for node in persistently(hooks.list_nodes)}
                leftovers = [leftover for leftover in leftovers if leftover.name in listed]
            leftovers += shared

    failed = {leftover.name: leftover for leftover in leftovers if not leftover.kept}
    if failed:
        lines = (f"  {name}: {leftover.reason}" for name, leftover in failed.items())
        raise MoorageError(
            "\n".join(["These could not be removed, and may still cost money:", *lines]),
            "Run `moorage down` again once the cause is fixed.",
        )
    return leftovers


def _changes(chosen: Sequence[Node], spared: Collection[str]) -> list[Change]:
    changes = [Change("delete", f"the head {node.name}") for node in chosen if node.is_head]
    for name, count in Counter(node.type_name for node in chosen if not node.is_head).items():
        changes.append(Change("delete", f"{count_of(count, 'worker')} of type {name or 'unknown'}"))
    if changes and spared:
        changes.append(Change("keep", count_of(len(spared), "worker"), "min_workers"))
    return changes


def _minimum(session: Session, nodes: Sequence[Node]) -> set[str]:
    running = [node for node in nodes if not node.is_head and node.state is NodeState.RUNNING]
    running.sort(key=lambda node: node.tags.get(tags.STATUS) != tags.UP_TO_DATE)
    return {
        node.name
        for name, node_type in session.config.node_types.items()
        for node in [node for node in running if node.type_name == name][: node_type.min_workers]
    }


def stop_controller(session: Session, nodes: Sequence[Node]) -> set[str] | None:
    """Return the launches that may still appear, or None if they are unknown. A controller that
    cannot be stopped is no reason to keep paying: it launches nothing once its head is gone."""
    launching: set[str] = set()
    known = True
    for node in nodes:
        if not (node.is_head and node.state is NodeState.RUNNING):
            continue
        # A head that never finished its first setup has no controller, and may hang a connection.
        if node.tags.get(tags.STATUS) == tags.UNINITIALIZED:
            continue
        try:
            head = Head(session.offline, node, session.events)
            session.events.emit("controller", "stopping the controller", node=node.name)
            if tags.CREATOR not in node.tags:
                stop_rays_autoscaler(head.target)
                continue
            launching |= ControllerHost(session, head).stop()
            if session.config.external_controller:
                launching |= _stop_external(head)
        except MoorageError as error:
            session.warn(f"The controller could not be stopped first: {error.cause}", node.name)
            known = False
    present = {node.name for node in nodes if node.state is not NodeState.STOPPED}
    return launching - present if known else None


def _stop_external(head: Head) -> set[str]:
    report = None
    with head.ray() as ray:
        board.post_notice(ray, board.Notice(close=True))
        for _ in ticks(0.1, _EXTERNAL_STOP_S):
            report = board.read_report(ray)
            if not is_live(report, head):
                break
    return set(report["launching"]) if report else set()
