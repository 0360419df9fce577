"""Scripts rely on these commands' JSON and exit codes."""

import json
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def plan(moorage, tmp_path):
    def run(file, *demand):
        (tmp_path / "demand.json").write_text(json.dumps(demand))
        arguments = ("plan", file, "--offline", "--demand", "demand.json", "--json")
        return json.loads(moorage(*arguments).stdout)

    return run


def test_plugins_lists_what_each_offers(moorage):
    listed = {entry["name"]: entry for entry in json.loads(moorage("plugins", "--json").stdout)}
    for entry in listed.values():
        assert entry.keys() >= {"name", "distribution", "version", "providers", "runners", "hooks"}
    process = listed["process"]
    assert process["distribution"] == "moorage-plugin-process"
    assert (process["providers"], process["runners"]) == (["process"], [])
    assert "moorage_providers" in process["hooks"]


def test_the_laptop_example_is_usable_without_warnings(moorage):
    assert moorage("validate", str(EXAMPLES / "laptop.yaml")).stderr == ""


def test_validate_warns_on_standard_error_and_passes(moorage, write):
    result = moorage("validate", write(file_mounts={"/opt/data": "cluster.yaml"}))
    assert result.stdout == "cluster.yaml is usable.\n"
    assert result.stderr.startswith("warning: ")


def test_validate_checks_every_file_and_gives_line_key_and_fix(moorage, write, tmp_path):
    files = (write("bad.yaml", max_wrokers=3), "absent.yaml", write("good.yaml"))
    number = (tmp_path / "bad.yaml").read_text().splitlines().index("max_wrokers: 3") + 1
    result = moorage("validate", *files, code=2)
    for expected in (f"bad.yaml:{number}", "max_wrokers", "max_workers", "absent.yaml"):
        assert expected in result.stderr
    assert result.stdout == "good.yaml is usable.\n"

    bad, absent, good = json.loads(moorage("validate", *files, "--json", code=2).stdout)
    assert [entry["usable"] for entry in (bad, absent, good)] == [False, False, True]
    assert [(p["line"], p["key"]) for p in bad["problems"]] == [(number, "max_wrokers")]


def test_render_shows_each_host_of_a_new_node(moorage, write):
    arguments = ("render", write(setup_commands=["echo hello"]), "--node-type", "gpu", "--json")
    node = json.loads(moorage(*arguments).stdout)
    assert node["name"].startswith("shop-gpu-")
    assert node["name"] != json.loads(moorage(*arguments).stdout)["name"]
    assert [host["index"] for host in node["hosts"]] == [0, 1]
    for host in node["hosts"]:
        assert host["resources"] == json.loads(host["env"]["RAY_OVERRIDE_RESOURCES"])
        assert (host["resources"]["GPU"], host["labels"]["rack"]) == (1, "a")
        setup, start = host["commands"]
        assert "echo hello" in setup
        assert "ray start" in start


def test_render_never_shows_the_token(moorage, write, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "hunter2hunter2")
    printed = moorage("render", write(), "-t", "head", "--json").output
    assert "RAY_AUTH_MODE" in printed
    assert "hunter2" not in printed


def test_render_suggests_a_node_type(moorage, write):
    assert "Did you mean 'gpu'?" in moorage("render", write(), "-t", "gpus", code=1).stderr


def test_plan_gives_launches_unmet_demand_and_cost(plan, write):
    forecast = plan(
        write(upscaling_speed=0.1),
        {"resources": {"CPU": 4}, "count": 9},
        {"bundles": [{"GPU": 1}] * 3, "strategy": "STRICT_SPREAD"},
        {"resources": {"TPU": 1}, "count": 5},
    )
    assert forecast["launch"] == {"cpu": 9, "gpu": 2}
    assert forecast["hourly_cost"] == 16.5
    (unmet,) = forecast["unmet"]
    assert (unmet["resources"], unmet["count"]) == ({"TPU": 1}, 5)
    assert "TPU" in unmet["reason"]


def test_plan_includes_the_minimum_and_has_no_cost_without_prices(plan, write):
    types = {"head": {"resources": {"CPU": 0}}, "cpu": {"min_workers": 2, "max_workers": 3}}
    forecast = plan(write(available_node_types=types))
    assert (forecast["launch"], forecast["unmet"]) == ({"cpu": 2}, [])
    assert forecast["hourly_cost"] is None


def test_offline_commands_write_nothing(moorage, plan, write, tmp_path):
    moorage("validate", write())
    moorage("render", "cluster.yaml", "-t", "cpu")
    plan("cluster.yaml")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cluster.yaml", "demand.json"]


def test_an_absurd_count_of_hosts_is_refused_before_any_is_imagined(moorage, write):
    hosts = ("--set", "available_node_types.gpu.node_config.hosts=1000000000")
    assert "from 1 to 10,000" in moorage("validate", write(), *hosts, code=2).stderr
