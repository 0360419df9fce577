"""Provider calls for commands, which unlike the controller can simply wait."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from moorage._model.errors import MoorageError, ThrottledError, TransientError
from moorage._model.nodes import Operation

_T = TypeVar("_T")
_ATTEMPTS = 4


def persistently(call: Callable[[], _T]) -> _T:
    """Make a call, and repeat it a few times if it fails in a way that may pass."""
    for attempt in range(_ATTEMPTS - 1):
        try:
            return call()
        except ThrottledError as error:
            time.sleep(min(error.retry_after_s or 5 * 2**attempt, 60))
        except TransientError:
            time.sleep(2**attempt / 2)
    return call()


def complete(send: Callable[[], Operation], what: str, poll_s: float, timeout_s: float) -> None:
    operation = persistently(send)
    for _ in ticks(poll_s, timeout_s):
        if persistently(operation.done):
            return
    raise MoorageError(f"The provider did not finish {what} within {timeout_s:g} s.")


def ticks(every_s: float, timeout_s: float) -> Iterator[float]:
    """Yield the time spent, at once and then every so often, until the deadline has passed."""
    began = time.monotonic()
    while True:
        yield time.monotonic() - began
        if time.monotonic() - began >= timeout_s:
            return
        time.sleep(every_s)
