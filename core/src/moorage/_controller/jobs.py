"""At most one job on each worker. They run in pools, and the loop applies their outcomes."""

from __future__ import annotations

from collections.abc import Callable, Collection
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import Any

from moorage._hosts.setup import NodeSetup
from moorage._model.snapshot import Verb
from moorage._snapshot.build import Activity

Finish = Callable[[Any, Exception | None], None]


@dataclass
class _Job:
    future: Future[Any]
    finish: Finish
    setup: NodeSetup | None


class Jobs:
    def __init__(self, activity: Activity) -> None:
        self._activity = activity
        self._jobs: dict[str, _Job] = {}

    def submit(
        self,
        verb: Verb,
        name: str,
        pool: Executor,
        job: Callable[[], Any],
        finish: Finish,
        setup: NodeSetup | None = None,
    ) -> None:
        self._activity.running[name] = verb
        self._jobs[name] = _Job(pool.submit(job), finish, setup)

    def collect(self) -> None:
        for name, job in list(self._jobs.items()):
            if job.setup and job.setup.reached:
                self._activity.reached.add(name)
            if job.future.done():
                self._drop(name)
                error = job.future.exception()
                if error is None or isinstance(error, Exception):
                    job.finish(None if error else job.future.result(), error)

    def abandon(self, *, all_but: Collection[str] = ()) -> None:
        """Stop jobs without hearing their outcomes."""
        for name in self._jobs.keys() - all_but:
            job = self._drop(name)
            job.future.cancel()
            if job.setup:
                job.setup.cancel.set()

    def _drop(self, name: str) -> _Job:
        del self._activity.running[name]
        self._activity.reached.discard(name)
        return self._jobs.pop(name)
