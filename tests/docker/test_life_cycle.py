"""Real Ray in containers on SSH hosts, from `up` to `down`. The tests run in order."""

from types import SimpleNamespace

import pytest

from tests.lab.docker import RAY_RUN_OPTIONS, ray_image
from tests.support import light_ray
from tests.support.driver import Driver
from tests.support.jobs import HeldActor
from tests.support.terminal import TerminalRun
from tests.support.wheels import wheel_folder

pytestmark = pytest.mark.real


def version(number):
    return ray_image(root=False).derive(files={"/version": str(number)})


@pytest.fixture(scope="module")
def site(lab, add_shared_engine, registry, tmp_path_factory):
    head, worker = add_shared_engine(), add_shared_engine()
    home = tmp_path_factory.mktemp("laptop")
    (home / "project").mkdir()
    (home / "project/code").write_text("first")
    (home / "token").write_text("s3cr3t $x\n")
    image = registry.push(version(1), "life:1")
    driver = Driver(
        home,
        {
            "cluster_name": "Boxes",
            "provider": {
                "type": "local",
                "head_ip": head.host.address,
                "worker_ips": [worker.host.address],
            },
            "auth": lab.auth(),
            "controller_wheels": str(wheel_folder("ssh_hosts", "docker_runner")),
            "docker": {"image": image, "container_name": "ray", "run_options": RAY_RUN_OPTIONS},
            "env": {"KEY": {"from_file": "~/token"}, "STAGE": "a 'b'"},
            "idle_timeout_minutes": 0.05,
            "head_node_type": "head",
            "available_node_types": {
                "head": {"resources": {"CPU": 0}},
                "worker": {"resources": {"CPU": 0, "slot": 1}, "max_workers": 1},
            },
            "file_mounts": {"~/project": "~/project", "/etc/code": "~/project/code"},
            "initialization_commands": ["docker --version > ~/initialized"],
            "setup_commands": ["cat /version >> ~/project/setups"],
            **light_ray.COMMANDS,
        },
    )
    driver.up()
    return SimpleNamespace(driver=driver, head=head, worker=worker, job=None)


def setups(engine):
    return engine.docker("exec", "ray", "cat", "/home/ray/project/setups")


def test_commands_and_the_controller_run_in_the_container(site):
    driver = site.driver
    assert driver.exec("id -un; cat /etc/code ~/project/setups") == "ray\nfirst1"
    assert driver.exec("id -un; cat initialized", "--run-env", "host").startswith("node\nDocker")
    assert "_controller.on_head" in site.head.docker("top", "ray")

    session = TerminalRun(driver, "attach")
    session.type("echo $(id -un)-$RAY_HEAD_PORT\n")
    session.expect("ray-6379")
    session.expect_shell_to_follow_resizing()
    session.type("exit 5\n")
    assert session.finish() == 5

    driver.run("rsync-up", "project/code", "~/copy")
    driver.run("rsync-down", "~/copy", "back")
    assert (driver.home / "back").read_text() == "first"


def test_work_adds_a_worker_in_a_container(site):
    assert site.worker.containers() == []
    site.job = HeldActor(site.driver, {"slot": 1})
    assert "ray::Holder" in site.worker.docker("top", "ray")
    assert setups(site.worker) == "1"


def test_the_files_variables_and_secrets_reach_ray_and_no_argument_list(site):
    for engine in (site.head, site.worker):
        seen = engine.host.run("tr '\\0' '\\n' </proc/$(pgrep -x raylet)/environ", root=True)
        assert {"KEY=s3cr3t $x", "STAGE=a 'b'"} <= {*seen.splitlines()}
        assert "s3cr3t" not in engine.host.run("cat /proc/[0-9]*/cmdline 2>&-", check=False)


def test_a_moved_tag_waits_for_running_work(site, registry):
    driver = site.driver
    driver.await_workers(1)
    types = driver.document["available_node_types"]
    driver.edit(available_node_types={**types, "worker": {**types["worker"], "min_workers": 1}})
    (driver.home / "project/code").write_text("second")
    registry.push(version(2), "life:1")

    said = driver.up()
    (worker,) = driver.workers()
    assert "has moved" in said
    assert "waits for `up --restart`" in said
    assert any(worker["name"] in line and "until it is idle" in line for line in said.splitlines())
    assert all(node["outdated"] for node in driver.status()["nodes"])
    assert site.worker.docker("exec", "ray", "cat", "/version", "/etc/code") == "1second"

    site.job.release()
    driver.await_status(
        lambda status: any(
            node.role == "worker" and node.phase == "ready" and not node.outdated
            for node in status.nodes
        ),
        "the worker's renewal",
    )
    assert (setups(site.head), setups(site.worker)) == ("1", "12")


def test_restart_applies_a_new_image_and_the_controller_comes_back(site, registry):
    driver = site.driver
    driver.edit(docker={**driver.document["docker"], "image": registry.push(version(3), "life:3")})
    driver.up("--restart", "--wait")
    assert (setups(site.head), setups(site.worker)) == ("13", "123")
    status = driver.status()
    assert status["controller"]["state"] == "running"
    assert [(n["phase"], bool(n["outdated"])) for n in status["nodes"]] == [("ready", False)] * 2


def test_an_idle_worker_loses_its_container(site):
    driver = site.driver
    types = driver.document["available_node_types"]
    driver.edit(available_node_types={**types, "worker": {**types["worker"], "min_workers": 0}})
    driver.up()
    driver.await_workers(0)
    assert site.worker.containers() == []
    assert setups(site.head) == "13"


def test_down_removes_this_clusters_containers_and_no_other(site):
    site.head.docker("run", "-dit", "--name=bystander", site.driver.document["docker"]["image"])
    site.driver.down()
    assert site.head.containers() == ["bystander"]
    assert not site.head.host.run("pgrep -af 'ray[/:]|moorag[e]'", check=False)
    assert not site.head.host.run("find /var/tmp/docker/volumes -path '*_data/*/state'", root=True)
