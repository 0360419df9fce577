"""TPU slices as nodes. A slice and the queued resource that asked for it are one node."""

from __future__ import annotations

import uuid
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from moorage.plugin import (
    BadRequestError,
    Host,
    NoCapacityError,
    Node,
    NodeState,
    NoPermissionError,
    ProviderError,
    QuotaError,
    TransientError,
    tags,
)
from moorage_gcp_tpu import _cluster_file as file
from moorage_gcp_tpu._api import Json
from moorage_gcp_tpu._errors import Failure
from moorage_gcp_tpu._fleet import Fleet, Notes
from moorage_gcp_tpu._operations import Sent, Step
from moorage_gcp_tpu._slice_listing import QUEUE_STATES, STATES, joined, notes_on, wanted_node
from moorage_gcp_tpu._slice_request import location, queued_body, slice_body
from moorage_gcp_tpu._vm_request import Order

ALL_ZONES = "-"


class Slices(Fleet):
    def list(self, zone: str) -> list[Node]:
        # Requests come first: a slice that is made between the two lists is then in the second.
        requests = map(self._request, self._all("queuedResources", zone))
        nodes = {(node.zone, node.name): node for node in requests if node}
        for node in filter(None, map(self._node, self._all("nodes", zone))):
            key = (node.zone, node.name)
            nodes[key] = joined(node, nodes[key]) if key in nodes else node
        return list(nodes.values())

    def create(self, node_config: Mapping[str, Any], order: Order) -> Step:
        parent = location(order.project, order.zone)
        queued = file.queue_of(node_config) is not None
        body = queued_body(node_config, order) if queued else slice_body(node_config, order)

        def send(request_id: str) -> Sent:
            if not queued:
                return self._send("nodes.create", parent=parent, nodeId=order.name, body=body)
            ids = {"queuedResourceId": order.name, "requestId": request_id}
            return self._send("queuedResources.create", parent=parent, body=body, **ids)

        def get() -> Json:
            kind = "queuedResources" if queued else "nodes"
            found = self._api.tpu(f"{kind}.get", name=f"{parent}/{kind}/{order.name}")
            return wanted_node(found) if queued else found

        return self._creating(order, send, get)

    def delete(self, node: Node) -> Step:
        if name := Notes.of(node).queued_resource:
            return lambda _: self._send(
                "queuedResources.delete", name=name, force=True, requestId=str(uuid.uuid4())
            )
        return lambda _: self._send("nodes.delete", name=self._path(node))

    def stop(self, node: Node) -> Step:
        return lambda _: self._send("nodes.stop", name=self._path(node), body={})

    def start(self, node: Node) -> Step:
        def step(_: int) -> Sent | None:
            if self._read(node).get("state") in ("STARTING", "READY"):
                return None
            return self._send("nodes.start", name=self._path(node), body={})

        return step

    def _read(self, node: Node) -> Json:
        return self._api.tpu("nodes.get", name=self._path(node))

    def _metadata(self, resource: Json) -> dict[str, str]:
        return dict(resource.get("metadata", {}))

    def _write_labels(self, node: Node, current: Json, labels: Mapping[str, str]) -> Sent:
        return self._patch(node, "labels", labels)

    def _write_metadata(self, node: Node, current: Json, metadata: Mapping[str, str]) -> Sent:
        return self._patch(node, "metadata", metadata)

    def _patch(self, node: Node, key: str, value: Mapping[str, str]) -> Sent:
        return self._send("nodes.patch", name=self._path(node), updateMask=key, body={key: value})

    def _send(self, method: str, **arguments: Any) -> Sent:
        return Sent(self._api, "tpu", self._api.tpu(method, **arguments))

    def _path(self, node: Node) -> str:
        return f"{location(self._api.project, str(node.zone))}/nodes/{node.name}"

    def _all(self, kind: str, zone: str) -> tuple[Json, ...]:
        """This API cannot filter, so the pages hold all of the project's."""
        method, parent = f"projects.locations.{kind}.list", location(self._api.project, zone)
        pages = tuple(self._api.pages("tpu", method, parent=parent, pageSize=1000))
        if zone != ALL_ZONES and any(page.get("unreachable") for page in pages):
            raise TransientError(f"Google's tpu API cannot reach {zone}.")
        return tuple(item for page in pages for item in page.get(kind, ()))

    def _node(self, listed: Json) -> Node | None:
        if (found := self._tags_if_ours(listed)) is None:
            return None
        notes, status = notes_on(listed), listed.get("state", "")
        hosts = tuple(
            Host(index, end.get("ipAddress"), end.get("accessConfig", {}).get("externalIp"))
            for index, end in enumerate(listed.get("networkEndpoints", ()))
        )
        state = STATES.get(status, NodeState.UNREACHABLE)
        detail = listed.get("healthDescription") or ("" if status == "READY" else status.lower())
        expected = notes.shape.hosts if notes.shape else len(hosts)
        missing = expected - sum(bool(host.internal_ip) for host in hosts)
        if status == "STOPPED":
            state = self._state_when_stopped(notes, found)
        elif status == "READY" and missing > 0:
            new = found.get(tags.STATUS) != tags.UP_TO_DATE
            state = NodeState.STARTING if new else NodeState.LOST
            detail = f"{missing} of its {expected} hosts have no address"
        if len(hosts) < expected:
            # Only its place in a full list tells which worker an address is.
            hosts = tuple(map(Host, range(expected)))
        _, _, _, zone, _, name = listed["name"].split("/")
        return Node(name, state, found, hosts, zone, detail, data={"notes": notes})

    def _request(self, listed: Json) -> Node | None:
        wanted = wanted_node(listed)
        if (found := self._tags_if_ours(wanted)) is None:
            return None
        notes = notes_on(wanted)
        spot = notes.spot or "spot" in listed
        notes = replace(notes, spot=spot, can_stop=False, queued_resource=listed["name"])
        status = listed.get("state", {}).get("state", "CREATING")
        detail = f"its queued resource is {status.lower().replace('_', ' ')}"
        if status in ("SUSPENDING", "SUSPENDED"):
            # A request keeps its first labels, which would say that a slice that worked never did.
            found.pop(tags.STATUS, None)
        error = self._why_failed(listed["state"]) if status == "FAILED" else None
        _, _, _, zone, _, name = listed["name"].split("/")
        return Node(
            listed["tpu"]["nodeSpec"][0].get("nodeId", name),
            QUEUE_STATES.get(status, NodeState.QUEUED),
            found,
            tuple(map(Host, range(notes.shape.hosts if notes.shape else 1))),
            zone,
            f"{detail}. {error.cause}" if error else detail,
            error,
            {"notes": notes},
        )

    def _why_failed(self, state: Json) -> ProviderError:
        error = self._api.typed("tpu", Failure.read(state.get("failedData", {}).get("error", {})))
        if isinstance(error, NoCapacityError | QuotaError | NoPermissionError | BadRequestError):
            return error
        return NoCapacityError(error.cause)  # Such as a wait that ran out.
