"""The work that `moorage demo` submits: counting primes, in four actors at once."""

import logging
import math
from typing import Any

import ray

LIMIT = 1_000_000
ACTORS = 4


class Counter:
    def count(self, start: int, stop: int) -> tuple[int, str]:
        candidates = range(max(start, 2), stop)
        primes = sum(all(n % d for d in range(2, math.isqrt(n) + 1)) for n in candidates)
        return primes, ray.get_runtime_context().get_node_id()


def main() -> None:
    ray.init(logging_level=logging.ERROR, log_to_driver=False)
    share = LIMIT // ACTORS
    actors: list[Any] = [ray.remote(num_cpus=1)(Counter).remote() for _ in range(ACTORS)]
    asked = [actor.count.remote(n * share, (n + 1) * share) for n, actor in enumerate(actors)]
    counts, nodes = zip(*ray.get(asked, timeout=600), strict=True)
    print(
        f"There are {sum(counts):,} primes below {LIMIT:,}, counted on {len(set(nodes))} workers."
    )


if __name__ == "__main__":
    main()
