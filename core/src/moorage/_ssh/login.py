"""From a route to an authenticated transport, or to the reason why not."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import paramiko

from moorage._model.errors import HostUnreachableError, KeyRefusedError, MoorageError
from moorage._ssh.dialing import ProxyProcess, dial
from moorage._ssh.host_keys import HostKey, HostKeys
from moorage._ssh.keyring import Keyring
from moorage._ssh.routes import Route
from moorage._ssh.transport import Transport
from moorage._ssh.wire import Carrier, Wire

HANDSHAKE_TIMEOUT_S = 15.0
_HANDSHAKES_AT_ONCE = 32
# A proxy command usually logs in to a bastion, whose sshd drops logins beyond ten at once.
_PROXIES_AT_ONCE = 8
_FAILURES = (paramiko.SSHException, EOFError, OSError)


@dataclass(frozen=True)
class Link:
    route: Route
    wire: Wire
    transport: Transport
    proxy: ProxyProcess | None

    def close(self) -> None:
        self.transport.close()
        self.wire.close()

    def proxy_words(self) -> str:
        words = self.proxy.last_words() if self.proxy else ""
        return f" {words}" if words else ""


class Logins:
    def __init__(
        self, keyring: Keyring, host_keys: HostKeys, through: Callable[[Route], Carrier]
    ) -> None:
        self._keyring = keyring
        self._host_keys = host_keys
        self._through = through
        self._handshakes = threading.Semaphore(_HANDSHAKES_AT_ONCE)
        self._proxies = threading.Semaphore(_PROXIES_AT_ONCE)

    def log_in(self, route: Route) -> Link:
        troubles: list[MoorageError] = []
        refused: list[str] = []
        link: Link | None = None
        with ExitStack() as attempt:
            for name, key in self._keyring.offers(route, troubles):
                # sshd hangs up after a few wrong keys, or while a passphrase is being typed.
                for fresh in (False, True) if link else (True,):
                    if fresh:
                        attempt.close()
                        link = attempt.enter_context(self._greeted(route))
                    assert link
                    if accepted := _offer(link, key, fresh=fresh):
                        return link
                    if accepted is not None:
                        break
                refused.append(name)
        raise _no_way_in(route, refused, troubles)

    @contextmanager
    def _greeted(self, route: Route) -> Iterator[Link]:
        """Reach a host and verify its key. The link is closed unless it ends up logged in."""
        known = self._host_keys.recorded(route.identity)
        carrier: Carrier | None = None
        # Dialling comes before the queue, so that dead hosts keep no live one waiting.
        if not route.proxy_command:
            carrier = self._through(route) if route.jump else dial(route)
        with self._handshakes if carrier else self._proxies:
            if carrier:
                proxy, wire = None, Wire(carrier)
            else:
                proxy = ProxyProcess(route.proxy_command or "")
                wire = Wire(proxy.stream, proxy.stop)
            link = Link(route, wire, Transport(wire), proxy)
            try:
                if known:
                    link.transport.prefer_host_key(known.kind)
                self._host_keys.verify(route.identity, _exchange_keys(link))
                yield link
            finally:
                if not link.transport.is_authenticated():
                    link.close()


def _exchange_keys(link: Link) -> HostKey:
    transport = link.transport
    transport.banner_timeout = transport.handshake_timeout = 2 * HANDSHAKE_TIMEOUT_S
    transport.auth_timeout = 2 * HANDSHAKE_TIMEOUT_S
    over = threading.Event()
    transport.start_client(event=over)
    in_time = over.wait(HANDSHAKE_TIMEOUT_S)
    if in_time and transport.is_active():
        key = transport.get_remote_server_key()
        return HostKey(key.get_name(), key.asbytes())

    route, greeting, error = link.route, link.wire.greeting, transport.get_exception()
    fix = "Check the proxy command." if link.proxy else "Check that sshd runs on that port."
    if isinstance(error, paramiko.ssh_exception.IncompatiblePeer):
        cause, fix = f"The SSH server on {route} is not supported: {error}.", "Upgrade its sshd."
    elif b"MaxStartups" in greeting:
        cause, fix = f"The SSH server on {route} has too many logins under way.", "Try again."
    elif greeting and not transport.remote_version:
        said = greeting.splitlines()[0][:60].decode(errors="replace")
        cause = f"What answers at {route} is not an SSH server: it said {said!r}."
        fix = fix if link.proxy else "Set auth.ssh_port to the port of its sshd."
    elif not in_time:
        cause = f"{route} did not complete an SSH greeting within {HANDSHAKE_TIMEOUT_S:g} s."
    else:
        why = "" if link.proxy else f": {link.wire.failure or error}"
        cause = f"The connection to {route} ended before the SSH greeting{why}."
    raise HostUnreachableError(cause + link.proxy_words(), fix)


def _offer(link: Link, key: paramiko.PKey, *, fresh: bool) -> bool | None:
    """Return whether the key was accepted, or None if a used link turned out to be dead."""
    transport, route = link.transport, link.route
    try:
        further = transport.auth_publickey(route.user, key)
    except paramiko.BadAuthenticationType as error:
        raise HostUnreachableError(
            f"{route} does not take SSH keys, only: {', '.join(error.allowed_types)}.",
            "Set PubkeyAuthentication yes in its sshd_config.",
            permanent=True,
        ) from None
    except _FAILURES as error:
        if transport.is_active() and "timeout" not in str(error):
            return False
        if not fresh:
            return None
        if isinstance(error, paramiko.AuthenticationException) and "timeout" not in str(error):
            return False
        raise HostUnreachableError(
            f"The login to {route} broke off: {link.wire.failure or error}.{link.proxy_words()}",
            "See the log of its sshd.",
        ) from None
    if further:
        raise HostUnreachableError(
            f"{route} took the key but also wants: {', '.join(further)}.",
            "Let this account in by key alone. For a bastion, use ssh in auth.ssh_proxy_command.",
            permanent=True,
        )
    return True


def _no_way_in(route: Route, refused: list[str], troubles: list[MoorageError]) -> MoorageError:
    if not refused:
        trouble = next(iter(troubles), None) or MoorageError(
            f"There is no SSH key to log in to {route} with.",
            "Set auth.ssh_private_key, or give a key to the agent with ssh-add.",
        )
        return HostUnreachableError(trouble.cause, trouble.fix, permanent=True)
    cause = f"{route} refused to log {route.user} in with {', '.join(refused)}."
    fix = (
        f"Check that the account {route.user} exists there (auth.ssh_user) and has the key "
        "(auth.ssh_private_key) in its ~/.ssh/authorized_keys."
    )
    if route.user_is_guess:
        cause += " No user is set for it, so your own name was tried."
    return KeyRefusedError(
        " ".join([cause, *(trouble.cause for trouble in troubles)]),
        " ".join([fix, *(trouble.fix for trouble in troubles)]),
    )
