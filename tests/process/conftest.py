import pytest

from tests.process.machine import Cluster


@pytest.fixture
def cluster(tmp_path):
    cluster = Cluster(tmp_path / "it's a $state")
    yield cluster
    assert cluster.clean_up() == []
