"""Creating the head, in such a way that an interrupted `up` cannot leave two."""

from __future__ import annotations

import json
import time
from functools import partial
from pathlib import Path

from moorage._controller.store import write_atomically
from moorage._hooks.blueprint import Blueprint, this_creator
from moorage._launcher.patience import complete, persistently, ticks
from moorage._launcher.session import Session
from moorage._model.errors import (
    MoorageError,
    NoCapacityError,
    ProviderError,
    QuotaError,
    ThrottledError,
    TransientError,
)
from moorage._model.nodes import Launch, Node, NodeState

_FORMAT = 1
# How long a provider may take to list a node that it has accepted.
_UNLISTED_S = 120


def unlisted_head(session: Session) -> Launch | None:
    """Return a launch that an earlier `up` sent and never saw in a listing."""
    try:
        note = json.loads(_note_path(session).read_text())
        if note["format"] == _FORMAT and abs(time.time() - note["time"]) < _UNLISTED_S:
            return Launch(note["name"], session.offline.head_type, note["tags"], note["zone"])
    except (OSError, ValueError, KeyError, TypeError):
        pass
    return None


def forget_launch(session: Session) -> None:
    _note_path(session).unlink(missing_ok=True)


def create_head(session: Session, blueprint: Blueprint, resume: Node | None) -> str:
    """Launch the head in the first zone that has room, and return its name."""
    draft = partial(blueprint.launch, blueprint.head_type, head=True, creator=this_creator())
    launches = [draft(zone=zone) for zone in blueprint.machine(blueprint.head_type).zones or [None]]
    if resume:
        launches = [draft(zone=resume.zone, resume=resume)]
    elif earlier := unlisted_head(session):
        launches.insert(0, earlier)

    for launch in launches:
        try:
            _send(session, launch)
            break
        except (NoCapacityError, QuotaError) as error:
            if launch is launches[-1]:
                raise
            session.warn(f"No head in {launch.zone}: {error.cause}", launch.name)
    return launch.name


def await_running(session: Session, name: str) -> Node:
    """List until a node runs and has an address."""
    node, hooks = None, session.hooks
    machine = session.offline.machine(session.offline.head_type)
    start_s, queued_s = session.config.timeouts.start_s, 0.0
    for spent_s in ticks(hooks.provider.list_interval_s, machine.queue_timeout_s + start_s):
        node = next((n for n in persistently(hooks.list_nodes) if n.name == name), None)
        if node is None or node.state is NodeState.STOPPED:
            if spent_s - queued_s > min(_UNLISTED_S, start_s):
                break
            continue
        forget_launch(session)
        if node.state is NodeState.RUNNING and node.hosts and node.hosts[0].internal_ip:
            return node
        if node.state in (NodeState.LOST, NodeState.TERMINATING):
            persistently(partial(hooks.terminate, node, purge=True))
            raise node.error or MoorageError(f"The head was lost as it started. {node.detail}")
        queued_s = spent_s if node.state is NodeState.QUEUED else queued_s
        if spent_s - queued_s > start_s:
            break
        message = f"{node.state.value} {node.detail}".strip()
        session.events.emit("waiting", message, "debug", name)
    state = f"is still {node.state.value}. {node.detail}" if node else "is in no listing."
    raise MoorageError(
        f"The head {name} {state}".strip(),
        "`moorage up` goes on waiting for it, and `moorage down` removes it.",
    )


def _send(session: Session, launch: Launch) -> None:
    note = {"name": launch.name, "tags": dict(launch.tags), "zone": launch.zone}
    write_atomically(
        _note_path(session), json.dumps({"format": _FORMAT, "time": time.time(), **note})
    )
    message = "resuming the head" if launch.resume else "creating the head"
    session.events.emit(
        "launch", message, node=launch.name, node_type=launch.node_type.name, zone=launch.zone
    )
    hooks, timeout_s = session.hooks, session.config.timeouts.start_s
    try:
        send = partial(hooks.create, launch)
        complete(send, "creating the head", hooks.provider.list_interval_s, timeout_s)
    except ProviderError as error:
        if not isinstance(error, TransientError | ThrottledError):
            forget_launch(session)
        raise


def _note_path(session: Session) -> Path:
    return session.state_dir / "head-launch.json"
