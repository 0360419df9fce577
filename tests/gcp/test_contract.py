import pytest

from moorage.testing import ProviderContract
from tests.gcp.world import tpu, vm

pytestmark = pytest.mark.slow

WORKERS = {"vm": vm(), "slice": tpu(), "queued": tpu(queued_resource=True)}


class TestGcp(ProviderContract):
    runs_commands = False

    @pytest.fixture(params=WORKERS)
    def cluster_file(self, request, gcp):
        gcp.create_s, gcp.delete_s, gcp.update_s, gcp.page_size = 3, 2, 1, 2
        types = {"head": {"node_config": vm()}, "worker": {"node_config": WORKERS[request.param]}}
        return {
            "provider": gcp.provider(cache_stopped_nodes=True),
            "auth": {"ssh_user": "ubuntu"},
            "available_node_types": types,
        }

    @pytest.fixture
    def inventory(self, gcp):
        return gcp.billed

    @pytest.fixture
    def sleep(self, world, gcp):
        def pass_time(seconds):
            with gcp.server.lock:
                world.sleep(max(seconds, 3))
                for path, queued in gcp.queues.all.items():
                    if queued["state"]["state"] == "WAITING_FOR_RESOURCES":
                        gcp.queues.grant(path.rpartition("/")[2])

        return pass_time
