"""Seeing Google's operations through, a little at each poll."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from moorage.plugin import (
    NotFoundError,
    ProviderError,
    ThrottledError,
    TransientError,
    steps,
)
from moorage_gcp_tpu._api import Api, Json
from moorage_gcp_tpu._cluster_file import last_part
from moorage_gcp_tpu._errors import Failure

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


def carry_out(*changes: Step) -> steps.Work[None]:
    for step in changes:
        yield from _see_through(step)


def _see_through(step: Step) -> steps.Work[None]:
    for failures in itertools.count():
        sent = yield from steps.ask(partial(step, failures))
        if sent is None or (sent.over and not sent.error()):
            return
        # Even a failure waits for a poll. Raised from the hook, its retry would not be counted.
        yield None
        while not sent.over:
            yield from steps.ask(sent.refresh)
            if not sent.over:
                yield None
        if (error := sent.error()) is None:
            return
        if not isinstance(error, TransientError | ThrottledError):
            raise error
        if failures + 1 >= _ATTEMPTS and not isinstance(error, steps.BusyError):
            raise ProviderError(error.cause, error.fix)
        yield error
