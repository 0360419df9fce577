"""With Ray's Docker path, every host of a slice advertised the resource that only one has."""

import json
from dataclasses import replace

import pytest

from moorage.plugin import hookimpl
from tests.docker.rig import Rig
from tests.lab.docker import RAY_RUN_OPTIONS, ray_image
from tests.support import light_ray

pytestmark = pytest.mark.real

TOTALS = "import json, ray; ray.init('auto'); print(json.dumps(ray.cluster_resources()))"


class Slices:
    @hookimpl(wrapper=True)
    def moorage_build_env(self, node, host):
        env = yield
        if node.is_head or host.index:
            return env
        return replace(env, resources={**env.resources, "slice-head": 1})


def test_real_ray_counts_one_head_resource_for_a_node_of_several_hosts(lab, add_engine):
    first, *others = engines = [add_engine(images=[ray_image()]) for _ in range(3)]
    file = {
        "head_ip": first.host.address,
        "plugin": Slices(),
        "docker": {
            "image": ray_image().name,
            "container_name": "ray",
            "run_options": RAY_RUN_OPTIONS,
            "pull_before_run": False,
        },
        "head_start_ray_commands": [f"{light_ray.HEAD} --num-cpus=0"],
        "worker_start_ray_commands": [f"{light_ray.WORKER} --num-cpus=0"],
    }
    head = Rig(lab, [first.host], head=True, **file).set_up()
    Rig(lab, [engine.host for engine in others], **file).set_up().close()

    totals = json.loads(head.run(f'python -c "{TOTALS}"'))
    head.close()
    assert (totals["slot"], totals["slice-head"]) == (2, 1)
    assert all("raylet" in engine.docker("top", "ray") for engine in engines)
