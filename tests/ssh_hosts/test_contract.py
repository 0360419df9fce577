import pytest

from moorage.testing import ProviderContract

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def hosts(lab):
    added = [lab.add_host() for _ in range(3)]
    yield added
    for host in added:
        lab.remove_host(host)


class TestLocal(ProviderContract):
    @pytest.fixture
    def cluster_file(self, lab, hosts):
        head, *workers = (host.name for host in hosts)
        provider = {"type": "local", "head_ip": head, "worker_ips": workers}
        return {"provider": provider, "auth": lab.auth()}

    @pytest.fixture
    def neighbour_file(self, lab, hosts):
        """Its head is on a host that the other file lists as a worker."""
        return {"provider": {"type": "local", "head_ip": hosts[-1].name}, "auth": lab.auth()}

    @pytest.fixture
    def inventory(self, hosts):
        def things():
            for host in hosts:
                yield from host.home.glob(".moorage/claims/*.json")
                keys = (host.home / ".ssh/authorized_keys").read_text().splitlines()
                yield from ((host.name, number, key) for number, key in enumerate(keys))

        return things
