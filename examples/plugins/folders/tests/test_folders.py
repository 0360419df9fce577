import pytest

from moorage.testing import ProviderContract


class TestFolders(ProviderContract):
    @pytest.fixture
    def cluster_file(self, tmp_path):
        return {
            "provider": {"type": "folders", "folder": str(tmp_path)},
            "available_node_types": {"head": {}, "worker": {}},
            "timeouts": {"start_s": 10},  # The longest that a test waits for anything.
        }

    @pytest.fixture
    def inventory(self, tmp_path):
        return tmp_path.iterdir
