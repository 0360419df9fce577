"""One cluster of real pods and real Ray, from `up` to `down`. The tests run in order."""

import base64
import json
import signal
import urllib.parse
import urllib.request
from types import SimpleNamespace

import pytest

from tests.kubernetes.world import pod
from tests.lab.kubernetes import Namespace
from tests.support import light_ray
from tests.support.driver import Driver
from tests.support.jobs import HeldActor
from tests.support.terminal import TerminalRun
from tests.support.waiting import eventually
from tests.support.wheels import wheel_folder

pytestmark = pytest.mark.real

ODD = 'it\'s a "$HOME" `x`'
BYTES = bytes(range(256)) * 8192
SERVICE = {
    "apiVersion": "v1",
    "kind": "Service",
    "metadata": {"name": "front"},
    "spec": {"selector": {"app": "head"}, "ports": [{"port": 8265}]},
}


@pytest.fixture(scope="module")
def site(kubernetes, tmp_path_factory):
    home = tmp_path_factory.mktemp("laptop")
    (home / ODD).mkdir()
    (home / ODD / f"{ODD}.txt").write_text("first")
    own_account = {"serviceAccountName": "jobs"}
    document = {
        "cluster_name": "Lab_Cluster",
        "provider": {"type": "kubernetes", "services": [SERVICE]},
        "controller_wheels": str(wheel_folder("kubernetes")),
        "idle_timeout_minutes": 0.05,
        "head_node_type": "head",
        "available_node_types": {
            "head": {
                "resources": {"CPU": 0},
                "node_config": pod(limits={"memory": "4Gi"}, spec=own_account)
                | {"metadata": {"labels": {"app": "head"}}},
            },
            "worker": {
                "resources": {"slot": 1},
                "node_config": pod(limits={"cpu": "500m", "memory": "1Gi"}, spec=own_account),
                "max_workers": 2,
            },
        },
        "file_mounts": {f"~/{ODD}": f"~/{ODD}"},
        "setup_commands": ["cat ~/it*/*.txt > ~/seen"],
        "head_start_ray_commands": ["ray start --head"],
        "worker_start_ray_commands": [f"{light_ray.PLAIN} ray start --address=$RAY_HEAD_IP:6379"],
    }
    with Namespace(kubernetes.plane) as namespace:
        (home / ".kube").mkdir()
        (home / ".kube/config").write_text(namespace.kubeconfig())
        namespace.create("serviceaccounts", "jobs")
        yield SimpleNamespace(
            driver=Driver(home, document), namespace=namespace, before=namespace.contents()
        )


def test_up_starts_the_controller_in_the_head_pod(site):
    site.driver.up()

    status = site.driver.status()
    (head,) = site.namespace.list("pods").values()
    assert status["controller"]["state"] == "running"
    assert [(node["name"], node["phase"], node["ips"]) for node in status["nodes"]] == [
        (head["metadata"]["name"], "ready", [head["status"]["podIP"]])
    ]
    assert "on_head" in site.driver.exec("cat /proc/[0-9]*/cmdline 2>&-; true")
    assert site.namespace.get("services", "front")["spec"]["selector"] == {"app": "head"}
    assert "nothing to change" in site.driver.run("up").said


def test_the_token_is_a_secret_and_in_no_pod_or_request(site):
    token = (site.driver.home / ".ray/auth_token").read_text()
    secrets = site.namespace.list("secrets").values()
    assert base64.b64encode(token.encode()).decode() in [
        s["data"].get("auth_token") for s in secrets
    ]
    assert token not in json.dumps([site.namespace.list("pods"), site.namespace.plane.requests()])


def test_commands_pass_on_text_input_and_exit_codes(site):
    driver = site.driver
    done = driver.run("exec", "cat; cat ~/seen >&2; exit 7", code=7, input=ODD)
    assert (done.stdout, done.stderr) == (ODD, "first")
    script = driver.script("import sys; print(sys.argv[1:]); sys.exit(3)", "a $b's.py")
    assert driver.run("submit", script, "--", ODD, "-n", code=3).stdout == f"{[ODD, '-n']}\n"


def test_files_go_up_and_come_down_unchanged(site):
    driver = site.driver
    (driver.home / "data").write_bytes(BYTES)
    driver.run("rsync-up", "data", "~/copy")
    driver.run("rsync-down", "~/copy", "back")
    assert (driver.home / "back").read_bytes() == BYTES


def test_attach_gives_a_terminal_that_follows_resizing(site):
    (head,) = site.namespace.list("pods")
    session = TerminalRun(site.driver, "attach")
    session.type("echo $(hostname)-$RAY_HEAD_PORT\n")
    session.expect(f"{head}-6379")
    session.expect_shell_to_follow_resizing()
    session.type("exit 5\n")
    assert session.finish() == 5


def test_the_dashboard_is_forwarded_to_a_laptop_with_no_route_to_the_pod(site):
    token = (site.driver.home / ".ray/auth_token").read_text()
    request = urllib.request.Request(
        "http://localhost:18265/api/version", headers={"Authorization": f"Bearer {token}"}
    )
    forwarding = site.driver.start("dashboard", "-p", 18265)
    try:
        assert "http://localhost:18265" in forwarding.stdout.readline()
        for _ in range(2):
            with urllib.request.urlopen(request, timeout=60) as answer:
                assert "ray_version" in json.load(answer)
    finally:
        forwarding.send_signal(signal.SIGINT)
        forwarding.communicate(timeout=30)


def test_work_brings_a_pod_that_advertises_its_grant_and_leaves_when_idle(site):
    driver, namespace = site.driver, site.namespace
    job = HeldActor(driver, {"slot": 1})

    (worker,) = driver.await_workers(1)
    assert job.host == worker.name
    assert namespace.get("pods", worker.name)["spec"]["serviceAccountName"] == "jobs"
    resources = driver.status()["resources"]
    assert (resources["CPU"]["total"], resources["slot"]["used"]) == (1, 1)
    assert resources["memory"]["total"] + resources["object_store_memory"]["total"] <= 7 * 2**30
    assert driver.exec("cat ~/seen", "--node", worker.name) == "first"

    job.release()
    eventually(lambda: not namespace.get("pods", worker.name), "the idle pod to go")


def test_the_controller_acted_under_its_own_account_and_the_pods_gained_no_rights(site):
    namespace = site.namespace
    (account,) = namespace.list("serviceaccounts").keys() - {"default", "jobs"}
    creators = [
        request["user"]["username"]
        for request in namespace.plane.requests()
        if request["verb"] == "create"
        and urllib.parse.urlsplit(request["requestURI"]).path.endswith(f"/{namespace.name}/pods")
    ]
    assert creators[-1] == f"system:serviceaccount:{namespace.name}:{account}" != creators[0]
    assert {resource for _, resource in namespace.rights(account)} == {"pods", "pods/exec"}
    assert namespace.rights("jobs") == namespace.rights("default") == set()
    assert [p["spec"]["serviceAccountName"] for p in namespace.list("pods").values()] == ["jobs"]


def test_down_from_another_laptop_leaves_the_namespace_as_it_was(site):
    teammate = site.driver.teammate(site.driver.home.with_name("teammate"))
    (teammate.home / ".kube").symlink_to(site.driver.home / ".kube")
    teammate.down()
    assert site.namespace.contents() == site.before
