"""The CPU time and memory of one whole update of the real controller, at two sizes.

    python -m benchmarks.update

The cloud and Ray are fakes. Their answers are made afresh before each update, outside the timing.
Each size runs in a process of its own. The exit code is 1 if a target is missed.
"""

from __future__ import annotations

import copy
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from statistics import mean

from tests.support.fake_world import World

SIZES = (1_000, 10_000)
UPDATES = 40
STEP_S = 0.5
MOST_RATIO = 12
MOST_MB = 300


def fleet(folder: Path, hosts: int) -> World:
    """Nodes of one host each: a tenth idle, the rest busy, and tasks waiting that fit none."""
    world = World(folder)
    world.start(worker={"max_workers": hosts}, max_workers=hosts, idle_timeout_minutes=60)
    world.seed(hosts - hosts // 10, busy=True)
    world.seed(hosts // 10)
    world.ray.want(hosts, CPU=8)
    world.run(2)
    assert len(world.named("ready")) == hosts
    return world


def timed_update(world: World) -> float:
    world.now += STEP_S
    nodes = world.cloud.nodes
    # A real listing is made of new objects, so nothing may be saved by knowing the old ones.
    nodes.update({name: replace(n, tags=copy.copy(n.tags)) for name, n in nodes.items()})
    state = type(world.ray).state(world.ray)
    world.ray.state = lambda: state
    began = time.process_time()
    world.controller.update()
    return time.process_time() - began


def measure(hosts: int) -> tuple[float, float, float]:
    """Return the mean and the longest update in ms, and the whole process's peak in MB."""
    with tempfile.TemporaryDirectory() as folder:
        world = fleet(Path(folder), hosts)
        times = [1000 * timed_update(world) for _ in range(UPDATES)]
    unit = 1 if sys.platform == "darwin" else 1024
    return mean(times), max(times), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def main() -> None:
    print(f"{'hosts':>8}{'mean ms':>10}{'most ms':>10}{'peak MB':>10}")
    results = []
    for hosts in SIZES:
        with ProcessPoolExecutor(1) as process:
            results.append(process.submit(measure, hosts).result())
        print(f"{hosts:8}" + "".join(f"{figure:10.1f}" for figure in results[-1]), flush=True)
    (small_ms, _, _), (large_ms, _, peak_mb) = results
    checks = [("time ratio", large_ms / small_ms, MOST_RATIO), ("peak MB", peak_mb, MOST_MB)]
    for name, value, most in checks:
        print(f"{name}: {value:.1f}, target {most}: {'met' if value <= most else 'MISSED'}")
    sys.exit(any(value > most for _, value, most in checks))


if __name__ == "__main__":
    main()
