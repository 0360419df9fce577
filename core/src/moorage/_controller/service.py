"""Runs a controller in real time, with real threads."""

from __future__ import annotations

import fcntl
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

from moorage._controller import bundle
from moorage._controller.board import ControllerTakenError, Lease
from moorage._controller.cloud import CALLS_AT_ONCE
from moorage._controller.controller import Controller
from moorage._controller.crew import Assignment, Pools
from moorage._controller.store import JournalStore
from moorage._events.bus import Events
from moorage._hooks.blueprint import this_creator
from moorage._model.errors import explain
from moorage._model.nodes import Node

NODES_AT_ONCE = 48
HOSTS_AT_ONCE = 64
_UPDATE_S = 0.5
_LOADING_S = 0.05
_CLOSING_S = 30


class Source(Protocol):
    """Where a controller's assignments come from."""

    def poll(self, listing: Sequence[Node], ray_answers: bool) -> Assignment:
        """Return the newest assignment, which is mostly the same object as before. May block."""

    def head_time(self) -> float: ...


class _Pool(ThreadPoolExecutor):
    """Wakes the loop when a job ends, so that the next step follows at once."""

    def __init__(self, size: int, name: str, wake: threading.Event) -> None:
        super().__init__(size, f"moorage-{name}")
        self._wake = wake

    def submit(self, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future = super().submit(job, *args, **kwargs)
        future.add_done_callback(lambda _: self._wake.set())
        return future


def serve(source: Source, folder: Path, events: Events, stop: threading.Event) -> None:
    """Control the cluster until `stop` is set or `down` asks. Raises `ControllerTakenError`."""
    wake = threading.Event()
    sizes = {"listing": 1, "cloud": CALLS_AT_ONCE, "nodes": NODES_AT_ONCE, "drains": 4}
    pools = {name: _Pool(size, name, wake) for name, size in sizes.items()}
    with _sole_user(folder) as (holder_id, holder), ThreadPoolExecutor(1) as loader:
        assignment = source.poll((), True)
        controller = Controller(
            assignment,
            store=JournalStore(folder / bundle.JOURNAL, events),
            lease=Lease(holder_id, holder, source.head_time),
            pools=Pools(**pools),
            events=events,
            clock=time.time,
        )
        threading.Thread(target=_relay, args=(stop, wake), daemon=True).start()
        loading: Future[Assignment] | None = None
        closing_by: float | None = None
        try:
            while True:
                began = time.monotonic()
                wake.clear()
                loading = loading or loader.submit(
                    source.poll, controller.listing, controller.ray_answers
                )
                wait([loading], _LOADING_S)
                if loading.done():
                    _take(controller, loading, events)
                    loading = None
                if stop.is_set():
                    controller.close()
                controller.update()
                if controller.closing:
                    closing_by = closing_by or time.monotonic() + _CLOSING_S
                    if controller.settled or time.monotonic() > closing_by:
                        break
                # However busy the cluster is, leave the machine half of its time.
                time.sleep(time.monotonic() - began)
                wake.wait(_UPDATE_S - (time.monotonic() - began))
        finally:
            controller.close()
            controller.leave()
            for pool in pools.values():
                pool.shutdown(wait=False, cancel_futures=True)
        events.emit("controller-stopped", "The controller has stopped.")


def _relay(stop: threading.Event, wake: threading.Event) -> None:
    stop.wait()
    wake.set()


def _take(controller: Controller, loading: Future[Assignment], events: Events) -> None:
    if error := loading.exception():
        problem = f"The controller keeps its last good settings. {explain(error)}"
        if problem != controller.file_problem:
            events.emit("file-refused", problem, "error")
        controller.file_problem = problem
    else:
        controller.file_problem = None
        controller.assign(loading.result())


@contextmanager
def _sole_user(folder: Path) -> Iterator[tuple[str, str]]:
    """Lock a state folder. Yield its lasting id, and how to name this process to people."""
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    with (folder / "controller.lock").open("a+") as lock:
        lock.seek(0)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            holder = lock.read().partition(" ")[2] or "another process on this machine"
            raise ControllerTakenError(
                f"This cluster already has a controller: {holder}.", "Stop that one first."
            ) from None
        folder_id = lock.read().partition(" ")[0] or secrets.token_hex(8)
        holder = f"{this_creator().replace('-at-', '@', 1)}, process {os.getpid()}"
        with suppress(OSError):
            lock.truncate(0)
            os.pwrite(lock.fileno(), f"{folder_id} {holder}".encode(), 0)
        # The host's name goes in, since machines may share a home folder but not its locks.
        yield f"{folder_id}@{socket.gethostname()}", holder
