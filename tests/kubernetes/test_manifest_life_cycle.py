"""KubeRay's manifest, given to the commands as it is, on real pods and real Ray."""

import signal

import pytest
import yaml

from tests.kubernetes.world import pod
from tests.support.driver import Driver

pytestmark = [pytest.mark.real, pytest.mark.thorough]

SETTINGS = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}
LIGHT = {"object-store-memory": "100000000"}


def ray_cluster(namespace):
    greeting = [{"configMapRef": {"name": "settings"}}]
    head = {
        "rayStartParams": {"num-cpus": "0", "include-dashboard": "false", "port": "6380", **LIGHT},
        "template": {"spec": pod()["spec"]},
    }
    workers = {
        "groupName": "small",
        "minReplicas": 1,
        "maxReplicas": 3,
        "rayStartParams": {"resources": '"{\\"slot\\": 2}"', "node-manager-port": "7001", **LIGHT},
        "template": {
            "spec": pod(limits={"cpu": "1500m", "memory": "1G"}, envFrom=greeting)["spec"]
        },
    }
    # With the controller on the laptop, all that it says to Ray goes through a forwarded port.
    notes = {"moorage/cluster-file": "controller: external"}
    return {
        "apiVersion": "ray.io/v1",
        "kind": "RayCluster",
        "metadata": {"name": "sample", "namespace": namespace.name, "annotations": notes},
        "spec": {
            "enableInTreeAutoscaling": True,
            "headGroupSpec": head,
            "workerGroupSpecs": [workers],
        },
    }


def test_a_ray_cluster_manifest_runs_with_no_operator(namespace, tmp_path):
    driver = Driver(tmp_path, {})
    documents = [SETTINGS | {"data": {"GREETING": "hello"}}, ray_cluster(namespace)]
    driver.file.write_text(yaml.safe_dump_all(documents))
    (driver.home / ".kube").mkdir()
    (driver.home / ".kube/config").write_text(namespace.kubeconfig())
    before = namespace.contents()

    driver.up()
    controller = driver.start("autoscale")
    try:
        (worker,) = driver.await_workers(1)
    finally:
        controller.send_signal(signal.SIGINT)
        print(controller.communicate(timeout=60)[0])

    totals = {name: amounts["total"] for name, amounts in driver.status()["resources"].items()}
    assert (worker.node_type, totals["CPU"], totals["slot"]) == ("small", 2, 2)
    listens = "exec 3<>/dev/tcp/$(hostname -i)/7001"
    said = driver.exec(f"{listens} && echo $GREETING $RAY_HEAD_PORT", "--node", worker.name)
    assert said == "hello 6380\n"
    assert ("services", "sample-head-svc") in namespace.contents()

    driver.down()
    assert namespace.contents() == before
