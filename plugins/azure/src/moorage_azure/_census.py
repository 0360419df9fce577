"""The cluster's nodes, joined from five lists."""

from __future__ import annotations

import re
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from moorage.plugin import ClusterConfig, Host, Node, NodeState, NoPermissionError, tags
from moorage_azure import _cluster_file as file
from moorage_azure import _resources as arm
from moorage_azure._api import Api
from moorage_azure._resources import Json, dig
from moorage_azure._states import judge, power_of

GRACE_S = 600
"""How long parts may wait for their VM, which another process may be about to create."""


@dataclass(frozen=True)
class Notes:
    """What a listing hands on to the other hooks."""

    vm: Json | None = None
    power: str = ""
    subnet: str | None = None
    parts: Mapping[str, Json] = field(default_factory=dict)
    """By type, what was made for the node."""

    @staticmethod
    def of(node: Node) -> Notes:
        notes: Notes = node.data.get("notes", Notes())
        return notes


class Census:
    def __init__(self, api: Api, config: ClusterConfig) -> None:
        self._api = api
        self._config = config
        self.failed_launches: set[str] = set()
        """Their parts need no grace."""

    def nodes(self, grace_s: float = GRACE_S) -> list[Node]:
        vms = {vm["id"].lower(): vm for vm in self._api.in_group(arm.VM)}
        parts = {k: {p["id"].lower(): p for p in self._api.in_group(k)} for k in arm.PARTS}
        for interface in parts[arm.INTERFACE].values():
            # Pages can shift under a listing, and a VM that is left out would count as gone.
            holder = arm.holder_of(interface)
            missed = holder and holder not in vms and self._is_ours(interface)
            if missed and (vm := self._api.get(interface["properties"]["virtualMachine"]["id"])):
                vms[holder] = vm
        ours = {key: vm for key, vm in vms.items() if self._is_ours(vm)}
        views = self._views() if ours else {}
        nodes = [self._node(vm, views.get(key, []), parts) for key, vm in ours.items()]
        names = {vm["name"].lower() for vm in vms.values()}
        return [*nodes, *self._orphans(parts, names, grace_s)]

    def statuses(self, vm_id: str) -> list[Json]:
        return list(dig(self._api.get(f"{vm_id}/instanceView"), "statuses") or ())

    def _is_ours(self, resource: Json) -> bool:
        found = arm.tags_of(resource)
        managed = found.get(tags.ROLE) in (tags.HEAD, tags.WORKER)
        return managed and found.get(tags.CLUSTER) == self._config.name

    def _views(self) -> dict[str, list[Json]]:
        try:
            vms = self._api.in_subscription(arm.VM, {"statusOnly": "true"})
        except NoPermissionError:
            return {}
        path = ("properties", "instanceView", "statuses")
        return {vm["id"].lower(): dig(vm, *path) or [] for vm in vms}

    def _node(self, vm: Json, statuses: list[Json], parts: dict[str, dict[str, Json]]) -> Node:
        if not power_of(statuses) and arm.provisioning_state(vm) not in ("creating", "deleting"):
            statuses = self.statuses(vm["id"])

        def part(kind: str, reference: Json | None) -> Json:
            return parts[kind].get(str(dig(reference, "id")).lower(), {})

        references = dig(vm, "properties", "networkProfile", "networkInterfaces") or [None]
        primary = next((r for r in references if dig(r, "properties", "primary")), references[0])
        interface = part(arm.INTERFACE, primary)
        ip = dig(interface, "properties", "ipConfigurations", 0, "properties")
        address = part(arm.ADDRESS, dig(ip, "publicIPAddress"))
        disk = part(arm.DISK, dig(vm, "properties", "storageProfile", "osDisk", "managedDisk"))
        held = {arm.INTERFACE: interface, arm.ADDRESS: address, arm.DISK: disk}
        own = {k: p for k, p in held.items() if p and _was_made_for(vm["name"], p["name"])}
        verdict = judge(vm, statuses, caches=file.caches(self._config))
        return Node(
            vm["name"],
            verdict.state,
            self._given_tags(vm),
            (Host(0, dig(ip, "privateIPAddress"), dig(address, "properties", "ipAddress")),),
            dig(vm, "zones", 0),
            verdict.detail,
            verdict.error,
            {"notes": Notes(vm, power_of(statuses), dig(ip, "subnet", "id"), own)},
        )

    def _orphans(
        self, parts: dict[str, dict[str, Json]], vm_names: set[str], grace_s: float
    ) -> Iterator[Node]:
        groups: dict[str, dict[str, Json]] = defaultdict(dict)
        for kind, of_kind in parts.items():
            for part in of_kind.values():
                found = arm.tags_of(part)
                name = found.get(tags.NAME, "")
                # The name too must fit, since a copy of a disk may have its tags.
                ours = self._is_ours(part) and tags.FORMAT in found
                if not ours or name.lower() in vm_names or not _was_made_for(name, part["name"]):
                    continue
                own_interface = groups[name].get(arm.INTERFACE, {}).get("id", "").lower()
                if arm.holder_of(part) in ("", own_interface):
                    groups[name][kind] = part
        for name, group in groups.items():
            ages = [_age_s(part) for part in group.values()]
            if ages and (not grace_s or name in self.failed_launches or min(ages) >= grace_s):
                detail = f"no VM, only {', '.join(part['name'] for part in group.values())}"
                given = self._given_tags(next(iter(group.values())))
                data = {"notes": Notes(parts=group)}
                yield Node(name, NodeState.LOST, given, detail=detail, data=data)

    def _given_tags(self, resource: Json) -> dict[str, str]:
        found = arm.tags_of(resource)
        node_type = self._config.node_types.get(found.get(tags.NODE_TYPE, ""))
        users = (key for key in file.user_tags(self._config, node_type) if key[:4] != "ray-")
        added = {arm.CREATED, arm.RESUMED, arm.KEYS, *users}
        return {key: value for key, value in found.items() if key not in added}


def _age_s(part: Json) -> float:
    created = arm.tags_of(part).get(arm.CREATED, "")
    return time.time() - (int(created) if created.isdecimal() else 0)


def _was_made_for(vm: str, part: str) -> bool:
    """Tell Moorage's and Ray's names from those of what the user has attached since."""
    vm, part = vm.lower(), part.lower()
    if part in (vm + suffix for suffix in arm.PARTS.values()):
        return True
    if rays := re.fullmatch(r"(.+)-(?:nic-public|nic|ip)(\d+)", part):
        return rays[1] + rays[2] == vm
    return bool(re.fullmatch(rf"{re.escape(vm)}_(osdisk_1|disk1)_[0-9a-f]+", part))
