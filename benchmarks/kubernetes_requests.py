"""Requests to Kubernetes for one steady update of the controller. The target is the list pages.

The real controller and plugin run against a real API server, whose audit log counts. No kubelet
runs, so the pods are marked as running by hand. It needs `python -m tests.lab.fetch`.
"""

import math
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.kubernetes.world import NEVER_RUN, pod, pod_world
from tests.lab.kubernetes import ControlPlane, Namespace
from tests.lab.lab import Lab, LabUnavailableError
from tests.support import sealed

SIZES = (10, 1000)
UPDATES = 5
PAGE_SIZE = 500
"""What kubectl asks for."""
BETWEEN_UPDATES_S = 120
"""Longer than the controller ever keeps a listing, so every update is the dearest kind."""


def measure(plane, size):
    namespace = Namespace(plane)
    with tempfile.TemporaryDirectory() as folder, pod_world(Path(folder), namespace) as world:
        worker = {"node_config": pod(spec=NEVER_RUN), "min_workers": size, "max_workers": size}
        world.start({"worker": worker}, max_workers=size).store(size, "worker")
        world.run(3)
        before = len(plane.requests())
        world.run(UPDATES * BETWEEN_UPDATES_S, step_s=BETWEEN_UPDATES_S)
        asked = plane.requests()[before:]
        assert len(world.named("ready")) == len(world.pods()) == size
        return Counter(f"{request['verb']} {request['objectRef']['resource']}" for request in asked)


def main():
    met = True
    with Lab() as lab, ControlPlane(lab) as plane:
        plane.start_controllers()
        for size in SIZES:
            asked, pages = measure(plane, size), math.ceil(size / PAGE_SIZE)
            ratio = asked.total() / UPDATES / pages
            met &= ratio == 1
            print(
                f"{size:5} pods  {asked.total() / UPDATES:4g} requests an update, "
                f"{pages} list pages  ratio {ratio:4.2f}  "
                f"target 1: {'met' if ratio == 1 else 'MISSED'}"
            )
            for name, count in sorted(asked.items()):
                print(f"{'':12}{count / UPDATES:4g} {name}")
    return 0 if met else 1


if __name__ == "__main__":
    sealed.seal([__file__])
    try:
        sys.exit(main())
    except LabUnavailableError as error:
        sys.exit(f"This benchmark cannot run here: {error}")
