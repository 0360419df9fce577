import pytest

from moorage.testing import ProviderContract
from tests.azure.world import vm

pytestmark = pytest.mark.slow


class TestAzure(ProviderContract):
    runs_commands = False

    @pytest.fixture
    def cluster_file(self, azure):
        azure.create_s, azure.delete_s, azure.page_size = 3, 2, 2
        return {
            "provider": azure.provider(cache_stopped_nodes=True),
            "auth": {"ssh_user": "ubuntu"},
            "available_node_types": {"head": {"node_config": vm()}, "cpu": {"node_config": vm()}},
        }

    @pytest.fixture
    def inventory(self, azure):
        return azure.contents

    @pytest.fixture
    def sleep(self, world):
        return lambda seconds: world.sleep(max(seconds, 3))
