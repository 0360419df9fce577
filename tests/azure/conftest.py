import pytest

from tests.azure.world import azure_world


@pytest.fixture
def world(tmp_path):
    with azure_world(tmp_path) as world:
        yield world


@pytest.fixture
def azure(world):
    return world.azure
