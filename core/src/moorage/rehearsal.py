"""Runs the real controller on a cluster file, against a pretend world and on its clock."""

from moorage._rehearsal.rehearsal import Rehearsal
from moorage._rehearsal.world import HEAD, HostUse, Waiting, World

__all__ = ["HEAD", "HostUse", "Rehearsal", "Waiting", "World"]
