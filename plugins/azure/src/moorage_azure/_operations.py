"""Work that takes several requests, written as generators and done a little at each poll."""

from __future__ import annotations

import time
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from typing import Any, TypeVar

from moorage.plugin import (
    FINISHED,
    NotFoundError,
    Operation,
    ProviderError,
    ThrottledError,
    TransientError,
)
from moorage_azure import _resources as arm
from moorage_azure._api import Api, Reply
from moorage_azure._errors import BusyError, ExistsError, Failure
from moorage_azure._resources import Json

_T = TypeVar("_T")
Work = Generator[ProviderError | None, None, _T]
"""It yields to wait for the next poll: None, or the error of a request that it will repeat."""

_AGAIN = (TransientError, ThrottledError)
_ATTEMPTS = 3


def ask(request: Callable[[], _T]) -> Work[_T]:
    """Send a request that is safe to repeat, until it gets an answer."""
    while True:
        try:
            return request()
        except _AGAIN as error:
            yield error


def finish(api: Api, reply: Reply) -> Work[Json]:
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
            poll = yield from ask(lambda: api.read(url, reply.doing))
        except NotFoundError:
            return {}  # Azure has forgotten it. The resource shows what it did.
        status = str(poll.body.get("status")).lower()
        if status_url and status in ("failed", "canceled"):
            raise Failure.read(poll.body, None, reply.request_id).typed(reply.doing)
        if status == "succeeded" if status_url else poll.status != 202:
            return poll.body


def change(api: Api, request: Callable[[], Reply]) -> Work[Json]:
    """Send a change that is safe to repeat, and see it through."""
    for _ in range(_ATTEMPTS):
        try:
            return (yield from finish(api, (yield from ask(request))))
        except BusyError as error:
            cause = error.cause
    raise ProviderError(cause)


def ensure(
    api: Api, resource_id: str, body: Json, accepted: Callable[[Reply], object] = lambda _: None
) -> Work[Json]:
    """Create a resource unless its name is taken, and return whatever then has the name."""

    def create() -> Reply | None:
        # Looking first, at every attempt, finds a request that took effect and lost its answer.
        with suppress(ExistsError):
            if api.get(resource_id) is None:
                return api.create(resource_id, body)
        return None

    if reply := (yield from ask(create)):
        accepted(reply)
        try:
            yield from finish(api, reply)
        except BusyError as error:
            raise ProviderError(error.cause) from None
    while True:
        found = yield from ask(lambda: api.get(resource_id))
        if found is None:
            raise ProviderError(f"{arm.name_of(resource_id)} was deleted as it was being created.")
        if arm.provisioning_state(found) not in ("creating", "updating"):
            return found
        yield None


def delete(api: Api, resource_id: str) -> Work[None]:
    with suppress(NotFoundError):
        yield from change(api, lambda: api.delete(resource_id))


def start(work: Work[Any]) -> Operation:
    """Do what can be done at once. If that raises, the core may call the hook again."""
    operation = _Polled(work)
    return FINISHED if operation.done() else operation


class _Polled:
    def __init__(self, work: Work[Any]) -> None:
        self._work = work
        self._failure: ProviderError | None = None

    def done(self) -> bool:
        if self._failure:
            raise self._failure
        try:
            setback = next(self._work)
        except StopIteration:
            return True
        except Exception as error:
            # The generator is spent, so nothing that it raises may read as "ask again".
            if isinstance(error, ProviderError) and not isinstance(error, _AGAIN):
                self._failure = error
                raise
            self._failure = ProviderError(f"{type(error).__name__}: {error}")
            raise self._failure from error
        if setback and not isinstance(setback, BusyError):
            raise setback
        return False


def together(works: Iterable[Work[Any]]) -> Work[None]:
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


def within(work: Work[_T], doing: str, timeout_s: float) -> Work[_T]:
    deadline, last = time.monotonic() + timeout_s, ""
    while time.monotonic() < deadline:
        try:
            setback = next(work)
        except StopIteration as end:
            result: _T = end.value
            return result
        last = setback.cause if setback else last
        yield setback
    raise ProviderError(f"Azure did not finish {doing} within {timeout_s:g} s. {last}".strip())


def complete(work: Work[_T], doing: str, timeout_s: float = 900) -> _T:
    """For the hooks that must wait, which only `up` and `down` call."""
    bounded, pause_s = within(work, doing, timeout_s), 0.02
    while True:
        try:
            setback = next(bounded)
        except StopIteration as end:
            result: _T = end.value
            return result
        asked_s = setback.retry_after_s if isinstance(setback, ThrottledError) else None
        time.sleep(min(asked_s or pause_s, timeout_s))
        pause_s = min(1.3 * pause_s, 4)
