import subprocess
import sys
from pathlib import Path

import pytest

from moorage import ConfigError
from moorage._testing.opening import Opener, catalog_with
from moorage.plugin import Command, NodeState
from moorage.testing import open_cluster  # noqa: F401
from moorage_process import _plugin
from tests.testing.cloud import FILE, TEMPLATE, Cloud, Sound

# ruff: noqa: F811 (the fixture is imported, and then named as an argument)


@pytest.fixture
def cloud(tmp_path):
    return Cloud(Sound, tmp_path)


def test_a_file_is_a_dict_or_text_or_a_path(open_cluster, cloud, tmp_path):
    (path := tmp_path / "file.yaml").write_text(TEMPLATE)
    for file in (FILE, TEMPLATE, path):
        assert open_cluster(file, plugins={"toy": cloud}).config.head_node_type == "head"
    with pytest.raises(ConfigError, match=r":1: provider.type: The provider 'toy' is unknown"):
        open_cluster(TEMPLATE)


def test_a_plugin_that_is_also_installed_is_no_twin_of_itself(open_cluster):
    file = {**FILE, "provider": {"type": "process"}}
    assert open_cluster(file, plugins={"mine": _plugin}).nodes() == {}


def test_a_harness_launches_lists_runs_and_calls(open_cluster, cloud):
    cluster = open_cluster(FILE, plugins={"toy": cloud})
    head, worker = cluster.create("head"), cluster.create("worker")
    assert (head.is_head, worker.is_head) == (True, False)
    assert cluster.shell(worker).check(Command("pwd"), "ask").decode().strip() == str(cloud.home)
    assert cluster.call("moorage_terminate_node", node=worker, purge=False).done()
    assert cluster.nodes()[worker.name].state is NodeState.STOPPED
    assert not cluster.call("moorage_select_head", nodes=[head], purpose="use").head
    assert not list(Path.home().glob(".local/state/moorage/toy"))


def test_only_what_a_test_launched_is_removed(cloud, tmp_path):
    catalog, openers = catalog_with({"toy": cloud}), [Opener(tmp_path), Opener(tmp_path)]
    made = []
    for opener in openers:
        cluster = opener.open(opener.load(FILE, catalog), catalog)
        made += cluster.create(cluster.draft("head", head=True))
    openers[1].close()
    assert (list(cloud.nodes), cloud.networks) == ([made[0].name], {"default"})
    openers[0].close()
    assert cloud.inventory() == []


@pytest.mark.slow
def test_without_pytest_the_module_says_what_to_install():
    script = "import sys; sys.modules['pytest'] = None; import moorage.testing"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "moorage-core[testing]" in done.stderr.splitlines()[-1]
