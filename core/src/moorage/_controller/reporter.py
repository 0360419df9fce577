"""Keeps Ray and the notice board told of what the controller sees and does."""

from __future__ import annotations

from typing import Any

from moorage._controller import board, reports
from moorage._controller.cloud import FIRST_LISTING
from moorage._controller.crew import Crew
from moorage._model.ray_state import RayState
from moorage._model.snapshot import Plan, Snapshot

_AT_LEAST_EVERY_S = 5


class Reporter:
    def __init__(self, crew: Crew, lease: board.Lease) -> None:
        self._crew = crew
        self._lease = lease
        self._view: dict[str, Any] = {}
        self._posted: tuple[dict[str, Any], float] = ({}, 0)
        self._limits: object = None
        self._problem: str | None = None

    def show(self, snapshot: Snapshot, plan: Plan, state: RayState) -> None:
        crew, ray = self._crew, self._crew.assignment.ray
        self._view = reports.view(crew, snapshot, plan)
        ray.report(reports.progress(crew, snapshot, plan, state.version))
        limits = reports.host_groups(crew.assignment.shop.blueprint, snapshot)
        if (state.session, limits) != self._limits:
            ray.report_limits(limits)
            self._limits = (state.session, limits)

    def forget_view(self) -> None:
        """Keep `up` from taking a view from before its notice for the outcome."""
        self._view = {}

    def note(self, problem: str | None) -> None:
        """Log the start and end of a problem, rather than every update that meets it."""
        before, self._problem = self._problem, problem
        if problem and problem not in (before, FIRST_LISTING):
            self._crew.events.emit("problem", problem, "warning")
        elif not problem and before not in (None, FIRST_LISTING):
            self._crew.events.emit("recovered", "The controller is acting again.")

    def post(self, session: str, file_problem: str | None, *, stopped: bool = False) -> None:
        crew, now = self._crew, self._crew.clock()
        report = {
            **self._view,
            "holder": self._lease.holder,
            "session": session,
            "stopped": stopped,
            "bundle": crew.assignment.bundle,
            "notice": crew.journal.last_order,
            "problems": [crew.events.mask(p) for p in (self._problem, file_problem) if p],
            "file_problem": file_problem and crew.events.mask(file_problem),
            "launching": sorted(crew.journal.launches),
            "backoffs": crew.backoffs.active(now),
            "errors": list(crew.last_errors),
        }
        last, posted_at = self._posted
        if report != last or not 0 <= now - posted_at < _AT_LEAST_EVERY_S:
            board.post_report(crew.assignment.ray, {**report, "time": self._lease.head_time()})
            self._posted = (report, now)
