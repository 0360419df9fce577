"""SSH keys in nodes' own metadata, where Google's guest agent finds them without a restart."""

from __future__ import annotations

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from moorage.plugin import (
    Channel,
    Connection,
    Context,
    Host,
    HostUnreachableError,
    KeyRefusedError,
    Node,
    NodeState,
    NoPermissionError,
    NotFoundError,
    ProviderError,
    Stream,
    Terminal,
    steps,
)
from moorage_gcp_tpu._cluster_file import ssh_user
from moorage_gcp_tpu._fleet import Fleet, Notes
from moorage_gcp_tpu._operations import carry_out

_T = TypeVar("_T")
_AGENT_S = 60
"""How long the guest agent may take to install a key."""


class Access:
    def __init__(self, context: Context, fleet_of: Callable[[Node], Fleet]) -> None:
        self._context = context
        self._fleet_of = fleet_of
        self._user = ssh_user(context.config)
        self._lock = threading.Lock()
        self._node_locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._enrolled: dict[str, float | NoPermissionError] = {}

    def key_lines(self, keys: Iterable[str] | None = None) -> list[str]:
        keys = self._context.ssh.public_keys() if keys is None else keys
        return [f"{self._user}:{key.strip()}" for key in keys]

    def connect(self, node: Node, host: Host) -> Connection:
        context = self._context
        inside = context.on_head or context.config.provider.get("use_internal_ips")
        address = host.internal_ip if inside else host.external_ip or host.internal_ip
        if not address:
            raise HostUnreachableError(f"{node.host_id(host)} has no address yet.")
        if not context.config.auth.get("ssh_user"):
            address = f"{self._user}@{address}"
        connection = context.ssh.connect(node.host_id(host), address)
        return _Enrolling(connection, lambda: self._enrol(node))

    def admit(self, nodes: Sequence[Node], public_key: str) -> list[str]:
        """Workers that do not run yet get the key when the controller first connects."""
        (line,) = self.key_lines([public_key])

        def admit_one(node: Node) -> str | None:
            try:
                self._add(node, line)
            except NotFoundError:
                pass
            except ProviderError as error:
                return f"{node.name} could not be given the controller's SSH key. {error}"
            return None

        workers = [n for n in nodes if not n.is_head and n.state is NodeState.RUNNING]
        with ThreadPoolExecutor(8) as pool:
            warnings = pool.map(admit_one, [n for n in workers if Notes.of(n).lacks(line)])
            return list(filter(None, warnings))

    def _enrol(self, node: Node) -> float:
        """Give a node our own key if it lacks it, and return until when it may still refuse it."""
        line = self.key_lines()[0]
        if not Notes.of(node).lacks(line):
            return 0
        with self._lock:
            lock = self._node_locks[node.name]
        with lock:  # The hosts of a slice share their metadata.
            if node.name not in self._enrolled:
                try:
                    self._add(node, line)
                    self._enrolled[node.name] = time.monotonic() + _AGENT_S
                except NoPermissionError as error:
                    if self._context.on_head:
                        raise  # A controller lives long enough to be granted the right.
                    self._enrolled[node.name] = error
            outcome = self._enrolled[node.name]
        if isinstance(outcome, NoPermissionError):
            raise outcome
        return outcome

    def _add(self, node: Node, line: str) -> None:
        step = self._fleet_of(node).add_keys(node, [line])
        steps.complete(carry_out(step), f"adding an SSH key to {node.name}", 180)


class _Enrolling:
    """A connection that sees to its key when it is first used."""

    def __init__(self, connection: Connection, enrol: Callable[[], float]) -> None:
        self._connection = connection
        self._enrol = enrol
        self._has_worked = False

    def start(self, shell_text: str, terminal: Terminal | None = None) -> Channel:
        return self._use(lambda: self._connection.start(shell_text, terminal))

    def open_stream(self, address: str, port: int) -> Stream:
        return self._use(lambda: self._connection.open_stream(address, port))

    def close(self) -> None:
        self._connection.close()

    def _use(self, action: Callable[[], _T]) -> _T:
        deadline, failure, pause_s = 0.0, None, 0.25
        try:
            deadline = 0 if self._has_worked else self._enrol()
        except ProviderError as error:
            failure = error  # A key of the project's, or one in the agent, may work all the same.
        while True:
            try:
                result = action()
            except HostUnreachableError as error:
                key_refused = isinstance(error, KeyRefusedError)
                if failure and key_refused:
                    cause = f"{error.cause} Your key could not be added to it. {failure.cause}"
                    raise HostUnreachableError(cause, failure.fix or error.fix) from None
                if not key_refused or time.monotonic() > deadline:
                    raise
                time.sleep(pause_s)
                pause_s = min(2 * pause_s, 5)
            else:
                self._has_worked = True
                return result
