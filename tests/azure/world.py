"""The real controller, plugin and SDKs on fakes of Azure and Ray, with a manual clock."""

import os
import pkgutil
import tempfile
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import moorage_azure
from moorage._config.load import load_config
from moorage._hooks.blueprint import Blueprint
from moorage._hooks.catalog import installed
from moorage._hooks.cluster import Hooks
from moorage._launcher import patience, removal
from moorage.plugin import Context, steps
from tests.azure.fake.sizes import SMALL
from tests.azure.fake.subscription import FakeAzure
from tests.gcp.world import OWN_KEY, GcpWorld, Hosts
from tests.support import sealed
from tests.support.fake_http import FakeServer
from tests.support.fake_world import World

IMAGE = {
    "imagePublisher": "Canonical",
    "imageOffer": "ubuntu-24_04-lts",
    "imageSku": "server",
    "imageVersion": "latest",
}
PARTS = ("vms", "disks", "nics", "ips")
"""The kinds of resource that make a node."""


def vm(size=SMALL, **parameters):
    return {"azure_arm_parameters": {"vmSize": size, **IMAGE, **parameters}}


def workers(config=None, **keys):
    return {"cpu": {"node_config": config or vm(), **keys}}


class AzureWorld(GcpWorld):
    """Commands call as the subscription's owner, and the controller as the head's identity."""

    def __init__(self, folder):
        World.__init__(self, folder)
        self.catalog = installed()
        self.azure = FakeAzure(_one_server(), self.clock)
        self.cloud = Hosts(self.azure, self.ray, OWN_KEY)

    def write(self, types=None, *, provider=None, **top):
        """Write the cluster file. Until `prepare`, the subscription is untouched."""
        head = {"node_config": vm(), "resources": {"CPU": 0}, "max_workers": 0}
        provider = {"cache_stopped_nodes": False, **(provider or {})}
        self.file = {
            "cluster_name": "test",
            "provider": {k: v for k, v in self.azure.provider(**provider).items() if v is not None},
            "auth": {"ssh_user": "ubuntu"},
            "max_workers": 20,
            "idle_timeout_minutes": 1,
            "timeouts": {"start_s": 600, "heartbeat_s": 30},
            "head_node_type": "head",
            "available_node_types": {"head": head, **(types or workers())},
            "setup_commands": ["install"],
            "worker_start_ray_commands": ["ray start"],
            **top,
        }
        self.hooks = self.laptop()
        self.blueprint = Blueprint(self.hooks, offline=False)
        return self

    def start(self, *types, **keys):
        """Do what `up` does, as far as a controller that has not yet updated."""
        self.head = self.prepare(*types, **keys).launch("head")
        return self.restart()

    def restart(self, folder=None):
        """The plugin forgets everything too, as it does in a new process."""
        with self._on_head():
            self._load()
        return super().restart(folder)

    def laptop(self, key=OWN_KEY):
        folder = self.folder / f"laptop-{self.azure.serial()}"
        config = load_config(self.file, self.catalog).config
        return Hooks(Context(config, folder, Hosts(self.azure, self.ray, key)), self.catalog)

    def draft(self, type_name="cpu", zone=None, resume=None):
        node_type = self.blueprint.config.node_types[type_name]
        zone = zone or next(iter(self.blueprint.machine(node_type).zones), None)
        head = type_name == "head"
        return self.blueprint.launch(node_type, head=head, zone=zone, creator="me", resume=resume)

    def preempt(self, name):
        self.ray.raylets.pop(name, None)
        with self.azure.server.lock:
            self.azure.vms.evict(name)

    def parts(self):
        """Return what exists of nodes, by kind and name."""
        return {key for key in self.azure.contents() if key[0] in PARTS}

    def orphans(self):
        """Return the disks, interfaces and addresses that no VM has."""
        azure, held = self.azure, set()
        azure.catch_up()
        for machine in azure.vms:
            nic = azure.vms.nic(machine)
            held |= {i.lower() for i in (*azure.vms.uses(machine), *azure.nics.uses(nic))}
        loose = (*azure.disks, *azure.nics, *azure.ips)
        return {each["name"] for each in loose if each["id"].lower() not in held}

    def _on_head(self):
        return patch.dict(os.environ, self.azure.gate.variables(self.head.name))

    def _updates(self, seconds, step_s):
        updates = super()._updates(seconds, step_s)
        while True:
            with self._on_head():
                spent_s = next(updates, None)
            if spent_s is None:
                return
            yield spent_s


@cache
def _one_server():
    folder = tempfile.TemporaryDirectory()
    server = FakeServer(tls_folder=Path(folder.name))
    server.folder = folder  # It is removed with its last reference.
    return server


def only_this_fake(azure):
    """Return a bare environment, where the fake is azure-identity's one source of credentials."""
    if not sealed.is_sealed():
        sealed.unavailable("Azure's credential chain runs only where there is no route out")
    # The SDKs also read all of it at each request, in search of proxies.
    needed = ("PATH", "HOME", "LANG", "TMPDIR", "CI", "MOORAGE_TESTS_", "RAY_USAGE_")
    kept = {name: value for name, value in os.environ.items() if name.startswith(needed)}
    return kept | azure.gate.variables()


@contextmanager
def azure_world(folder):
    """While it is open, whatever sleeps moves the world's clock instead."""
    world = AzureWorld(folder)
    manual = SimpleNamespace(sleep=world.sleep, monotonic=world.clock, time=world.clock)
    found = pkgutil.iter_modules(moorage_azure.__path__, "moorage_azure.")
    with world.azure, ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, only_this_fake(world.azure), clear=True))
        for module in (patience, removal, steps, *(import_module(each.name) for each in found)):
            if hasattr(module, "time"):
                stack.enter_context(patch.object(module, "time", manual))
        yield world
