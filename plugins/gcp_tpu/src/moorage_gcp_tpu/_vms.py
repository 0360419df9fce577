"""Compute Engine instances as nodes."""

from __future__ import annotations

import re
import uuid
from collections.abc import Mapping
from typing import Any

from moorage.plugin import BadRequestError, Host, Node, NodeState, NotFoundError, tags
from moorage_gcp_tpu import _cluster_file as file
from moorage_gcp_tpu import _labels
from moorage_gcp_tpu._api import Api, Json
from moorage_gcp_tpu._fleet import Fleet, Notes
from moorage_gcp_tpu._operations import Sent, Step
from moorage_gcp_tpu._vm_request import Order, as_items, vm_body

# TERMINATED means stopped, not deleted.
_AT_REST = ("TERMINATED", "STOPPED", "SUSPENDED")
_STATES = {
    "PENDING": NodeState.QUEUED,
    "RUNNING": NodeState.RUNNING,
    **dict.fromkeys(("PROVISIONING", "STAGING", "REPAIRING"), NodeState.STARTING),
    **dict.fromkeys(
        ("PENDING_STOP", "STOPPING", "SUSPENDING", "DEPROVISIONING"), NodeState.TERMINATING
    ),
}


def everywhere(api: Api, kind: str, cluster: str) -> tuple[list[Json], set[str]]:
    """List a cluster's instances or disks in all zones, and the places that did not answer."""
    found: dict[tuple[str, str], Json] = {}
    silent: set[str] = set()
    mine = f'labels.{tags.CLUSTER} = "{_labels.value_for(cluster)}"'
    method = f"{kind}.aggregatedList"
    for page in api.pages("compute", method, project=api.project, filter=mine, maxResults=500):
        silent.update(page.get("unreachables", ()))
        for place, scope in page.get("items", {}).items():
            found.update({(place, item["name"]): item for item in scope.get(kind, ())})
            if scope.get("warning", {}).get("code") == "UNREACHABLE":
                silent.add(place)
    return list(found.values()), {file.last_part(place) for place in silent}


class Vms(Fleet):
    def list(self) -> tuple[list[Node], set[str]]:
        instances, silent = everywhere(self._api, "instances", self._cluster)
        return [node for node in map(self._node, instances) if node], silent

    def create(self, node_config: Mapping[str, Any], order: Order) -> Step:
        source = node_config.get("sourceInstanceTemplate")
        body = vm_body(node_config, order, self._template(source) if source else {})

        def insert(request_id: str) -> Sent:
            options = {"requestId": request_id, "sourceInstanceTemplate": source}
            sent = self._api.compute("instances.insert", zone=order.zone, body=body, **options)
            return Sent(self._api, "compute", sent)

        def get() -> Json:
            return self._api.compute("instances.get", zone=order.zone, instance=order.name)

        return self._creating(order, insert, get)

    def delete(self, node: Node) -> Step:
        return lambda _: self._send("delete", node)

    def stop(self, node: Node) -> Step:
        return lambda _: self._send("stop", node)

    def start(self, node: Node) -> Step:
        def step(_: int) -> Sent | None:
            status = self._read(node)["status"]
            if _STATES.get(status) in (NodeState.STARTING, NodeState.RUNNING):
                return None
            return self._send("resume" if status == "SUSPENDED" else "start", node)

        return step

    def _read(self, node: Node) -> Json:
        return self._api.compute("instances.get", zone=node.zone, instance=node.name)

    def _write_labels(self, node: Node, current: Json, labels: Mapping[str, str]) -> Sent:
        body = {"labels": labels, "labelFingerprint": current["labelFingerprint"]}
        return self._send("setLabels", node, body=body)

    def _write_metadata(self, node: Node, current: Json, metadata: Mapping[str, str]) -> Sent:
        body = {"items": as_items(metadata), "fingerprint": current["metadata"]["fingerprint"]}
        return self._send("setMetadata", node, body=body)

    def _send(self, verb: str, node: Node, **arguments: Any) -> Sent:
        # httplib2 sends a request again by itself when a connection drops.
        arguments |= {"zone": node.zone, "instance": node.name, "requestId": str(uuid.uuid4())}
        return Sent(self._api, "compute", self._api.compute(f"instances.{verb}", **arguments))

    def _template(self, path: str) -> Json:
        place = dict(re.findall(r"(project|region)s/([^/]+)", path))
        method = "regionInstanceTemplates.get" if "region" in place else "instanceTemplates.get"
        try:
            template = self._api.compute(method, instanceTemplate=file.last_part(path), **place)
        except NotFoundError as error:
            raise BadRequestError(error.cause, "Check sourceInstanceTemplate.") from None
        return dict(template["properties"])

    def _node(self, instance: Json) -> Node | None:
        found = self._tags_if_ours(instance)
        # A slice's hosts may be listed here too, with the slice's labels and this one.
        if found is None or "tpu_cores" in found:
            return None
        interface = (instance.get("networkInterfaces") or [{}])[0]
        access = (interface.get("accessConfigs") or [{}])[0]
        spot = file.is_spot(instance)
        local_disks = any(disk.get("type") == "SCRATCH" for disk in instance.get("disks", ()))
        status = instance.get("status", "")
        never_ran = status in ("PROVISIONING", "STAGING") and "lastStopTimestamp" not in instance
        notes = Notes(
            instance["labels"],
            file.metadata_of(instance).get("ssh-keys", ""),
            spot,
            can_stop=not (spot or local_disks or never_ran),
            network=interface.get("network", ""),
            subnetwork=interface.get("subnetwork", ""),
            account=(instance.get("serviceAccounts") or [{}])[0].get("email", ""),
        )
        state = _STATES.get(status, NodeState.UNREACHABLE)
        detail = "" if status == "RUNNING" else instance.get("statusMessage") or status.lower()
        if status in _AT_REST:
            state = self._state_when_stopped(notes, found)
            detail = "preempted" if spot else "stopped"
        hosts = (Host(0, interface.get("networkIP"), access.get("natIP")),)
        zone = file.last_part(instance["zone"])
        return Node(instance["name"], state, found, hosts, zone, detail, data={"notes": notes})
