"""Asking many hosts at once, without letting a dead one hold up the rest."""

from __future__ import annotations

import queue
import threading
import time
from collections.abc import Callable, Collection, Iterable
from typing import TypeVar

from moorage.plugin import Command, Context, HostUnreachableError, MoorageError, Shell
from moorage_ssh_hosts import _scripts
from moorage_ssh_hosts._claims import Owner
from moorage_ssh_hosts._memory import Memory
from moorage_ssh_hosts._reach import Reach
from moorage_ssh_hosts._report import Report

T = TypeVar("T")
Answers = dict[str, Report | MoorageError]

# Waits count from the latest answer, so that a large fleet or a passphrase prompt has its time.
# The first is longer than SSH takes to give up on a host, so that the real cause is reported.
PATIENCE_S = 8.0
_SUSPECT_PATIENCE_S = 0.3
_SLOW_FAILURE_S = 1.0
_SUSPICION_LASTS_S = 120
_COMMAND_TIMEOUT_S = 30


class Fleet:
    def __init__(self, context: Context, owner: Owner, memory: Memory) -> None:
        self.connect = Reach(context).connect
        self._owner = owner
        self._memory = memory
        self._started = time.time()
        self._probing: set[str] = set()

    def probe(self, address: str) -> Report:
        command = _scripts.probe(self._owner, address)
        return Report(address, self.check(address, command, f"read the state of {address}"))

    def check(self, address: str, command: Command, doing: str) -> bytes:
        return Shell(self.connect(address)).check(command, doing, timeout_s=_COMMAND_TIMEOUT_S)

    def survey(self, addresses: Collection[str]) -> Answers:
        """Probe every host. One that kept us waiting lately is not waited for again."""
        suspects = {address: why for address in addresses if (why := self._suspicion(address))}
        asked = [a for a in addresses if not (a in suspects and a in self._probing)]
        heard = gather(asked, self._watched_probe, hurried=suspects)
        answers: Answers = {}
        for address in addresses:
            if address in heard:
                answers[address] = heard[address]
            elif address in suspects:
                answers[address] = suspects[address]
            else:
                answers[address] = error = no_answer(address)
                self._suspect(address, error)
        return answers

    def _watched_probe(self, address: str) -> Report:
        """This may outlast its survey, and so tells the next one that a host is back."""
        asked_at = time.monotonic()
        self._probing.add(address)
        try:
            report = self.probe(address)
        except MoorageError as error:
            if time.monotonic() - asked_at > _SLOW_FAILURE_S or self._suspicion(address):
                self._suspect(address, error)
            raise
        finally:
            self._probing.discard(address)
        self._memory.note(address, silence=None)
        return report

    def _suspect(self, address: str, error: MoorageError) -> None:
        self._memory.note(address, silence=[time.time(), error.cause, error.fix])

    def _suspicion(self, address: str) -> MoorageError | None:
        match self._memory.recall(address, "silence"):
            case [float(since), str(cause), str(fix)]:
                # Every command needs the head, so a new process always waits for it.
                lasts_s = 0 if address == self._owner.head else _SUSPICION_LASTS_S
                if since > self._started - lasts_s:
                    return HostUnreachableError(cause, fix)
        return None


def gather(
    addresses: Iterable[str], ask: Callable[[str], T], hurried: Collection[str] = ()
) -> dict[str, T | MoorageError]:
    """Ask all at once, and return the answers and errors that came in time."""
    inbox: queue.SimpleQueue[tuple[str, T | MoorageError]] = queue.SimpleQueue()

    def work(address: str) -> None:
        try:
            inbox.put((address, ask(address)))
        except MoorageError as error:
            inbox.put((address, error))
        except Exception as error:
            inbox.put((address, MoorageError(f"{type(error).__name__}: {error}")))

    waiting = set(addresses)
    for address in waiting:
        threading.Thread(target=work, args=(address,), daemon=True, name="moorage-ask").start()
    answers: dict[str, T | MoorageError] = {}
    last_success: float | None = None
    while waiting:
        if all(address in hurried for address in waiting):
            timeout_s: float | None = _SUSPECT_PATIENCE_S
        elif last_success is None:
            timeout_s = None  # Each question has deadlines of its own.
        else:
            timeout_s = max(0, last_success + PATIENCE_S - time.monotonic())
        try:
            address, answers[address] = inbox.get(timeout=timeout_s)
        except queue.Empty:
            break
        waiting.remove(address)
        if not isinstance(answers[address], MoorageError):
            last_success = time.monotonic()
    return answers


def no_answer(address: str) -> MoorageError:
    return HostUnreachableError(
        f"{address} did not answer within {PATIENCE_S:g} s of the other hosts.",
        "Check that it is on and can be reached.",
    )
