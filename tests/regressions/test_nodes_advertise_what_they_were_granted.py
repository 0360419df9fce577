"""With Ray, five pods without GPUs, on a machine with eight, reported forty."""

import json

import pytest


@pytest.mark.parametrize(
    ("file_says", "provider_knows", "told", "gpus"),
    [
        ({}, {"CPU": 1, "GPU": 0}, {"CPU": 1, "GPU": 0}, 0),
        ({"GPU": 0}, {}, {"GPU": 0}, 0),
        ({"GPU": 0}, {"GPU": 8}, {"GPU": 0}, 0),
        ({}, {"CPU": 0.5, "GPU": 1}, {"CPU": 1, "GPU": 1}, 5),
        ({"CPU": 2}, {}, {"CPU": 2}, 40),
    ],
)
def test_known_zeros_are_passed_and_unknown_counts_are_left_to_ray(
    world, file_says, provider_knows, told, gpus
):
    node_config = {"knows": provider_knows}
    world.start(worker={"resources": file_says, "node_config": node_config, "min_workers": 5})
    world.cloud.detected["GPU"] = 8
    world.until_ready(5)
    starts = [ran for ran in world.cloud.ran if ran.script == "ray start"]
    assert [json.loads(ran.variables["RAY_OVERRIDE_RESOURCES"]) for ran in starts] == [told] * 5
    assert sum(raylet.total.get("GPU", 0) for raylet in world.ray.raylets.values()) == gpus
