import pytest

from moorage._model.config import Mount
from moorage.plugin import ClusterConfig, NodeType
from tests.process.machine import PROVIDER


def problems(document=None, node_types=None, mounts=()):
    config = ClusterConfig(
        "test", {}, "head", node_types or {}, 1, file_mounts=mounts, document=document or {}
    )
    return list(PROVIDER.check(config))


@pytest.mark.parametrize(
    "command",
    [
        "/opt/conda/bin/ray stop",
        '"$HOME/venv/bin/ray" stop --force',
        "true && sudo -u ray ray stop",
        "python -m ray.scripts.scripts stop",
        "uv run \\\n  ray --logging-level=info stop",
        "conda run -n work ray stop",
        "env -i ray stop",
        "pkill -9 -f ray::",
        "killall raylet",
        "~/.local/bin/ray start --head",
    ],
)
def test_a_command_that_gets_past_the_hosts_own_ray_command_is_refused(command):
    (problem,) = problems({"head_start_ray_commands": ["true", command]})
    assert (problem.path, problem.warning) == (("head_start_ray_commands", 1), False)
    assert "Write plain `ray st" in problem.fix


@pytest.mark.parametrize(
    "command",
    [
        "ray stop",
        "source venv/bin/activate && ray stop -f; ulimit -n 65536; ray start --head",
        "sudo apt-get install -y x && ray stop",
        "uv run python stop.py",
        "cd /src/ray\nstop-the-clock",
        "# sudo ray stop\ntrue",
        "pkill xray",
        "/opt/conda/bin/ray --version",
    ],
)
def test_an_ordinary_command_is_accepted(command):
    assert problems({"setup_commands": [command]}) == []


def test_a_node_types_own_commands_are_checked_too():
    node_type = NodeType("small", document={"worker_setup_commands": ["sudo ray stop"]})
    (problem,) = problems(node_types={"small": node_type})
    assert problem.key == "available_node_types.small.worker_setup_commands[0]"


def test_the_defaults_pass_and_never_name_rays_own_stop():
    assert problems(PROVIDER.defaults({})) == []
    assert "ray stop" not in str(PROVIDER.defaults({}))


@pytest.mark.parametrize(
    ("target", "warnings"),
    [
        ("~/code", []),
        ("code/", []),
        ("~/.bashrc", []),
        ("/etc/app", [True]),
        ("~/../up", [True]),
        ("~//.bash_profile", [False]),
        ("~/", [False]),
    ],
)
def test_a_mount_is_judged_by_what_it_would_overwrite(target, warnings, tmp_path):
    (tmp_path / ".bash_profile").touch()
    found = problems({"file_mounts": {target: "x"}}, mounts=(Mount(target, f"{tmp_path}/"),))
    assert [problem.warning for problem in found] == warnings
    assert all(problem.path == ("file_mounts", target) for problem in found)
