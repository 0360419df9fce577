"""Work that takes several requests, done a little at each poll."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from moorage.plugin import (
    FINISHED,
    NotFoundError,
    Operation,
    ProviderError,
    ThrottledError,
    TransientError,
)
from moorage_gcp_tpu._api import Api, Json
from moorage_gcp_tpu._cluster_file import last_part
from moorage_gcp_tpu._errors import BusyError, Failure

_ATTEMPTS = 3


@dataclass
class Sent:
    """One of Google's operations, as last seen."""

    api: Api
    service: str
    state: Json

    @property
    def over(self) -> bool:
        return self.state.get("status") == "DONE" or bool(self.state.get("done"))

    def refresh(self) -> None:
        name = self.state["name"]
        try:
            if self.service == "tpu":
                self.state = self.api.tpu("operations.get", name=name)
            elif "zone" not in self.state:
                where = {"region": last_part(self.state["region"]), "operation": name}
                self.state = self.api.compute("regionOperations.get", **where)
            else:
                zone = last_part(self.state["zone"])
                self.state = self.api.compute("zoneOperations.get", zone=zone, operation=name)
        except NotFoundError:
            self.state = {"done": True}  # Google has forgotten it. Listings show what it did.

    def error(self) -> ProviderError | None:
        if not (error := self.state.get("error")):
            return None
        status = None if self.service == "tpu" else self.state.get("httpErrorStatusCode", 400)
        return self.api.typed(self.service, Failure.read(error, status))


Step = Callable[[int], Sent | None]
"""Given how often its operation has failed, sends a request, or finds that none is needed."""


def start(*steps: Step) -> Operation:
    work = _Work(list(steps))
    return FINISHED if work.done() else work


class _Work:
    def __init__(self, steps: list[Step]) -> None:
        self._steps = steps
        self._sent: Sent | None = None
        self._failures = 0

    def done(self) -> bool:
        if self._sent and not self._sent.over:
            self._sent.refresh()
        with suppress(BusyError):
            while self._steps and self._finish(self._steps[0]):
                del self._steps[0]
        return not self._steps

    def _finish(self, step: Step) -> bool:
        if self._sent is None:
            self._sent = step(self._failures)
            # A failure is left for the next poll, so that a retry is this object's, and counted.
            if self._sent and (not self._sent.over or self._sent.state.get("error")):
                return False
        if self._sent and not self._sent.over:
            return False
        error = self._sent and self._sent.error()
        if isinstance(error, TransientError | ThrottledError):
            # The core asks again after these, and by then the request is sent anew.
            self._failures += 1
            if self._failures >= _ATTEMPTS and not isinstance(error, BusyError):
                raise ProviderError(error.cause, error.fix)
            self._sent = None
        if error:
            raise error
        self._sent = None
        return True


def complete(*steps: Step, doing: str, timeout_s: float = 180) -> None:
    """For the few hooks that must wait, such as those that only `up` and `down` call."""
    work, deadline, pause_s = _Work(list(steps)), time.monotonic() + timeout_s, 0.05
    last = ""
    while time.monotonic() < deadline:
        try:
            if work.done():
                return
        except (TransientError, ThrottledError) as error:
            last = error.cause
        time.sleep(pause_s)
        pause_s = min(2 * pause_s, 3)
    raise ProviderError(f"Google did not finish {doing} within {timeout_s:g} s. {last}".strip())
