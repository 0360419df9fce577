"""Waiting for real daemons."""

import time


def eventually(condition, what, timeout_s=90, every_s=0.1):
    """Return the first true value of `condition()`, or fail with what was awaited."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up after {timeout_s} s waiting for {what}"
        time.sleep(every_s)
    return value
