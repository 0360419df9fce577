"""A Ray job that evaluates each line of its input, so that many tests share one start-up."""

import json
import os
import sys

import ray
from ray.autoscaler.sdk import request_resources  # noqa: F401
from ray.util.placement_group import placement_group, remove_placement_group  # noqa: F401
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy


def here():
    return os.environ["RAY_CLOUD_INSTANCE_ID"]


@ray.remote
class Resident:
    def where(self):
        return here()


where = ray.remote(here)


def in_bundle(group, index):
    strategy = PlacementGroupSchedulingStrategy(group, index)
    return where.options(num_cpus=0, scheduling_strategy=strategy).remote()


ray.init(log_to_driver=False)
for line in sys.stdin:
    print("=>", json.dumps(eval(line), default=repr), flush=True)
