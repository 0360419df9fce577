"""Drives the provider's hooks as the core does."""

import json
import secrets
from pathlib import Path

import pluggy
import psutil

from moorage._hooks import cluster_specs
from moorage.plugin import (
    ClusterConfig,
    Command,
    Context,
    HostEnv,
    Launch,
    NodeType,
    Shell,
    hookimpl,
    tags,
)
from moorage_process._plugin import moorage_providers

(PROVIDER,) = moorage_providers()


class _DefaultEnv:
    @hookimpl
    def moorage_build_env(self, node_type, machine):
        return HostEnv(resources={**machine.resources, **node_type.resources})


class Cluster:
    def __init__(self, state_dir, **settings):
        self.config = ClusterConfig("test", {"type": "process", **settings}, "head", {}, 9)
        self.context = Context(self.config, Path(state_dir), ssh=None)
        self.state = str(state_dir)
        self.token = secrets.token_hex(16)
        self._types = {}
        self._plugins = pluggy.PluginManager("moorage")
        self._plugins.add_hookspecs(cluster_specs)
        self._plugins.register(_DefaultEnv())
        self._plugins.register(PROVIDER.factory(self.context))
        self._plugins.check_pending()

    def call(self, hook, **arguments):
        return getattr(self._plugins.hook, f"moorage_{hook}")(context=self.context, **arguments)

    def nodes(self):
        return {node.name: node for node in self.call("list_nodes")}

    def create(self, name, hosts=1, resources=None, **more_tags):
        role = tags.HEAD if name == "head" else tags.WORKER
        node_type = self._types[name] = NodeType(name, {"hosts": hosts}, resources or {})
        launch = Launch(name, node_type, {tags.ROLE: role, **more_tags})
        assert self.call("create_node", launch=launch).done()
        return self.nodes()[name]

    def terminate(self, node):
        assert self.call("terminate_node", node=node, purge=False).done()

    def clean_up(self):
        return self.call("clean_up_cluster", purge=False)

    def shell(self, node, index=0):
        return Shell(self.call("connect_host", node=node, host=node.hosts[index]))

    def run(self, node, script, index=0, **options):
        command = Command(script, **{"login": True, **options})
        return self.shell(node, index).check(command, "run it", timeout_s=180).decode().strip()

    def start_ray(self, node, index=0, commands=None, head_port=None):
        store = "mkdir -p ~/.ray && cat >~/.ray/auth_token"
        self.run(node, store, index, stdin=self.token.encode(), login=False)
        node_type = self._types[node.name]
        machine = self.call("describe_node_type", node_type=node_type, offline=True)
        env = self.call(
            "build_env", node=node, host=node.hosts[index], node_type=node_type, machine=machine
        )
        variables = {
            **env.variables,
            "RAY_OVERRIDE_RESOURCES": json.dumps(env.resources),
            "RAY_OVERRIDE_LABELS": json.dumps({"host": f"{node.name}-{index}"}),
            "RAY_AUTH_MODE": "token",
            "RAY_HEAD_IP": node.hosts[0].internal_ip,
        }
        if node.is_head:
            variables["RAY_enable_autoscaler_v2"] = "1"
        else:
            variables["RAY_HEAD_PORT"] = str(head_port)
        role = "head" if node.is_head else "worker"
        for script in commands or PROVIDER.defaults({})[f"{role}_start_ray_commands"]:
            self.run(node, script, index, variables=variables, unattended=True)

    def head_port(self, head):
        address = self.run(head, 'cat "${RAY_TMPDIR:-/tmp}/ray/ray_current_cluster"')
        return int(address.rpartition(":")[2])


def agent(node, index=0):
    return psutil.Process(node.data["hosts"][index]["pid"])


def lives(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
