"""The cluster's hooks."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from moorage.plugin import (
    FINISHED,
    BadRequestError,
    Check,
    Connection,
    Context,
    Host,
    HostEnv,
    HostUnreachableError,
    Launch,
    Leftover,
    Machine,
    Node,
    NodeState,
    NodeType,
    NotFoundError,
    Operation,
    ProviderError,
    hookimpl,
    steps,
)
from moorage_azure import _cluster_file as file
from moorage_azure import _doctor
from moorage_azure import _resources as arm
from moorage_azure._api import Api
from moorage_azure._census import Census, Notes
from moorage_azure._clean_up import CleanUp
from moorage_azure._fleet import Fleet
from moorage_azure._identity import set_up_identity
from moorage_azure._keys import accepted_keys, add_keys, lacking
from moorage_azure._operations import together
from moorage_azure._requests import Order
from moorage_azure._resources import Json
from moorage_azure._shared import Shared
from moorage_azure._sizes import Sizes


class Azure:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._config = context.config
        self._api = api = Api(context)
        self._census = Census(api, context.config)
        self._fleet = Fleet(api, context, self._census)
        self._sizes = Sizes(api, context)
        self._prepared = context.prepared

    @hookimpl
    def moorage_list_nodes(self) -> Sequence[Node]:
        return self._census.nodes()

    @hookimpl
    def moorage_describe_node_type(self, node_type: NodeType, offline: bool) -> Machine:
        return self._sizes.describe(node_type, offline=offline)

    @hookimpl(wrapper=True)
    def moorage_build_env(
        self, node: Node, node_type: NodeType
    ) -> Generator[None, HostEnv, HostEnv]:
        env = yield
        # A node that exists is what it is, whatever its type has become in the file.
        settings = arm.dig(Notes.of(node).vm, "properties") or file.parameters_of(node_type)
        variables = {
            "RAY_NODE_MARKET_TYPE": "spot" if file.is_spot(settings) else "on-demand",
            "RAY_NODE_REGION": file.location_of(self._config),
        }
        return replace(env, variables={**env.variables, **variables})

    @hookimpl
    def moorage_create_node(self, launch: Launch) -> Operation:
        if launch.resume:
            return steps.start(self._fleet.resume(launch, launch.resume))
        if "subnet" not in self._prepared:
            raise BadRequestError("The cluster's network is not set up.", "Run `moorage up`.")
        order = Order(self._config, launch, self._prepared, accepted_keys(self._context))
        return steps.start(self._fleet.create(order))

    @hookimpl
    def moorage_terminate_node(self, node: Node, purge: bool) -> Operation:
        if purge or node.state is NodeState.LOST or not file.caches(self._config):
            return steps.start(self._fleet.delete(node))
        if node.state is NodeState.TERMINATING or Notes.of(node).power == "deallocated":
            return FINISHED
        return steps.start(self._fleet.deallocate(node))

    @hookimpl
    def moorage_tag_node(self, node: Node, tags: Mapping[str, str]) -> Operation:
        return steps.start(self._fleet.tag(self._api.id_of(arm.VM, node.name), tags))

    @hookimpl
    def moorage_connect_host(self, node: Node, host: Host) -> Connection:
        public = not self._context.on_head and file.has_public_address(
            self._config, head=node.is_head
        )
        address = (host.external_ip if public else None) or host.internal_ip
        if not address:
            raise HostUnreachableError(f"{node.name} has no address yet.")
        if not self._config.auth.get("ssh_user"):
            address = f"{file.DEFAULT_USER}@{address}"
        return self._context.ssh.connect(node.host_id(host), address)

    @hookimpl
    def moorage_prepare_cluster(self) -> Mapping[str, Any]:
        self._prepared = steps.complete(self._prepare(), "preparing the cluster")
        return self._prepared

    @hookimpl
    def moorage_admit_controller(self, nodes: Sequence[Node], public_key: str) -> Sequence[str]:
        """Stopped workers get the key when they are resumed."""
        up = (NodeState.RUNNING, NodeState.STARTING)
        workers = [node for node in nodes if not node.is_head and node.state in up]
        return steps.complete(self._admit(workers, public_key), "adding the controller's SSH key")

    @hookimpl
    def moorage_clean_up_cluster(self, purge: bool) -> Sequence[Leftover]:
        return CleanUp(self._api, self._context, self._census, self._fleet).run(purge=purge)

    @hookimpl
    def moorage_doctor_checks(self) -> Iterable[Check]:
        return _doctor.checks(self._api, self._context)

    def _prepare(self) -> steps.Work[Json]:
        api, context = self._api, self._context
        own_key = accepted_keys(context)[0]
        sizes = yield from steps.ask(self._sizes.for_the_controller)
        nodes = yield from steps.ask(self._census.nodes)
        gone = (NodeState.LOST, NodeState.TERMINATING)
        heads = [node for node in nodes if node.is_head and node.state not in gone]
        heads.sort(key=lambda node: node.state is not NodeState.RUNNING)
        head = Notes.of(heads[0]) if heads else Notes()

        shared = Shared(api, context)
        yield from shared.group()
        # The identity is first, so that its role has the longest time to take hold.
        identity = yield from set_up_identity(api, context, shared, head.vm)
        security_group = yield from shared.security_group()
        subnet = yield from shared.subnet(security_group, head.subnet)
        running = [node for node in heads if node.state is NodeState.RUNNING]
        for warning in (yield from self._admit(running, own_key)):
            context.announce(warning)
        network = {"subnet": subnet, "security_group": security_group}
        return {"subscription_id": api.subscription, "sizes": sizes, **network, **identity}

    def _admit(self, nodes: Sequence[Node], key: str) -> steps.Work[list[str]]:
        warnings = []

        def admit(vm: Json) -> steps.Work[None]:
            try:
                yield from add_keys(self._api, self._context, vm, [key])
            except NotFoundError:
                pass
            except ProviderError as error:
                warnings.append(f"{vm['name']} could not be given an SSH key. {error}")

        vms = [vm for node in nodes if (vm := Notes.of(node).vm) and lacking(vm, [key])]
        if vms:
            self._context.announce(f"adding an SSH key to {len(vms)} VM(s)")
        yield from together(map(admit, vms))
        return warnings
