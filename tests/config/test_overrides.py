import pytest

from moorage import MoorageError
from moorage._config.overrides import parse_settings
from tests.config.throwaway import SMALL

FILE = SMALL + "  gpu.large: {max_workers: 2}\nsetup_commands: [first, second]\nbox: {image: a}\n"


def setting(*settings):
    return {"overrides": parse_settings(settings)}


@pytest.mark.parametrize(
    ("text", "path", "value"),
    [
        ("max_workers=7", ["max_workers"], 7),
        ("idle_timeout_minutes=1.50", ["idle_timeout_minutes"], 1.5),
        ("cluster_name=007", ["cluster_name"], "007"),
        ("provider.region=no", ["provider", "region"], "no"),
        ("env.VERSION=1.10", ["env"], {"VERSION": "1.10"}),
        ("env.A=x=y # z: *w", ["env"], {"A": "x=y # z: *w"}),
        ("env.A=", ["env"], {"A": ""}),
        ("env.A='null'", ["env"], {"A": "null"}),
        ("env={A: 1.10}", ["env"], {"A": "1.10"}),
        ("setup_commands[1]=echo a: b", ["setup_commands"], ["first", "echo a: b"]),
        ("setup_commands.0=null", ["setup_commands"], ["second"]),
        ("setup_commands=[a, b]", ["setup_commands"], ["a", "b"]),
        ("metadata.on=true", ["metadata"], {"on": True}),
        ('metadata."a.b=c"=-1', ["metadata"], {"a.b=c": -1}),
        (
            "available_node_types.gpu.large.max_workers=5",
            ["available_node_types", "gpu.large", "max_workers"],
            5,
        ),
    ],
)
def test_a_setting_means_what_it_says(load, text, path, value):
    found = load(FILE, **setting(text)).config.document
    for key in path:
        found = found[key]
    assert (type(found), found) == (type(value), value)


def test_null_removes_a_key(load):
    config = load(FILE, **setting("box=null", "available_node_types.gpu.large=null")).config
    assert (config.runners, list(config.node_types)) == ((), ["head", "worker"])


def test_a_setting_changes_one_use_of_an_anchor(load):
    text = SMALL + "  a: &same {resources: {CPU: 2}}\n  b: *same\n"
    types = load(text, overrides={"available_node_types.a.resources.CPU": 3}).config.node_types
    assert (types["a"].resources, types["b"].resources) == ({"CPU": 3}, {"CPU": 2})


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("max_wrokers=1", "Did you mean 'max_workers'"),
        ("provder.region=a", "Did you mean 'provider'"),
        ("max_workers=many", "whole number"),
        ("timeouts={start_s: -1}", "more than 0"),
        ("available_node_types.wroker.max_workers=1", "Did you mean 'worker'"),
        ("setup_commands[2]=x", "which has 2"),
        ("cluster_name.a=x", "cluster_name is not a map"),
        ("provider[0]=x", "provider is not a list"),
        ("a..b=x", "not the path of a key"),
        ("cluster_name=null", "Give the cluster a name"),
    ],
)
def test_a_wrong_setting_is_blamed_on_the_option(mistakes, text, words):
    [problem] = mistakes(FILE, **setting(text))
    assert words in str(problem)
    assert "An option set" in problem.cause
    assert problem.line is None


def test_a_mistake_beside_a_setting_keeps_its_line(mistakes):
    [problem] = mistakes(FILE + "timeouts: {start_s: x}", **setting("timeouts.command_s=5"))
    assert (problem.line, problem.key) == (10, "timeouts.start_s")


@pytest.mark.parametrize("text", ["max_workers", "=1", "a=[1", "a={b: 1, b: 2}", "a='x"])
def test_a_malformed_setting_is_refused(text):
    with pytest.raises(MoorageError):
        parse_settings([text])
