"""`moorage demo`: a cluster's whole life, through the public API."""

from __future__ import annotations

import io
import os
import secrets
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from moorage import Cluster, Event, MoorageError
from moorage_process._demo_story import Story

_HERE = Path(__file__).parent
_FILE = _HERE / "demo.yaml"
_SHRINK_S = 120
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@click.command("demo")
def demo() -> None:
    """Start a Ray cluster on this machine, give it work, watch it shrink, and remove it."""
    story, result = Story(), io.BytesIO()
    story.heading("Starting a cluster from this file")
    click.echo("".join(f"  {line}\n" for line in _FILE.read_text().splitlines()))
    try:
        with _throwaway_cluster(story) as cluster:
            cluster.up()
            with _controller_events(story):
                story.heading("Submitting work that needs 4 CPUs")
                if cluster.submit(_HERE / "_demo_job.py", stdin=b"", stdout=result):
                    raise MoorageError("The demo's job failed.")
                story.heading("The work is done, so the workers will leave")
                if not story.await_no_workers(_SHRINK_S):
                    raise MoorageError(f"The workers did not leave within {_SHRINK_S} s.")
    except KeyboardInterrupt:
        click.get_current_context().exit(130)
    story.heading("The job's result")
    click.echo(f"  {result.getvalue().decode().strip()}")


@contextmanager
def _throwaway_cluster(story: Story) -> Iterator[Cluster]:
    # With a state folder and a token of its own, it touches nothing of the user's.
    state = tempfile.mkdtemp(prefix="moorage-demo-")
    os.environ |= {"MOORAGE_STATE_DIR": state, "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    for number in _STOP_SIGNALS:
        signal.signal(number, _interrupt)
    with Cluster(_FILE, on_event=story) as cluster:
        try:
            yield cluster
        finally:
            _hold_signals()
            story.heading("Removing the cluster")
            try:
                cluster.down()
            except MoorageError as error:
                again = f"Run `MOORAGE_STATE_DIR={state} moorage down {_FILE}`."
                raise MoorageError(error.cause, again) from None
            shutil.rmtree(state, ignore_errors=True)


def _interrupt(*_: object) -> None:
    _hold_signals()
    raise KeyboardInterrupt


def _hold_signals() -> None:
    """Let the removal finish, although make and tox each pass a Ctrl-C on again."""
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: None)


@contextmanager
def _controller_events(story: Story) -> Iterator[None]:
    ended = threading.Event()

    def relay(event: Event) -> None:
        if not ended.is_set():
            story(event)

    def follow() -> None:
        # It ends with an error when the head goes.
        with suppress(MoorageError), Cluster(_FILE) as cluster:
            cluster.monitor(relay, follow=True)

    threading.Thread(target=follow, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
