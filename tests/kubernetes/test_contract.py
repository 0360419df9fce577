"""On the API server alone. The test stands in for the kubelet."""

import itertools
import time

import pytest

from moorage.testing import ProviderContract
from tests.kubernetes.world import NEVER_RUN, pod

pytestmark = pytest.mark.real


class TestKubernetes(ProviderContract):
    runs_commands = False

    @pytest.fixture
    def cluster_file(self, namespace, tmp_path):
        (kubeconfig := tmp_path / "kubeconfig").write_text(namespace.kubeconfig())
        single = pod(spec=NEVER_RUN)
        types = {
            "head": {"node_config": single},
            "pair": {"node_config": {**single, "numOfHosts": 2}},
        }
        provider = {"type": "kubernetes", "kubeconfig": str(kubeconfig)}
        return {"provider": provider, "available_node_types": types}

    @pytest.fixture
    def inventory(self, namespace):
        return namespace.contents

    @pytest.fixture
    def sleep(self, namespace):
        addresses = (f"10.89.0.{number}" for number in itertools.count(1))
        container = {"name": "ray", "ready": True, "state": {"running": {}}}

        def start_pods(seconds):
            pods = namespace.list("pods")
            waiting = [name for name in pods if pods[name]["status"]["phase"] == "Pending"]
            for name in waiting:
                status = {"phase": "Running", "containerStatuses": [container]}
                namespace.patch(
                    "pods", f"{name}/status", status=status | {"podIP": next(addresses)}
                )
            time.sleep(0 if waiting else seconds)

        return start_pods
