"""Reading what the Cloud TPU API lists."""

from __future__ import annotations

from dataclasses import replace

from moorage.plugin import BadRequestError, Node, NodeState
from moorage_gcp_tpu import _cluster_file as file
from moorage_gcp_tpu._api import Json
from moorage_gcp_tpu._fleet import Notes
from moorage_gcp_tpu._shapes import Shape

STATES = {
    "READY": NodeState.RUNNING,
    **dict.fromkeys(
        ("CREATING", "STARTING", "RESTARTING", "REIMAGING", "REPAIRING", "UNHIDING"),
        NodeState.STARTING,
    ),
    **dict.fromkeys(("STOPPING", "DELETING"), NodeState.TERMINATING),
    **dict.fromkeys(("PREEMPTED", "TERMINATED", "HIDING", "HIDDEN", "UNKNOWN"), NodeState.LOST),
}
QUEUE_STATES = {
    **dict.fromkeys(("CREATING", "ACCEPTED", "WAITING_FOR_RESOURCES"), NodeState.QUEUED),
    **dict.fromkeys(("PROVISIONING", "ACTIVE"), NodeState.STARTING),
    **dict.fromkeys(("SUSPENDING", "SUSPENDED", "FAILED"), NodeState.LOST),
    "DELETING": NodeState.TERMINATING,
}


def joined(node: Node, request: Node) -> Node:
    """The slice has the newer tags and the addresses, but its request may know that it is over."""
    asked = Notes.of(request)
    notes = replace(
        Notes.of(node), spot=asked.spot, can_stop=False, queued_resource=asked.queued_resource
    )
    node = replace(node, data={"notes": notes})
    if request.state in (NodeState.LOST, NodeState.TERMINATING):
        return replace(node, state=request.state, detail=request.detail, error=request.error)
    return node


def wanted_node(request: Json) -> Json:
    """A request for several slices is none of ours."""
    specs = request.get("tpu", {}).get("nodeSpec", ())
    return specs[0].get("node", {}) if len(specs) == 1 else {}


def notes_on(listed: Json) -> Notes:
    try:
        shape = Shape.of(listed)
    except BadRequestError:
        shape = None
    spot, request = file.is_spot(listed), listed.get("queuedResource", "")
    own_request = request and file.last_part(request) == file.last_part(listed.get("name", ""))
    network, never_ran = listed.get("networkConfig", {}), listed.get("state") == "CREATING"
    return Notes(
        listed["labels"],
        listed.get("metadata", {}).get("ssh-keys", ""),
        spot,
        can_stop=bool(shape and shape.hosts == 1 and not (spot or request or never_ran)),
        is_slice=True,
        shape=shape,
        queued_resource=request if own_request else None,
        network=network.get("network", ""),
        subnetwork=network.get("subnetwork", ""),
        account=listed.get("serviceAccount", {}).get("email", ""),
    )
