"""One cluster of containers with real Ray, from `up` to `down`. The tests run in order."""

import json
from types import SimpleNamespace

import pytest

from tests.lab.docker import RAY_RUN_OPTIONS, ray_image
from tests.support import light_ray
from tests.support.driver import Driver
from tests.support.jobs import HeldActor
from tests.support.terminal import TerminalRun
from tests.support.wheels import wheel_folder

pytestmark = [pytest.mark.real, pytest.mark.thorough]

MEMORY = 1_500_000_000
_RESOURCES = """
    import json, ray
    ray.init(logging_level="ERROR")
    print(json.dumps([node["Resources"] for node in ray.nodes() if node["Alive"]]))
"""


@pytest.fixture(scope="module")
def site(add_shared_engine, tmp_path_factory):
    image = ray_image(root=False)
    engine = add_shared_engine(images=[image])
    driver = Driver(
        tmp_path_factory.mktemp("laptop"),
        {
            "cluster_name": "My_Trial",
            "provider": {"type": "docker"},
            "docker": {"image": image.name, "run_options": RAY_RUN_OPTIONS},
            "controller_wheels": str(wheel_folder("docker_runner")),
            "idle_timeout_minutes": 0.05,
            "available_node_types": {
                "head": {"resources": {"CPU": 0, "memory": 2 * MEMORY}},
                "worker": {"resources": {"CPU": 0, "memory": MEMORY, "slot": 1}, "max_workers": 1},
            },
            "file_mounts": {"~/notes": "~/notes"},
            "initialization_commands": ["sudo apt-get install docker.io"],
            "setup_commands": ["cp ~/notes ~/set-up"],
            **light_ray.COMMANDS,
        },
    )
    (driver.home / "notes").write_text("mounted")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DOCKER_HOST", engine.url)
        yield SimpleNamespace(driver=driver, engine=engine, image=image)


def test_up_starts_a_head_that_takes_commands(site):
    driver = site.driver
    driver.up()
    done = driver.run("exec", "cat - ~/set-up; whoami >&2; exit 7", code=7, input="in ")
    assert done.stdout == "in mounted"
    assert done.stderr.endswith("ray\n")
    session = TerminalRun(driver, "attach")
    session.type("echo $(stty size)-$RAY_HEAD_PORT; exit 5\n")
    session.expect("24 80-6379")
    assert session.finish() == 5


def test_demand_adds_a_worker_that_an_image_change_does_not_disturb(site):
    driver, engine = site.driver, site.engine
    actor = HeldActor(driver, {"slot": 1})
    assert actor.host in engine.containers()

    said = driver.run("submit", driver.script(_RESOURCES)).stdout
    (worker,) = (node for node in json.loads(said.splitlines()[-1]) if "slot" in node)
    counts = {name: count for name, count in worker.items() if not name.startswith("node:")}
    assert counts == {"memory": MEMORY, "object_store_memory": MEMORY * 0.3, "slot": 1}

    engine.load(site.image.derive("lab.test/ray:2", files={"/version": "2"}))
    types = driver.document["available_node_types"]
    driver.edit(
        docker={**driver.document["docker"], "worker_image": "lab.test/ray:2"},
        available_node_types={**types, "worker": {**types["worker"], "min_workers": 1}},
    )
    assert "when it is idle" in driver.up()
    actor.release()
    site.outdated = actor.host


def test_the_idle_worker_is_replaced_by_one_of_the_new_image(site):
    def replaced(status):
        ready = [n.name for n in status.nodes if n.role == "worker" and n.phase == "ready"]
        return site.outdated not in ready and ready

    (name,) = site.driver.await_status(replaced, "a new worker")
    assert site.driver.exec("cat /version ~/set-up", "--node", name) == "2mounted"
    assert site.outdated not in site.engine.containers()


def test_an_idle_worker_goes_and_down_removes_the_rest(site):
    driver, engine = site.driver, site.engine
    types = driver.document["available_node_types"]
    driver.edit(available_node_types={**types, "worker": {**types["worker"], "min_workers": 0}})
    driver.up()
    driver.await_workers(0)
    assert len(engine.containers()) == 1

    driver.teammate(driver.home.with_name("teammate")).down()
    assert engine.containers() == []
    assert engine.docker("volume", "ls", "--quiet") == ""
    assert engine.docker("network", "ls", "--quiet", "--filter=type=custom") == ""
