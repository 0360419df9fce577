"""What the hosts of a slice advertise, and the slices that demand therefore launches."""

import json
import os
from unittest.mock import patch

import pytest
import yaml
from click.testing import CliRunner

from moorage._cli.main import cli
from moorage_gcp_tpu._shapes import Shape


@pytest.fixture
def offline(tmp_path, monkeypatch):
    """Run a command on a file with one node type for each slice, and return its JSON."""
    monkeypatch.setenv("MOORAGE_STATE_DIR", str(tmp_path))

    def run(command, slices, *arguments, **keys):
        types = {"head": {"node_config": {"machineType": "e2-medium"}, "resources": {"CPU": 0}}}
        for name in slices:
            node_config = {"acceleratorType": name, "runtimeVersion": "base"}
            types[name] = {"node_config": node_config, "max_workers": 8, **keys}
        provider = {"type": "gcp", "availability_zone": "us-central2-b"}
        path = tmp_path / "cluster.yaml"
        path.write_text(yaml.safe_dump({"provider": provider, "available_node_types": types}))
        result = CliRunner().invoke(cli, [command, str(path), *arguments, "--json"])
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    return run


@pytest.fixture
def render(offline):
    return lambda name, **keys: offline("render", [name], "--node-type", name, **keys)


@pytest.fixture
def plan(offline, tmp_path):
    def run(slices, *demand):
        (tmp_path / "demand.json").write_text(json.dumps(demand))
        return offline("plan", slices, "--offline", "--demand", str(tmp_path / "demand.json"))

    return run


@pytest.mark.parametrize(
    ("name", "kind", "topology", "hosts", "chips_per_host"),
    [
        ("v2-8", "V2", "2x2", 1, 4),
        ("v3-32", "V3", "4x4", 4, 4),
        ("v4-8", "V4", "2x2x1", 1, 4),
        ("v4-16", "V4", "2x2x2", 2, 4),
        ("v4-256", "V4", "4x4x8", 32, 4),
        ("v4-4096", "V4", "8x16x16", 512, 4),
        ("v5p-384", "V5P", "4x4x12", 48, 4),
        ("v5litepod-1", "V5LITE_POD", "1x1", 1, 1),
        ("v5litepod-32", "V5LITE_POD", "4x8", 8, 4),
        ("v6e-8", "V6E", "2x4", 1, 8),
        ("v6e-16", "V6E", "4x4", 4, 4),
    ],
)
def test_a_type_and_its_topology_are_the_same_slice(name, kind, topology, hosts, chips_per_host):
    shape = Shape.of({"acceleratorType": name})
    assert shape == Shape.of({"acceleratorConfig": {"type": kind, "topology": topology}})
    assert (shape.name, shape.hosts, shape.chips_per_host) == (name, hosts, chips_per_host)


@pytest.mark.parametrize("resources", [{}, {"TPU-v4-32-head": 1, "TPU-other-head": 1}])
def test_only_host_0_has_a_head_resource(render, resources):
    hosts = render("v4-32", resources=resources)["hosts"]
    assert hosts[0]["resources"]["TPU-v4-32-head"] == 1
    heads = [host["index"] for host in hosts if any("-head" in n for n in host["resources"])]
    assert heads == [0]
    assert [host["env"]["TPU_WORKER_ID"] for host in hosts] == ["0", "1", "2", "3"]


def test_declared_counts_win_and_the_rest_are_known(render):
    declared = render("v4-16", resources={"CPU": 120, "TPU": 2})["hosts"][1]["resources"]
    assert declared.items() >= {"CPU": 120, "TPU": 2, "GPU": 0}.items()
    assert render("v4-16")["hosts"][1]["resources"].items() >= {"CPU": 240, "TPU": 4}.items()


@pytest.mark.parametrize("name", ["v3-8", "v4-32", "v5p-16", "v5litepod-16", "v6e-8"])
def test_ray_adds_nothing_that_was_not_predicted(render, name):
    from ray._private.resource_and_label_spec import ResourceAndLabelSpec

    rendered = render(name)
    for host in rendered["hosts"]:
        # Without the overrides, this is what Ray makes of the variables by itself.
        variables = {k: v for k, v in host["env"].items() if k.startswith("TPU_")}
        counts = {"TPU": host["resources"]["TPU"]}
        spec = ResourceAndLabelSpec(1, 0, 10**9, 10**8, counts)
        with patch.dict(os.environ, variables), patch("requests.get", side_effect=AssertionError):
            spec.resolve(is_head=False, node_ip_address="127.0.0.1")
        del spec.resources["node:127.0.0.1"]
        custom = {k: n for k, n in host["resources"].items() if k not in ("CPU", "GPU", "memory")}
        assert (spec.resources, spec.labels) == (custom, host["labels"])


@pytest.mark.parametrize(
    ("demand", "launch"),
    [
        ({"resources": {"TPU": 4}, "count": 4}, {"v4-32": 1}),
        ({"resources": {"TPU-v4-32-head": 1}, "count": 2}, {"v4-32": 2}),
        ({"bundles": [{"TPU": 4}] * 8, "strategy": "STRICT_SPREAD"}, {"v4-32": 2}),
        ({"resources": {"TPU-v4-256-head": 1}, "count": 1}, {"v4-256": 1}),
    ],
)
def test_demand_launches_the_right_slices_from_zero(plan, demand, launch):
    answer = plan(["v4-32", "v4-256"], demand)
    assert (answer["launch"], answer["unmet"]) == (launch, [])


def test_more_chips_than_a_host_has_is_unmet(plan):
    answer = plan(["v4-32"], {"resources": {"TPU": 8}, "count": 1})
    assert (answer["launch"], len(answer["unmet"])) == ({}, 1)
