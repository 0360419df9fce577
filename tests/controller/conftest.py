import pytest

from tests.support.fake_world import World


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)
