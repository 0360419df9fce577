"""The planner's CPU time and the cost of its plans, beside Ray's v1 and v2 schedulers.

Ray's take minutes in all. While tuning, name the parts to run or pass --no-ray.
"""

import argparse
import gc
import statistics
import sys
import time
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks import _planner_workloads as workloads
from benchmarks._planner_bound import lower_bound
from benchmarks._planner_proof import holds_everything
from benchmarks._planner_schedulers import moorage, ray_v1, ray_v2
from tests.support.sealed import seal

UPDATE_INTERVAL_S = 0.5
ROUNDS = 5
ENOUGH_S = 3
"""A scheduler that has used this much gets no further round."""
STRATEGIES = ("PACK", "SPREAD", "STRICT_PACK", "STRICT_SPREAD")


def timed(name, scheduler, work):
    """Print and return the median CPU time, and the answer."""
    times = []
    while len(times) < ROUNDS and sum(times) < ENOUGH_S:
        schedule = scheduler(work)
        gc.collect()
        start = time.process_time()
        answer = schedule()
        times.append(time.process_time() - start)
    seconds = statistics.median(times)
    print(
        f"  {name:8}{seconds * 1000:9.1f} ms {answer.launches.total():7} nodes"
        f"{cost(work, answer):12.1f} an hour {answer.unmet:5} unmet"
    )
    return seconds, answer


def cost(work, answer):
    return sum(kind.price * answer.launches[kind.name] for kind in work.types)


def verdict(text, met):
    print(f"    {text}: {'met' if met else 'MISSED'}", flush=True)
    return met


def at_most(what, ratio, target):
    return verdict(f"{what} is {ratio:.4f}, target {target}", ratio <= target)


def ours(title, work):
    print(title)
    seconds, answer = timed("moorage", moorage, work)
    whole = not answer.unmet and holds_everything(work, moorage(work))
    return seconds, answer, verdict("no demand dropped", whole)


def beside_ray(work, answer):
    """Time Ray's schedulers, and say whether our plan is as cheap as both of theirs."""
    (v1, first), (v2, second) = timed("Ray v1", ray_v1, work), timed("Ray v2", ray_v2, work)
    # Sums of the same prices can differ in the last digit.
    ratio = round(cost(work, answer) / min(cost(work, first), cost(work, second)), 9)
    return v1, v2, at_most("cost over Ray's lower", ratio, 1)


def speed(with_ray):
    for title, work in {
        "1,000 full nodes, 10,000 demands": workloads.standard(10_000, full=1000),
        "1,000 partly free nodes, 1,000 demands": workloads.standard(1000, partly_free=1000),
    }.items():
        seconds, answer, whole = ours(title, work)
        yield whole
        if with_ray:
            v1, v2, cheaper = beside_ray(work, answer)
            yield cheaper
            yield at_most("time over v2's", seconds / v2, 0.01)
            yield at_most("time over v1's", seconds / v1, 1)


def scale(with_ray):
    work = workloads.standard(100_000, partly_free=5000)
    seconds, _, whole = ours("5,000 partly free nodes, 100,000 demands", work)
    yield whole
    if with_ray:
        print("against 1,000 full nodes, 1,000 demands")
        v1, _ = timed("Ray v1", ray_v1, workloads.standard(1000, full=1000))
        yield at_most("time over v1's", seconds / v1, 1)


def costs(with_ray):
    # Full nodes hold nothing, so `speed` has Ray's cost for the standard workload.
    cases = [("Standard workload, empty cluster", workloads.standard(10_000), 1.02, False)]
    cases += [
        (f"Generated workload {seed}", workloads.generated(seed), 1.04, with_ray)
        for seed in workloads.COST_SEEDS
    ]
    for title, work, target, compare in cases:
        _, answer, whole = ours(title, work)
        yield whole
        bound = lower_bound(work)
        yield at_most(f"cost over the bound of {bound:.1f}", cost(work, answer) / bound, target)
        if compare:
            yield beside_ray(work, answer)[2]


def variety(_with_ray):
    generated = partial(workloads.generated, workloads.SEED, demands=10_000)
    shapes, groups = generated(shapes=1000), workloads.gangs(1000, STRATEGIES)
    for title, work in {
        "1,000 shapes": shapes,
        "1,000 shapes, 1,000 partly free nodes": workloads.beside_nodes(shapes, 1000),
        "100 types": generated(types=100),
        "1,000 shapes, 100 types": generated(types=100, shapes=1000),
        "1,000 groups of every strategy": groups,
        "1,000 groups, 1,000 partly free nodes": workloads.beside_nodes(groups, 1000),
        "1,000 STRICT_SPREAD groups": workloads.gangs(1000, ["STRICT_SPREAD"]),
        "1,000 groups, each on a slice of its own": workloads.slices(1000),
    }.items():
        seconds, _, whole = ours(title, work)
        yield whole
        yield at_most("time over an update interval", seconds / UPDATE_INTERVAL_S, 1)


def main():
    parts = {part.__name__: part for part in (speed, scale, costs, variety)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, help="the parts to run")
    parser.add_argument("--no-ray", action="store_true", help="skip the comparisons with Ray")
    options = parser.parse_args()
    seal(sys.argv)
    verdicts = [met for name in options.only for met in parts[name](not options.no_ray)]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
