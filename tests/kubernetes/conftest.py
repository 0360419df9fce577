import pytest

from tests.kubernetes.world import pod_world
from tests.lab.kubernetes import Namespace


@pytest.fixture
def namespace(kubernetes):
    with Namespace(kubernetes.plane) as namespace:
        yield namespace


@pytest.fixture
def world(tmp_path, namespace):
    with pod_world(tmp_path, namespace) as world:
        yield world
