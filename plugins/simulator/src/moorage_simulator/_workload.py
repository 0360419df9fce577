"""The workload file: what work arrives, and how the cloud behaves."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from moorage_simulator._reading import KeyPath, Reader, Span

_STRATEGIES = ("PACK", "SPREAD", "STRICT_PACK", "STRICT_SPREAD")
_SHAPE_KEYS = ("resources", "bundles", "strategy")
_WORK_KEYS = ("name", *_SHAPE_KEYS, "runs", "count", "at", "every", "per_hour", "until")
_SHARED_KEYS = ("boot", "setup", "preemptions_per_hour")
_MOST_ARRIVALS = 10_000_000


@dataclass(frozen=True)
class Work:
    name: str
    bundles: tuple[Mapping[str, float], ...]
    strategy: str | None
    """None for a task."""
    runs: Span
    count: int
    at_s: float
    until_s: float
    every_s: float | None
    per_hour: float | None


@dataclass(frozen=True)
class StockOut:
    at_s: float
    until_s: float
    zone: str | None


@dataclass(frozen=True)
class Supply:
    """How the cloud treats one node type."""

    boot: Span = (60, 60)
    setup: Span = (60, 60)
    preemptions_per_hour: float = 0
    quota: int | None = None
    stock_outs: tuple[StockOut, ...] = ()
    resources: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Workload:
    duration_s: float
    work: tuple[Work, ...]
    calls_per_minute: int | None
    usual: Supply
    supplies: Mapping[str, Supply]
    reader: Reader
    """For the mistakes that only show beside a cluster file."""

    def supply(self, node_type: str) -> Supply:
        return self.supplies.get(node_type, self.usual)


def load_workload(file: str) -> Workload:
    """Read the file, or raise `ConfigError` with every mistake."""
    read = Reader(file)
    top = read.map((), read.document, ("duration", "work", "cloud"))
    duration_s = read.time(("duration",), top.get("duration", "24h"), least=1)
    work = [_work(read, *item, duration_s) for item in read.items(("work",), top.get("work"))]
    keys = (*_SHARED_KEYS, "calls_per_minute", "node_types")
    cloud = read.map(("cloud",), top.get("cloud", {}), keys)
    calls = None
    if "calls_per_minute" in cloud:
        calls = read.whole(("cloud", "calls_per_minute"), cloud["calls_per_minute"], least=1)
    usual, path = _shared(read, ("cloud",), cloud, Supply()), ("cloud", "node_types")
    supplies = {
        name: _supply(read, (*path, name), entry, usual, duration_s)
        for name, entry in read.map(path, cloud.get("node_types", {})).items()
    }
    read.finish()
    return Workload(duration_s, tuple(work), calls, usual, supplies, read)


def _work(read: Reader, path: KeyPath, value: Any, duration_s: float) -> Work:
    entry = read.map(path, value, _WORK_KEYS)
    bundles, strategy = _shape(read, path, entry)
    if "runs" not in entry:
        read.error(path, "It does not say how long the work runs.", "Add, say, `runs: 10m`.")
    count = read.whole((*path, "count"), entry.get("count", 1), least=1)
    at_s, until_s = _period(read, path, entry, duration_s)
    every_s = per_hour = None
    arrivals, length_s = 1.0, min(until_s, duration_s) - at_s
    if "every" in entry and "per_hour" in entry:
        read.error(path, "It has both every and per_hour.", "Keep one.")
    elif "every" in entry:
        every_s = read.time((*path, "every"), entry["every"], least=0.001)
        arrivals = length_s / every_s
    elif "per_hour" in entry:
        per_hour = read.number((*path, "per_hour"), entry["per_hour"], least=0.001)
        arrivals = length_s * per_hour / 3600
    elif "until" in entry:
        read.error((*path, "until"), "This work arrives only once.", "Add every or per_hour.")
    if count > _MOST_ARRIVALS / max(arrivals, 1):
        read.error(path, f"This arrives over {_MOST_ARRIVALS:,} times.", "Use fewer, longer tasks.")
    runs = read.span((*path, "runs"), entry.get("runs", 0))
    name = str(entry.get("name", f"work[{path[-1]}]"))
    if not name.isprintable():
        read.error((*path, "name"), "This has characters that cannot be shown.", "Remove them.")
    return Work(name, bundles, strategy, runs, count, at_s, until_s, every_s, per_hour)


def _shape(
    read: Reader, path: KeyPath, entry: Mapping[str, Any]
) -> tuple[tuple[Mapping[str, float], ...], str | None]:
    strategy = None
    if ("resources" in entry) == ("bundles" in entry):
        fix = "Give a task `resources: {CPU: 1}`, or a placement group `bundles: [{GPU: 1}]`."
        read.error(path, "It needs either resources or bundles.", fix)
        return (), None
    if "bundles" in entry:
        written = read.items((*path, "bundles"), entry["bundles"])
        strategy = entry.get("strategy", "PACK")
        if strategy not in _STRATEGIES:
            fix = f"Use one of: {', '.join(_STRATEGIES)}."
            read.error((*path, "strategy"), "There is no such strategy.", fix)
    else:
        written = [((*path, "resources"), entry["resources"])]
        if "strategy" in entry:
            read.error((*path, "strategy"), "Only bundles have a strategy.", "Remove it.")
    bundles = []
    for at, value in written:
        bundles.append({name: n for name, n in read.resources(at, value).items() if n})
        if isinstance(value, dict) and not bundles[-1]:
            read.error(at, "This asks for nothing.", "Write, say, {CPU: 1}.")
    return tuple(bundles), strategy


def _period(
    read: Reader, path: KeyPath, entry: Mapping[str, Any], duration_s: float
) -> tuple[float, float]:
    at_s = read.time((*path, "at"), entry.get("at", 0))
    if "until" not in entry:
        return at_s, duration_s
    until_s = read.time((*path, "until"), entry["until"])
    if until_s <= at_s:
        read.error((*path, "until"), "This is not after `at`.", "Both count from the start.")
    return at_s, until_s


def _shared(read: Reader, path: KeyPath, entry: Mapping[str, Any], usual: Supply) -> Supply:
    given: dict[str, Any] = {
        key: (read.span if key in ("boot", "setup") else read.number)((*path, key), entry[key])
        for key in _SHARED_KEYS
        if key in entry
    }
    return replace(usual, **given)


def _supply(read: Reader, path: KeyPath, value: Any, usual: Supply, duration_s: float) -> Supply:
    entry = read.map(path, value, (*_SHARED_KEYS, "quota", "stock_outs", "resources"))
    stock_outs = []
    if "stock_outs" in entry:
        for at, written in read.items((*path, "stock_outs"), entry["stock_outs"]):
            period = read.map(at, written, ("at", "until", "zone"))
            zone = str(period["zone"]) if "zone" in period else None
            stock_outs.append(StockOut(*_period(read, at, period, duration_s), zone))
    return replace(
        _shared(read, path, entry, usual),
        quota=read.whole((*path, "quota"), entry["quota"]) if "quota" in entry else None,
        stock_outs=tuple(stock_outs),
        resources=read.resources((*path, "resources"), entry.get("resources", {})),
    )
