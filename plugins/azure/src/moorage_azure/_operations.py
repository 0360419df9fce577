"""Seeing Azure's changes through, a little at each poll."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from moorage.plugin import (
    NotFoundError,
    ProviderError,
    ThrottledError,
    steps,
)
from moorage_azure import _resources as arm
from moorage_azure._api import Api, Reply
from moorage_azure._errors import ExistsError, Failure
from moorage_azure._resources import Json

_ATTEMPTS = 3


def finish(api: Api, reply: Reply) -> steps.Work[Json]:
    """Follow what Azure accepted to its end, and return the last thing that it said."""
    status_url, result_url = (
        reply.headers.get("Azure-AsyncOperation"),
        reply.headers.get("Location"),
    )
    url = status_url or (result_url if reply.status == 202 else None)
    if not url or arm.dig(reply.body, "properties", "provisioningState") == "Succeeded":
        return reply.body
    while True:
        yield None
        try:
            poll = yield from steps.ask(lambda: api.read(url, reply.doing))
        except NotFoundError:
            return {}  # Azure has forgotten it. The resource shows what it did.
        status = str(poll.body.get("status")).lower()
        if status_url and status in ("failed", "canceled"):
            raise Failure.read(poll.body, None, reply.request_id).typed(reply.doing)
        if status == "succeeded" if status_url else poll.status != 202:
            return poll.body


def change(api: Api, request: Callable[[], Reply]) -> steps.Work[Json]:
    """Send a change that is safe to repeat, and see it through."""
    for _ in range(_ATTEMPTS):
        try:
            return (yield from finish(api, (yield from steps.ask(request))))
        except steps.BusyError as error:
            cause = error.cause
    raise ProviderError(cause)


def ensure(
    api: Api, resource_id: str, body: Json, accepted: Callable[[Reply], object] = lambda _: None
) -> steps.Work[Json]:
    """Create a resource unless its name is taken, and return whatever then has the name."""

    def create() -> Reply | None:
        # Looking first, at every attempt, finds a request that took effect and lost its answer.
        with suppress(ExistsError):
            if api.get(resource_id) is None:
                return api.create(resource_id, body)
        return None

    if reply := (yield from steps.ask(create)):
        accepted(reply)
        try:
            yield from finish(api, reply)
        except steps.BusyError as error:
            raise ProviderError(error.cause) from None
    while True:
        found = yield from steps.ask(lambda: api.get(resource_id))
        if found is None:
            raise ProviderError(f"{arm.name_of(resource_id)} was deleted as it was being created.")
        if arm.provisioning_state(found) not in ("creating", "updating"):
            return found
        yield None


def delete(api: Api, resource_id: str) -> steps.Work[None]:
    with suppress(NotFoundError):
        yield from change(api, lambda: api.delete(resource_id))


def together(works: Iterable[steps.Work[Any]]) -> steps.Work[None]:
    """Advance several pieces of work at each poll, as far as Azure's throttling allows."""
    waiting = list(works)
    while waiting:
        setback = None
        for work in list(waiting):
            try:
                setback = next(work) or setback
            except StopIteration:
                waiting.remove(work)
            if isinstance(setback, ThrottledError):
                break
        if waiting:
            yield setback
