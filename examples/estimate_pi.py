"""Estimates pi by throwing darts, on workers that Moorage launches for the purpose."""

import random

import ray

TASKS = 4
DARTS = 2_000_000


@ray.remote
def hits(darts):
    return sum(random.random() ** 2 + random.random() ** 2 < 1 for _ in range(darts))


ray.init()
total = sum(ray.get([hits.remote(DARTS) for _ in range(TASKS)]))
print(f"Pi is about {4 * total / (TASKS * DARTS):.3f}")
