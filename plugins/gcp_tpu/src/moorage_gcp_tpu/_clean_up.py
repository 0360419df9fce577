"""What may be left once a cluster's listed nodes are gone: stray slices, and disks."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from moorage.plugin import Leftover, NodeState, NotFoundError, ProviderError, steps, tags
from moorage_gcp_tpu import _labels
from moorage_gcp_tpu._api import Api, Json
from moorage_gcp_tpu._census import Census
from moorage_gcp_tpu._cluster_file import last_part
from moorage_gcp_tpu._operations import Sent, Step, carry_out
from moorage_gcp_tpu._slices import Slices
from moorage_gcp_tpu._vm_request import KEEP
from moorage_gcp_tpu._vms import everywhere


def clean_up(api: Api, cluster: str, census: Census, slices: Slices, purge: bool) -> list[Leftover]:
    leftovers: list[Leftover] = []
    doomed: list[tuple[str, Step]] = []
    try:
        # The head may have gone, and the record of the zones with it.
        for node in census.search_for_slices():
            if purge or node.state is not NodeState.STOPPED:
                doomed.append((node.name, slices.delete(node)))
    except ProviderError as error:
        leftovers.append(Leftover("slices in other zones", f"could not be listed. {error}"))
    try:
        for disk in _loose_disks(api, cluster, census):
            if KEEP in disk["labels"] and not purge:
                reason = "a disk with autoDelete: false; `moorage down --purge` deletes it"
                leftovers.append(Leftover(disk["name"], reason, kept=True))
            else:
                doomed.append((disk["name"], _deleting(api, disk)))
    except ProviderError as error:
        leftovers.append(Leftover("disks", f"could not be listed. {error}"))
    with ThreadPoolExecutor(8) as pool:
        return [*leftovers, *filter(None, pool.map(lambda job: _delete(*job), doomed))]


def _loose_disks(api: Api, cluster: str, census: Census) -> Iterator[Json]:
    disks, silent = everywhere(api, "disks", cluster)
    for disk in disks:
        found = _labels.tags_in(disk.get("labels", {}))
        # A user may label a disk of their own with the cluster's name, but not with our format.
        if found.get(tags.CLUSTER) == cluster and tags.FORMAT in found and not disk.get("users"):
            yield disk
    census.refuse_gaps(silent)


def _deleting(api: Api, disk: Json) -> Step:
    def step(_: int) -> Sent:
        if "zone" in disk:
            sent = api.compute("disks.delete", zone=last_part(disk["zone"]), disk=disk["name"])
        else:
            region = last_part(disk["region"])
            sent = api.compute("regionDisks.delete", region=region, disk=disk["name"])
        return Sent(api, "compute", sent)

    return step


def _delete(name: str, step: Step) -> Leftover | None:
    try:
        steps.complete(carry_out(step), "deleting it")
    except NotFoundError:
        pass
    except ProviderError as error:
        return Leftover(name, str(error))
    return None
