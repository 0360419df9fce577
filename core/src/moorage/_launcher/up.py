"""`up`: bring the head to where the file wants it, then hand over to the controller."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

from moorage._hooks.blueprint import Blueprint
from moorage._launcher import head_setup
from moorage._launcher.controller_host import ControllerHost, ControllerState
from moorage._launcher.following import follow_workers
from moorage._launcher.handover import Handover
from moorage._launcher.head import Head
from moorage._launcher.head_launch import await_running, create_head, forget_launch
from moorage._launcher.intent import Intent, RestartMode, count_of, decide, other_creators
from moorage._launcher.patience import persistently
from moorage._launcher.preload import preload
from moorage._launcher.results import Change, Confirm, ask
from moorage._launcher.session import Session
from moorage._launcher.token import local_token
from moorage._model import tags
from moorage._model.nodes import Node, NodeState
from moorage._shipping.release import refuse_downgrade
from moorage._sync.filters import Filters
from moorage._sync.tree import scan
from moorage._sync.upload import pending


class Up:
    def __init__(self, session: Session) -> None:
        preload("moorage._ray.client")  # gRPC is slow to load, and is needed only at the end.
        self._session = session
        self._hooks = session.hooks
        self._config = config = session.config
        self._blueprint = persistently(Blueprint(session.hooks, offline=False).complete)
        self._files = scan(config.file_mounts, Filters.of(config), contents=True)
        self._digest = self._files.digest if self._files else ""
        self._head: Head | None = None
        self._host: ControllerHost | None = None
        self._controller: ControllerState | None = None
        self._needs_sync = False

    def run(self, mode: RestartMode, confirm: Confirm | None, wait_s: float | None) -> list[Change]:
        session = self._session
        with ExitStack() as stack:
            lock = stack.enter_context(ExitStack())
            lock.enter_context(session.only_up())
            nodes = persistently(self._hooks.list_nodes)
            intent = self._decide(nodes, mode)
            for note in (*other_creators(nodes), *intent.notes):
                session.warn(note)
            ask(confirm, intent.changes)

            token = self._token(intent)
            prepared = persistently(partial(self._hooks.prepare_cluster, token))
            head = self._bring_up_head(intent, nodes, token)
            ray = stack.enter_context(head.ray())
            handover = Handover(session, self._host_on(head), ray, self._files)
            if self._config.external_controller:
                controlled = handover.to_external(intent.restarts)
            else:
                handover.to_head(self._controller, nodes, prepared, intent.restarts)
                controlled = True
            lock.close()
            if controlled or wait_s is not None:
                follow_workers(session, head, ray, wait_s)
        return intent.changes

    def _decide(self, nodes: Sequence[Node], mode: RestartMode) -> Intent:
        choice = self._hooks.select_head(nodes, "repair")
        for warning in choice.warnings:
            self._session.warn(warning)
        node, ray_is_up = choice.head, False
        if node and node.state is NodeState.UNREACHABLE:
            raise self._session.no_head(nodes)
        if node and node.state is NodeState.RUNNING and _may_run_jobs(node):
            self._head = head = Head(self._blueprint, node, self._session.events)
            ray_is_up = head.is_listening(head.recorded_link() or head.guess_link())
            node = head_setup.check(self._session, head) if ray_is_up else node
        intent = decide(
            self._blueprint, nodes, node, ray_is_up=ray_is_up, mode=mode, files_digest=self._digest
        )
        if self._head and not intent.work.start:
            self._add_quiet_changes(intent, self._head)
        return intent

    def _add_quiet_changes(self, intent: Intent, head: Head) -> None:
        """Add what disturbs nothing: files, and the controller's code and settings."""
        if unsent := pending(head.target.shell, self._files):
            self._needs_sync = True
            intent.will("sync", count_of(unsent.files, "file"))
        if self._config.external_controller:
            return
        host = self._host_on(head)
        self._controller = state = host.state()
        if state.installation:
            refuse_downgrade(host.release, state.installation.versions)
        if not state.alive:
            intent.will("start", "the controller")
        elif not state.installation or state.installation.digest != host.wanted_digest:
            intent.will("upgrade", "the controller", "Ray is not touched")
        if state.bundle and state.bundle.document != self._config.document:
            intent.will("apply", "the edited file", "new limits and node types hold at once")
        held = state.bundle.secrets if state.bundle else {}
        if names := [n for n, value in self._config.secrets.items() if held.get(n, value) != value]:
            because = "for new nodes and commands; a running Ray gets it with --restart"
            intent.will("renew", f"the secret {', '.join(names)}", because)

    def _bring_up_head(self, intent: Intent, nodes: Sequence[Node], token: str | None) -> Head:
        session, node = self._session, intent.head
        remains = [n for n in nodes if n.is_head and n.state is NodeState.LOST]
        if intent.create and node and node.state is not NodeState.STOPPED:
            from moorage._launcher.down import stop_controller

            stop_controller(session, [node])
            remains.append(node)
            node = None
        if remains:
            from moorage._launcher.removal import remove_nodes

            remove_nodes(session, remains, purge=True)
        if intent.create or node is None:
            node = await_running(session, create_head(session, self._blueprint, node))
            self._head = None
        elif self._head is None:
            node = await_running(session, node.name)
        forget_launch(session)
        session.events.emit("head-acquired", "the head runs", "debug", node.name)

        head = self._head or Head(self._blueprint, node, session.events)
        if intent.take_over:
            if not self._config.external_controller:
                # First, so that a head which cannot host the controller keeps Ray's autoscaler.
                self._host_on(head).install()
            head_setup.take_over(session, head)
        if intent.work or self._needs_sync:
            head_setup.set_up(session, head, intent.work, self._files, token)
        return head

    def _host_on(self, head: Head) -> ControllerHost:
        """Keep one for each head, since it reads all of the installed code."""
        if self._host is None or self._host.head is not head:
            self._host = ControllerHost(self._session, head)
        return self._host

    def _token(self, intent: Intent) -> str | None:
        """A running cluster keeps its token, since its workers and its users have it."""
        if self._head and not intent.work.start:
            return self._head.link().token
        if not self._config.token_auth:
            return None
        link = self._head and (self._head.recorded_link() or self._head.guess_link())
        return (link and link.token) or local_token()


def _may_run_jobs(head: Node) -> bool:
    """A head of ours is never used before its setup has finished, but one of Ray's may be."""
    return head.tags.get(tags.STATUS) == tags.UP_TO_DATE or tags.CREATOR not in head.tags
