"""The real controller, plugin and SDK on the fake project and a fake Ray, with a manual clock."""

import json
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from types import SimpleNamespace
from unittest.mock import patch

from moorage._config.load import load_config
from moorage._events.bus import Events
from moorage._hooks.blueprint import Blueprint
from moorage._hooks.catalog import installed
from moorage._hooks.cluster import Hooks
from moorage._launcher import patience, removal
from moorage._launcher.down import down
from moorage._launcher.session import Session
from moorage.plugin import Context, Host, Node, NodeState, steps, tags
from moorage_gcp_tpu import _access, _account, _api
from tests.gcp.fake.project import FakeGcp
from tests.support.fake_cloud import FakeCloud
from tests.support.fake_host import FakeConnection
from tests.support.fake_http import FakeServer
from tests.support.fake_world import World

OWN_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOwn own"
IMAGE = "projects/ubuntu-os-cloud/global/images/family/ubuntu-2204-lts"
HEAD_RESOURCE = "TPU-v4-16-head"
_one_server = cache(FakeServer)  # The SDK takes a fifth of a second to set up for a new address.


def vm(**config):
    disk = {"boot": True, "autoDelete": True, "initializeParams": {"sourceImage": IMAGE}}
    return {"machineType": "n2-standard-4", "disks": [disk], **config}


def tpu(type_name="v4-16", **config):
    return {"acceleratorType": type_name, "runtimeVersion": "tpu-ubuntu2204-base", **config}


def worker_types(**keys):
    """`vm`, `slice` (two hosts) and `queued` (the same, by a queued resource)."""
    configs = {"vm": vm(), "slice": tpu(), "queued": tpu(queued_resource=True)}
    return {name: {"node_config": config, **keys} for name, config in configs.items()}


def rays_labels(cluster, role, type_name):
    return {
        tags.CLUSTER: cluster,
        tags.NAME: f"ray-{cluster}-{role}",
        tags.ROLE: role,
        tags.NODE_TYPE: type_name,
        tags.STATUS: tags.UP_TO_DATE,
        "ray-launch-config": "0a" * 20,
    }


class Hosts(FakeCloud):
    """SSH to the project's machines. They let in only the keys in their metadata."""

    def __init__(self, gcp, ray, key):
        super().__init__(gcp.clock, ray)
        self._gcp, self._key = gcp, key
        self.after_effect = self._label_new_raylet

    def accepts_connections(self, name):
        self._gcp.catch_up()
        machines = self._gcp.machines.get(name, ())
        return machines and all(m.is_on and self._key in m.keys.get("ubuntu", ()) for m in machines)

    def connect(self, identity, address):
        name, _, index = identity.partition("/")
        node = Node(name, NodeState.RUNNING, {})
        return FakeConnection(self, node, Host(int(index or 0), address))

    def public_keys(self):
        return (self._key,)

    def forget(self, identity):
        self.ray.raylets.pop(identity, None)

    def _label_new_raylet(self):
        started = self.ran[-1]
        labels = json.loads(started.variables.get("RAY_OVERRIDE_LABELS", "{}"))
        self.ray.raylets[started.host_id].labels = labels


class GcpWorld(World):
    def __init__(self, folder):
        super().__init__(folder)
        self.catalog = installed()
        self.gcp = FakeGcp(_one_server(), self.clock)
        self.cloud = Hosts(self.gcp, self.ray, OWN_KEY)

    def sleep(self, seconds):
        self.now += seconds

    def write(self, types=None, *, provider=None, **top):
        """Write the cluster file. Until `prepare`, the project is untouched."""
        head = {"node_config": vm(), "resources": {"CPU": 0}, "max_workers": 0}
        self.file = {
            "cluster_name": "test",
            "provider": self.gcp.provider(**(provider or {})),
            "auth": {"ssh_user": "ubuntu"},
            "max_workers": 20,
            "idle_timeout_minutes": 1,
            "timeouts": {"start_s": 100, "heartbeat_s": 30},
            "head_node_type": "head",
            "available_node_types": {"head": head, **(types or worker_types())},
            "setup_commands": ["install"],
            "worker_start_ray_commands": ["ray start"],
            **top,
        }
        self.hooks = self.laptop()
        self.blueprint = Blueprint(self.hooks, offline=False)
        return self

    def prepare(self, *types, **keys):
        self.write(*types, **keys)
        self.prepared = self.hooks.prepare_cluster()
        return self

    def start(self, *types, **keys):
        self.prepare(*types, **keys)._load()
        return self.restart()

    def laptop(self, key=OWN_KEY):
        """Return the hooks as a command has them, on a machine that has no state."""
        folder = self.folder / f"laptop-{self.gcp.serial()}"
        config = load_config(self.file, self.catalog).config
        return Hooks(Context(config, folder, Hosts(self.gcp, self.ray, key)), self.catalog)

    def draft(self, type_name, zone=None, resume=None):
        node_type = self.blueprint.config.node_types[type_name]
        zone = zone or self.blueprint.machine(node_type).zones[0]
        head = type_name == "head"
        return self.blueprint.launch(node_type, head=head, zone=zone, creator="me", resume=resume)

    def launch(self, type_name, zone=None):
        """Create a node through the hooks, and return it as it is then listed."""
        launch = self.draft(type_name, zone)
        self.finish(self.hooks.create(launch))
        return self.listed()[launch.name]

    def finish(self, operation):
        for _ in range(100):
            if operation.done():
                return
            self.now += 10
        raise AssertionError("the operation never finished")

    def listed(self):
        return {node.name: node for node in self.hooks.list_nodes()}

    def down(self, *, purge=False):
        session = Session(self.laptop(), Events([self.events.append]))
        return down(session, workers_only=False, keep_min_workers=False, purge=purge, confirm=None)

    def preempt(self, name):
        for index in range(len(self.gcp.machines[name])):
            self.ray.raylets.pop(f"{name}/{index}" if index else name, None)
        is_vm = ("vm", name) in self.gcp.billed()
        (self.gcp.instances if is_vm else self.gcp.tpu).preempt(name)

    def run(self, seconds, step_s=10):
        """Deadlines count at most 10 s for an update, so longer steps would not use them up."""
        super().run(seconds, step_s)

    def until(self, condition, within_s=300, step_s=10):
        return super().until(condition, within_s, step_s)

    def until_ready(self, count, within_s=300):
        return super().until_ready(count, within_s)

    def _load(self):
        config = load_config(self.file, self.catalog).config
        context = Context(config, self.folder, self.cloud, on_head=True, prepared=self.prepared)
        self.blueprint = Blueprint(Hooks(context, self.catalog), offline=False).complete()
        self._bundle += 1


@contextmanager
def gcp_world(folder):
    """While it is open, whatever sleeps moves the world's clock instead."""
    world = GcpWorld(folder)
    manual = SimpleNamespace(sleep=world.sleep, monotonic=world.clock)
    with world.gcp, ExitStack() as stack:
        for module in (patience, removal, _access, _account, _api, steps):
            stack.enter_context(patch.object(module, "time", manual))
        stack.enter_context(patch.object(_api, "Budget", partial(_api.Budget, clock=world.clock)))
        yield world
