"""A cgroup tree for one lab host, for the daemons that make cgroups of their own.

The tree lies below this process's cgroups, so their limits still apply, and the host sees it as
the whole of /sys/fs/cgroup:

    with CgroupTree(lab) as tree:
        host = lab.add_host(mounts=tree.mounts, launcher=tree.launcher)
        ...
        lab.remove_host(host)
"""

import fcntl
import os
import secrets
import shlex
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.lab.host import is_real_root
from tests.lab.lab import LabUnavailableError

_ROOT = Path("/sys/fs/cgroup")
_PREFIX = "moorage-lab-"


class CgroupTree:
    def __init__(self, lab):
        own = _own_cgroups()
        if "memory" not in own:
            # Version 2 gives no controllers to the children of a cgroup that has processes.
            raise LabUnavailableError("containers in the lab need cgroup version 1")
        if not is_real_root() or not all(os.access(path, os.W_OK) for path in own.values()):
            raise LabUnavailableError("containers in the lab need root and writable cgroups")
        name = _PREFIX + secrets.token_hex(6)
        self._folders = {hierarchy: path / name for hierarchy, path in own.items()}
        with _locked(own["memory"], wait=True):
            _remove_abandoned(own)
            for folder in self._folders.values():
                folder.mkdir()
            self._in_use = os.open(self._folders["memory"], os.O_RDONLY)
            fcntl.flock(self._in_use, fcntl.LOCK_EX)
        if cpuset := self._folders.get("cpuset"):
            for setting in ("cpuset.cpus", "cpuset.mems"):
                (cpuset / setting).write_text((cpuset.parent / setting).read_text())
        top = Path(tempfile.mkdtemp(prefix="cgroups-", dir=lab.memory))
        top.chmod(0o755)
        self.mounts = {str(_ROOT): top} | {str(_ROOT / h): f for h, f in self._folders.items()}
        lists = shlex.join(str(folder / "cgroup.procs") for folder in self._folders.values())
        join = f'for list in {lists}; do echo 0 >"$list" || exit; done; exec unshare --cgroup "$@"'
        self.launcher = ("sh", "-c", join, "join")

    def close(self):
        """Remove the tree, once its host is off."""
        deadline = time.monotonic() + 30
        while busy := [folder for folder in self._folders.values() if not _remove(folder)]:
            assert time.monotonic() < deadline, f"processes remain in {busy}"
            time.sleep(0.05)
        os.close(self._in_use)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


def _own_cgroups():
    """Return this process's folder in each mounted hierarchy."""
    folders = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        hierarchy = controllers.removeprefix("name=") or "unified"
        if (folder := _ROOT / hierarchy / path.lstrip("/")).is_dir():
            folders[hierarchy] = folder
    return folders


@contextmanager
def _locked(folder, *, wait):
    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(handle)


def _remove_abandoned(own):
    """A run that was killed leaves its trees behind, empty and no longer locked."""
    for tree in own["memory"].glob(f"{_PREFIX}*"):
        with suppress(OSError), _locked(tree, wait=False):
            for parent in own.values():
                _remove(parent / tree.name)


def _remove(tree):
    for folder, _, _ in os.walk(tree, topdown=False):
        with suppress(OSError):
            os.rmdir(folder)
    return not tree.exists()
