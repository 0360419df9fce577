"""Work that takes several requests, written as a generator and done poll by poll.

In a hook:

def delete(name):
    job = yield from steps.ask(lambda: api.delete(name))
    while not (yield from steps.ask(lambda: api.is_over(job))):
        yield None

return steps.start(delete(node.name))
"""

from __future__ import annotations

import time
from collections.abc import Callable, Generator
from typing import Any, TypeVar

from moorage._model.errors import (
    MoorageError,
    ProviderError,
    ThrottledError,
    TransientError,
    explain,
)
from moorage._model.nodes import FINISHED, Operation

__all__ = ["BusyError", "Work", "ask", "complete", "start", "within"]

_T = TypeVar("_T")
Work = Generator[ProviderError | None, None, _T]
"""It yields to wait for the next poll: None, or the error of a request that it will repeat."""

_AGAIN = (TransientError, ThrottledError)


class BusyError(TransientError):
    """The resource is in the middle of another change. That is a wait, and no failure."""


def ask(request: Callable[[], _T]) -> Work[_T]:
    """Send a request that is safe to repeat, until it gets an answer."""
    while True:
        try:
            return request()
        except _AGAIN as error:
            yield error


def start(work: Work[Any]) -> Operation:
    """Do what can be done at once, and leave the rest to the core's polls."""
    operation = _Polled(work)
    return FINISHED if operation.done() else operation


def within(work: Work[_T], doing: str, timeout_s: float) -> Work[_T]:
    """Give work a deadline. `doing` completes "The provider did not finish ..."."""
    deadline, last = time.monotonic() + timeout_s, ""
    while time.monotonic() < deadline:
        try:
            setback = next(work)
        except StopIteration as end:
            result: _T = end.value
            return result
        last = setback.cause if setback else last
        yield setback
    cause = f"The provider did not finish {doing} within {timeout_s:g} s. {last}"
    raise ProviderError(cause.strip())


def complete(work: Work[_T], doing: str, timeout_s: float = 900) -> _T:
    """Wait for work to end, in a hook that returns no `Operation`."""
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
            words = (
                (error.cause, error.fix) if isinstance(error, MoorageError) else (explain(error),)
            )
            self._failure = ProviderError(*words)
            raise self._failure from error
        if setback and not isinstance(setback, BusyError):
            raise setback
        return False
