"""What `moorage doctor` asks Google. Every request here only reads."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial

from moorage.plugin import Check, ClusterConfig, NoPermissionError
from moorage_gcp_tpu import _cluster_file as file
from moorage_gcp_tpu import _os_login
from moorage_gcp_tpu._account import find_account, names_an_account
from moorage_gcp_tpu._api import Api
from moorage_gcp_tpu._census import Census
from moorage_gcp_tpu._errors import grant_command
from moorage_gcp_tpu._network import Subnetworks

_ACT_AS = "iam.serviceAccounts.actAs"
# Each permission, with the role that the manual names for it.
_FOR_VMS = dict.fromkeys(
    [
        *(f"compute.instances.{verb}" for verb in ("create", "delete", "setLabels", "setMetadata")),
        "compute.disks.create",
    ],
    "compute.instanceAdmin.v1",
)
_FOR_SLICES = {f"tpu.nodes.{verb}": "tpu.admin" for verb in ("create", "delete", "update")}
_FOR_FIRST_USE = {
    "iam.serviceAccounts.create": "iam.serviceAccountAdmin",
    "resourcemanager.projects.setIamPolicy": "resourcemanager.projectIamAdmin",
    _ACT_AS: "iam.serviceAccountUser",
}
_NETWORK_KEYS = {
    "networkInterfaces",
    "networkConfigs",
    "sourceInstanceTemplate",
    "sourceMachineImage",
}


def checks(api: Api, config: ClusterConfig, census: Census) -> Iterator[Check]:
    yield Check("rights", partial(_check_rights, api, config))
    if not names_an_account(config):
        yield Check("head's account", lambda: _check_account(api, census))
    yield Check("OS Login", partial(_check_os_login, api, config))
    for region in _regions_without_a_network(config):
        yield Check(f"network in {region}", partial(_check_network, api, census, region))


def _check_rights(api: Api, config: ClusterConfig) -> str:
    needed: dict[str, str] = {}
    for node_type in config.node_types.values():
        needed |= _FOR_SLICES if file.is_slice(node_type.node_config) else _FOR_VMS
    try:
        lacking = _lacking(api, needed)
    except NoPermissionError as error:
        # With an account of the user's choice, `up` itself does without this API.
        if names_an_account(config) and "services enable" in error.fix:
            return f"not checked, since the API that could tell is off. {error.fix}"
        raise
    _refuse(api, {name: needed[name] for name in lacking}, "to manage nodes")
    return f"you may create, label and delete nodes in {api.project}"


def _check_account(api: Api, census: Census) -> str:
    if not (email := find_account(api, census.head)):
        lacking = {name: _FOR_FIRST_USE[name] for name in _lacking(api, _FOR_FIRST_USE)}
        _refuse(api, lacking, "to create an account for the head")
        return "there is none yet, and you may create it"
    held = api.call(
        "iam",
        "projects.serviceAccounts.testIamPermissions",
        resource=f"projects/-/serviceAccounts/{email}",
        body={"permissions": [_ACT_AS]},
    )
    if _ACT_AS not in held.get("permissions", ()):
        _refuse(api, {_ACT_AS: _FOR_FIRST_USE[_ACT_AS]}, f"to give the head {email}")
    return f"you may act as {email}"


def _check_os_login(api: Api, config: ClusterConfig) -> str:
    shared = api.shared_metadata()
    _os_login.refuse(config, shared or {})
    if shared is None:
        _lacking(api, _FOR_VMS)  # This fails if the credentials themselves are at fault.
        return "the file does not turn it on, and you may not see whether the project does"
    return "it is off for these nodes"


def _check_network(api: Api, census: Census, region: str) -> str:
    return f"nodes join {file.last_part(Subnetworks(api).choose(region, census.head))}"


def _regions_without_a_network(config: ClusterConfig) -> list[str]:
    regions: set[str] = set()
    for node_type in config.node_types.values():
        settings = node_type.node_config
        named = {"network", "subnetwork"} & settings.get("networkConfig", {}).keys()
        if not (named or settings.keys() & _NETWORK_KEYS):
            regions.update(map(file.region_of, file.zones_of(config, node_type)))
    return sorted(regions)


def _lacking(api: Api, permissions: Iterable[str]) -> list[str]:
    asked = {"resource": api.project, "body": {"permissions": list(permissions)}}
    held = api.call("cloudresourcemanager", "projects.testIamPermissions", **asked)
    return [name for name in permissions if name not in held.get("permissions", ())]


def _refuse(api: Api, lacking: dict[str, str], purpose: str) -> None:
    if lacking:
        roles = dict.fromkeys(lacking.values())
        commands = "".join(f"\n  {grant_command(api.project, api.member, role)}" for role in roles)
        cause = f"In {api.project}, you lack {', '.join(lacking)}, which it takes {purpose}."
        raise NoPermissionError(cause, f"Have an owner run:{commands}")
