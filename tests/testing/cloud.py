"""A provider in memory that keeps the contract, for tests to break."""

from dataclasses import replace

from moorage.plugin import (
    FINISHED,
    Host,
    LocalConnection,
    Machine,
    Node,
    NodeState,
    NotFoundError,
    Provider,
    hookimpl,
)
from moorage.plugin import tags as names

FILE = {"provider": {"type": "toy"}, "available_node_types": {"head": {}, "worker": {}}}
TEMPLATE = "provider: {type: toy}\navailable_node_types: {head: {}}\n"


class Cloud:
    """The account, and also the plugin. `kind` is the class that has the cluster's hooks."""

    def __init__(self, kind, home):
        self.kind, self.home = kind, home
        self.nodes, self.disks, self.networks = {}, set(), set()

    def inventory(self):
        kinds = {"node": self.nodes, "disk": self.disks, "network": self.networks}
        return [(kind, name) for kind, found in kinds.items() for name in found]

    @hookimpl
    def moorage_providers(self):
        def factory(context):
            return Plugged(self.kind(self, context))

        return [Provider(name="toy", factory=factory, template=self.kind.template)]


class Sound:
    template = TEMPLATE

    def __init__(self, cloud, context):
        self.cloud, self.context, self.cluster = cloud, context, context.config.name

    def owns(self, cluster):
        return cluster == self.cluster

    def list(self):
        return [n for n in self.cloud.nodes.copy().values() if self.owns(n.tags[names.CLUSTER])]

    def name(self, unique):
        return None

    def describe(self, offline):
        return Machine(zones=("a",))

    def create(self, launch):
        hosts = (Host(0, "10.0.0.1"),)
        node = Node(launch.name, NodeState.RUNNING, dict(launch.tags), hosts, launch.zone)
        if launch.resume:
            self.cloud.nodes[launch.name] = node
        self.cloud.nodes.setdefault(launch.name, node)
        self.cloud.disks.add(launch.name)

    def change(self, name, **fields):
        if name not in self.cloud.nodes:
            raise NotFoundError(name)
        self.cloud.nodes[name] = replace(self.cloud.nodes[name], **fields)

    def tag(self, node, tags):
        self.change(node.name, tags={**self.cloud.nodes.get(node.name, node).tags, **tags})

    def stop(self, node):
        self.change(node.name, state=NodeState.STOPPED)

    def delete(self, node):
        self.cloud.nodes.pop(node.name, None)
        self.cloud.disks.discard(node.name)

    def connect(self):
        return LocalConnection(self.cloud.home)

    def prepare(self):
        self.cloud.networks.add(self.cluster)
        return {}

    def admit(self):
        return []

    def clean_up(self):
        self.cloud.networks.discard(self.cluster)
        return []

    def checks(self):
        return []


class Plugged:
    """Keeps pluggy's marks apart from the methods that tests override."""

    def __init__(self, does):
        self._does = does

    @hookimpl
    def moorage_list_nodes(self):
        return self._does.list()

    @hookimpl
    def moorage_node_name(self, unique):
        return self._does.name(unique)

    @hookimpl
    def moorage_describe_node_type(self, offline):
        return self._does.describe(offline)

    @hookimpl
    def moorage_create_node(self, launch):
        return self._does.create(launch) or FINISHED

    @hookimpl
    def moorage_tag_node(self, node, tags):
        return self._does.tag(node, tags) or FINISHED

    @hookimpl
    def moorage_terminate_node(self, node, purge):
        return (self._does.delete if purge else self._does.stop)(node) or FINISHED

    @hookimpl
    def moorage_connect_host(self):
        return self._does.connect()

    @hookimpl
    def moorage_prepare_cluster(self):
        return self._does.prepare()

    @hookimpl
    def moorage_admit_controller(self):
        return self._does.admit()

    @hookimpl
    def moorage_clean_up_cluster(self):
        return self._does.clean_up()

    @hookimpl
    def moorage_doctor_checks(self):
        return self._does.checks()
