import docker
import pytest

from moorage.testing import ProviderContract
from tests.lab.docker import tools_image

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def engine(add_shared_engine):
    started = add_shared_engine(images=[tools_image()])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DOCKER_HOST", started.url)
        yield started


class TestDocker(ProviderContract):
    @pytest.fixture
    def cluster_file(self, engine):
        small = {"resources": {"memory": 1 << 30}}
        return {
            "provider": {"type": "docker"},
            "docker": {"image": tools_image().name},
            "available_node_types": {"head": small, "worker": small},
        }

    @pytest.fixture
    def inventory(self, engine):
        with docker.APIClient(engine.url) as api:
            yield lambda: [
                *(each["Id"] for each in (*api.containers(all=True), *api.networks())),
                *(each["Name"] for each in api.volumes()["Volumes"] or ()),
            ]
