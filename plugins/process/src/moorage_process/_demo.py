"""`moorage demo`: a cluster's whole life, through the public API."""

from __future__ import annotations

import io
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from moorage import Cluster, Event, MoorageError

_HERE = Path(__file__).parent
_SHRINK_S = 120
_SHOWN = ("launch", "phase", "retire", "terminated")


@click.command("demo")
def demo() -> None:
    """Start a Ray cluster on this machine, give it work, watch it shrink, and remove it."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    file = _HERE / "demo.yaml"
    _heading("Starting a cluster from this file")
    click.echo("".join(f"  {line}\n" for line in file.read_text().splitlines()))
    # A name of its own, so that it can touch no cluster of the user's.
    name = f"demo-{os.getpid()}"
    with Cluster(file, overrides={"cluster_name": name}, on_event=_show) as cluster:
        try:
            cluster.up()
            with _controller_events(file, name):
                _heading("Submitting work that needs 4 CPUs")
                result = io.BytesIO()
                if cluster.submit(_HERE / "_demo_job.py", stdin=b"", stdout=result):
                    raise MoorageError("The demo's job failed.")
                _heading("The work is done, so the workers will leave")
                _await_no_workers(cluster)
        finally:
            _heading("Removing the cluster")
            cluster.down()
    _heading("The job's result")
    click.echo(f"  {result.getvalue().decode().strip()}")


def _await_no_workers(cluster: Cluster) -> None:
    deadline = time.monotonic() + _SHRINK_S
    while len(cluster.status().nodes) > 1:
        if time.monotonic() > deadline:
            raise MoorageError(f"The workers did not leave within {_SHRINK_S} s.")
        time.sleep(1)
    time.sleep(1)  # For the controller's last events to arrive.


@contextmanager
def _controller_events(file: Path, name: str) -> Iterator[None]:
    watching = threading.Event()

    def relay(event: Event) -> None:
        if watching.is_set():
            _show(event)

    def follow() -> None:
        # It ends with an error when the head goes.
        with suppress(MoorageError), Cluster(file, overrides={"cluster_name": name}) as cluster:
            cluster.monitor(relay, follow=True)

    watching.set()
    threading.Thread(target=follow, daemon=True).start()
    try:
        yield
    finally:
        watching.clear()


def _show(event: Event) -> None:
    if event.kind in _SHOWN or event.level in ("warning", "error"):
        stamp = time.strftime("%H:%M:%S", time.localtime(event.time))
        click.echo(f"  {stamp} {event.node or 'cluster'}: {event.message}")


def _heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)
