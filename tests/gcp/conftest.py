import pytest

from tests.gcp.world import gcp_world


@pytest.fixture
def world(tmp_path):
    with gcp_world(tmp_path) as world:
        yield world


@pytest.fixture
def gcp(world):
    return world.gcp
