"""The end of `down`: orphans, and then what the cluster's nodes shared."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from moorage.plugin import Context, Leftover, Node, NodeState, ProviderError, steps
from moorage_azure import _cluster_file as file
from moorage_azure import _resources as arm
from moorage_azure._api import Api
from moorage_azure._census import Census, Notes
from moorage_azure._errors import InUseError
from moorage_azure._fleet import Fleet
from moorage_azure._identity import assignment_of, named_identity
from moorage_azure._operations import delete, together
from moorage_azure._resources import Json
from moorage_azure._shared import rays_name

_STEP_S = 300
"""Longer than Azure reserves the interface of a VM that it failed to create."""


class CleanUp:
    def __init__(self, api: Api, context: Context, census: Census, fleet: Fleet) -> None:
        self._api = api
        self._context = context
        self._census = census
        self._fleet = fleet
        self._left: list[Leftover] = []

    def run(self, *, purge: bool) -> list[Leftover]:
        steps.complete(self._all(purge), "cleaning up", timeout_s=3600)
        return self._left

    def _all(self, purge: bool) -> steps.Work[None]:
        nodes = yield from steps.ask(lambda: self._census.nodes(grace_s=0))
        kept = [] if purge else [node for node in nodes if self._is_kept(node)]
        going = [node for node in nodes if node not in kept]
        billed = [node for node in kept if Notes.of(node).power != "deallocated"]
        if going:
            self._context.announce(f"deleting what is left of {len(going)} node(s)")
            yield from together(self._try(n.name, self._fleet.delete(n)) for n in going)
            yield from self._confirm_gone(going)
        yield from together(self._try(n.name, self._fleet.deallocate(n)) for n in billed)
        self._left += [part for node in kept for part in _billed_parts(node)]

        # A network holds on to its security group.
        for kind in (arm.NETWORK, arm.SECURITY_GROUP):
            yield from self._try(kind, self._remove_all(kind, keep=bool(kept)), 3 * _STEP_S)
        if not kept:
            yield from self._try("managed identities", self._remove_identities(), 3 * _STEP_S)
            return
        for identity in (yield from self._own(arm.IDENTITY)):
            self._keep(identity)

    def _is_kept(self, node: Node) -> bool:
        cached = file.caches(self._context.config) and node.state is not NodeState.LOST
        deleting = arm.provisioning_state(Notes.of(node).vm) == "deleting"
        return node.state is NodeState.STOPPED or (cached and not deleting)

    def _confirm_gone(self, removed: Sequence[Node]) -> steps.Work[None]:
        names = {node.name for node in removed} - {leftover.name for leftover in self._left}
        for node in (yield from steps.ask(lambda: self._census.nodes(grace_s=0))):
            if node.name in names:
                self._left.append(Leftover(node.name, f"Azure still lists it: {node.detail}"))

    def _remove_all(self, kind: str, *, keep: bool) -> steps.Work[None]:
        for resource in (yield from self._own(kind)):
            if keep:
                self._keep(resource)
            else:
                yield from self._try(resource["name"], self._remove_unless_used(resource))

    def _remove_unless_used(self, resource: Json) -> steps.Work[None]:
        try:
            yield from self._remove(resource["id"])
        except InUseError as error:
            # With nothing of ours left, it serves someone else, which is no failure.
            others = all(leftover.kept for leftover in self._left)
            reason = f"It is still in use. {error.cause}"
            self._left.append(Leftover(resource["name"], reason, kept=others))

    def _remove_identities(self) -> steps.Work[None]:
        api = self._api
        config = self._context.config
        listed = yield from steps.ask(lambda: api.in_group(arm.IDENTITY))
        own = [identity for identity in listed if arm.is_made_for(identity, config.name)]
        # Ray's identity and the user's stay, but lose a role that Moorage gave them.
        rays = [one for one in listed if one["name"] == rays_name(config, "msi")]
        identities = {identity["id"].lower(): identity for identity in (*own, *rays)}
        named = named_identity(api, self._context)
        if named and (found := (yield from steps.ask(lambda: api.get(named)))):
            identities.setdefault(found["id"].lower(), found)
        vms = yield from steps.ask(lambda: api.in_group(arm.VM))
        users = {key.lower(): vm["name"] for vm in vms for key in arm.identities_of(vm)}
        for key, identity in identities.items():
            if key not in users:
                yield from self._try(identity["name"], self._remove_identity(identity))
            elif identity in own:
                reason = f"The VM {users[key]} still uses it."
                self._left.append(Leftover(identity["name"], reason, kept=True))

    def _remove_identity(self, identity: Json) -> steps.Work[None]:
        """The role goes first, since only the identity leads to it."""
        assignment = assignment_of(self._api, identity)
        if (yield from steps.ask(lambda: self._api.get(assignment))):
            yield from self._remove(assignment, f"the role of {identity['name']}")
        if arm.is_made_for(identity, self._context.config.name):
            yield from self._remove(identity["id"])

    def _remove(self, resource_id: str, name: str = "") -> steps.Work[None]:
        self._context.announce(f"deleting {name or arm.name_of(resource_id)}")
        yield from delete(self._api, resource_id)
        while (yield from steps.ask(lambda: self._api.get(resource_id))):
            yield None

    def _own(self, kind: str) -> steps.Work[list[Json]]:
        found = yield from steps.ask(lambda: self._api.in_group(kind))
        return [one for one in found if arm.is_made_for(one, self._context.config.name)]

    def _keep(self, resource: Json) -> None:
        reason = "The stopped VMs need it. It costs nothing."
        self._left.append(Leftover(resource["name"], reason, kept=True))

    def _try(
        self, name: str, work: steps.Work[None], timeout_s: float = _STEP_S
    ) -> steps.Work[None]:
        try:
            yield from steps.within(work, "removing it", timeout_s)
        except ProviderError as error:
            self._left.append(Leftover(name, str(error)))


def _billed_parts(node: Node) -> Iterator[Leftover]:
    parts = Notes.of(node).parts
    size_gb = arm.dig(parts, arm.DISK, "properties", "diskSizeGB")
    disk = f"{size_gb} GB disk" if size_gb else "disk"
    for kind, what in ((arm.DISK, disk), (arm.ADDRESS, "public address")):
        if kind in parts:
            reason = f"The {what} of {node.name} is kept, and still billed."
            yield Leftover(parts[kind]["name"], reason, kept=True)
