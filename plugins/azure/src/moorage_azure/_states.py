"""A VM's provisioning and power states, as one of the core's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from moorage.plugin import NodeState, ProviderError, tags
from moorage_azure import _resources as arm
from moorage_azure._errors import Failure
from moorage_azure._resources import Json


@dataclass(frozen=True)
class Verdict:
    state: NodeState
    detail: str = ""
    error: ProviderError | None = None


def power_of(statuses: Sequence[Json]) -> str:
    codes = (status.get("code", "").lower().split("/") for status in statuses)
    return next((code[1] for code in codes if code[0] == "powerstate"), "")


def _failure_of(vm: Json, statuses: Sequence[Json]) -> ProviderError:
    failed = [s for s in statuses if s.get("code", "").lower().startswith("provisioningstate/fail")]
    codes = tuple(code for status in failed for code in status["code"].split("/")[2:])
    message = " ".join(status.get("message", "") for status in failed)
    return Failure(codes, message).typed(f"start {vm['name']}")


def judge(vm: Json, statuses: Sequence[Json], *, caches: bool) -> Verdict:
    """A lost VM is deleted with its disk, so doubt never makes one."""
    found, power = arm.tags_of(vm), power_of(statuses)
    provisioning = arm.provisioning_state(vm)
    is_head = found.get(tags.ROLE) == tags.HEAD
    has_run = arm.RESUMED in found or found.get(tags.STATUS) not in (None, tags.UNINITIALIZED)
    if provisioning == "deleting":
        return Verdict(NodeState.TERMINATING, "deleting")
    if provisioning == "creating":
        return Verdict(NodeState.STARTING, "creating")
    # Any failed change, such as an extension's or a restart's, marks a sound VM as failed too.
    if provisioning == "failed" and not has_run:
        error = _failure_of(vm, statuses)
        if power != "running" or "OSProvisioning" in error.cause:
            return Verdict(NodeState.LOST, error.cause, error)
    if power == "running":
        return Verdict(NodeState.RUNNING)
    if power == "starting":
        return Verdict(NodeState.STARTING, power)
    if power == "deallocating":
        return Verdict(NodeState.TERMINATING, power)
    if power not in ("stopping", "stopped", "deallocated"):
        return Verdict(NodeState.UNREACHABLE, "Azure reports no power state")
    if not caches and not is_head:
        return Verdict(NodeState.LOST, f"{power}, by an eviction or by hand")
    if power == "deallocated":
        return Verdict(NodeState.STOPPED, power)
    # It holds its hardware as if it ran. Ray loses such a worker, which is then deallocated.
    state = NodeState.STOPPED if is_head else NodeState.RUNNING
    return Verdict(state, "powered off, and billed until it is deallocated")
