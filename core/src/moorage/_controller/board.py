"""The notice board in Ray's key-value store: who controls the cluster, what `up` and `down` ask
of the controller, and what it reports. It works wherever the controller runs."""

from __future__ import annotations

import json
import secrets
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from moorage._model.errors import MoorageError
from moorage._model.ray_state import Ray

FORMAT = 1
STALE_S = 30
"""A lease or report that is older than this has no live controller behind it."""
_RENEW_S = 5


class ControllerTakenError(MoorageError):
    pass


@dataclass(frozen=True)
class Notice:
    """An instruction for the controller. Any notice also clears its back-offs."""

    id: str = field(default_factory=lambda: secrets.token_hex(8))
    bundle: int = 0
    """It waits until the controller has this bundle."""
    restarts: Mapping[str, str] = field(default_factory=dict)
    close: bool = False


def post_notice(ray: Ray, notice: Notice) -> None:
    _put(ray, "notice", asdict(notice))


def read_notice(ray: Ray) -> Notice | None:
    record = _get(ray, "notice")
    known = Notice.__dataclass_fields__
    return Notice(**{k: v for k, v in record.items() if k in known}) if record else None


def post_report(ray: Ray, report: Mapping[str, Any]) -> None:
    _put(ray, "report", report)


def read_report(ray: Ray) -> dict[str, Any] | None:
    return _get(ray, "report")


class Lease:
    """One controller at a time. Each takeover writes the next numbered key, which only one can.

    `holder_id` belongs to a locked state folder, so a lease under our own id is that of a dead
    predecessor. `head_time` reads the head's clock, which all contenders share.
    """

    def __init__(self, holder_id: str, holder: str, head_time: Callable[[], float]) -> None:
        self.holder = holder
        self.head_time = head_time
        self._id = holder_id
        self._session = ""
        self._number = 0
        self._renewed: float | None = None

    def hold(self, ray: Ray, session: str) -> None:
        """Take or renew the lease, or raise `ControllerTakenError`."""
        now = self.head_time()
        if session != self._session:
            self._session, self._number, self._renewed = session, 0, None
        if self._renewed is not None and 0 <= now - self._renewed < _RENEW_S:
            return
        self._renewed = None
        while self._renewed is None:
            while _get(ray, f"lease/{self._number + 1}"):
                self._number += 1
            current = _get(ray, f"lease/{self._number}")
            if current and current["id"] == self._id:
                self._write(ray, self._number, now, overwrite=True)
                self._renewed = None if _get(ray, f"lease/{self._number + 1}") else now
            elif current and now - current["time"] < STALE_S:
                raise ControllerTakenError(
                    f"This cluster already has a controller: {current['holder']}.",
                    f"Stop that one first. If it has died, wait {STALE_S} s.",
                )
            elif self._write(ray, self._number + 1, now, overwrite=False):
                self._number, self._renewed = self._number + 1, now

    def release(self, ray: Ray) -> bool:
        """Give the lease up, and return whether we still held it."""
        if self._renewed is None:
            return False
        self._renewed = None
        self._write(ray, self._number, 0, overwrite=True)
        return not _get(ray, f"lease/{self._number + 1}")

    def _write(self, ray: Ray, number: int, time: float, *, overwrite: bool) -> bool:
        record = {"id": self._id, "holder": self.holder, "time": time}
        return _put(ray, f"lease/{number}", record, overwrite=overwrite)


def _put(ray: Ray, key: str, record: Mapping[str, Any], *, overwrite: bool = True) -> bool:
    return ray.put(key, json.dumps({"format": FORMAT, **record}).encode(), overwrite=overwrite)


def _get(ray: Ray, key: str) -> dict[str, Any] | None:
    value = ray.get(key)
    if not value:
        return None
    record: dict[str, Any] = json.loads(value)
    if record.get("format") != FORMAT:
        raise MoorageError("This cluster is run by a newer Moorage.", "Upgrade Moorage.")
    return record
