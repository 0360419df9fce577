"""Process 1 of a lab host: builds the host's view of the files, then runs sshd.

It runs as a script in new namespaces, with the plan that `LabHost` writes as its argument.
"""

import ctypes
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

READ_ONLY, REMOUNT, BIND, RECURSIVE = 1, 32, 4096, 16384
_EMPTIED = ("/run", "/home", "/root", "/opt", "/mnt", "/srv", "/var/lib", "/var/log", "/dev/shm")
_libc = ctypes.CDLL(None, use_errno=True)


def mount(source, target, kind="", flags=0, options=""):
    source, target, kind, options = map(os.fsencode, (source, target, kind, options))
    if _libc.mount(source, target, kind, ctypes.c_ulong(flags), options):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), os.fsdecode(target))


def unmount(target):
    lazily = 2
    _libc.umount2(os.fsencode(target), lazily)


def make_read_only(target):
    # A user namespace may not drop these flags, so they are repeated.
    kept = os.statvfs(target).f_flag & (os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC)
    mount("", target, flags=REMOUNT | BIND | READ_ONLY | kept)


def hold(path):
    """Return a name for `path` that still works after a mount has hidden it."""
    return f"/proc/self/fd/{os.open(path, os.O_PATH)}"


def bind(source, target):
    if not os.path.exists(target):
        os.makedirs(target)
    mount(source, target, flags=BIND | RECURSIVE)


def overlay(target, layers, changes):
    for part in ("upper", "work"):
        os.makedirs(f"{changes}/{part}", exist_ok=True)
    lower = ":".join([*map(hold, layers), target])
    options = f"lowerdir={lower},upperdir={hold(f'{changes}/upper')}"
    mount("overlay", target, "overlay", options=f"{options},workdir={hold(f'{changes}/work')}")


def build_files(plan):
    visible = {path: hold(path) for path in plan["visible"]}
    own = {target: hold(source) for target, source in plan["mounts"].items()}
    names = hold(plan["names"])

    overlay("/usr", plan["layers"], f"{plan['changes']}/usr")
    overlay("/etc", [], f"{plan['changes']}/etc")
    for name, text in plan["etc"].items():
        Path("/etc", name).unlink(missing_ok=True)
        Path("/etc", name).write_text(text)
    os.chmod("/etc/lab_host_key", 0o600)
    mount(names, "/etc/hosts", flags=BIND)
    for program in plan["without"]:
        try:
            Path(program).unlink(missing_ok=True)
        except PermissionError:  # In a user namespace, the folder is still another user's.
            mount("/dev/null", program, flags=BIND)

    for folder in filter(os.path.isdir, _EMPTIED):
        mount("tmpfs", folder, "tmpfs", options="mode=1777" if "shm" in folder else "mode=755")
    os.makedirs("/run/sshd")
    mount("sysfs", "/sys", "sysfs")
    mount("devpts", "/dev/pts", "devpts", options="newinstance,ptmxmode=0666")
    mount("/dev/pts/ptmx", "/dev/ptmx", flags=BIND)
    for target, source in own.items():
        bind(source, target)
    for target, source in visible.items():
        bind(source, target)
        make_read_only(target)
    make_read_only("/")


def protect_kernel_settings():
    """Only the settings under net belong to this namespace."""
    mount("/proc/sys/net", "/proc/sys/net", flags=BIND)
    mount("/proc/sys", "/proc/sys", flags=BIND | RECURSIVE)
    make_read_only("/proc/sys")


def main():
    plan = json.loads(Path(sys.argv[1]).read_text())
    print(os.readlink("/proc/self"), flush=True)  # Our number as the lab sees it.
    os.umask(0o022)
    mount("proc", "/proc", "proc", flags=os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC)
    socket.sethostname(plan["name"])
    build_files(plan)
    Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").write_text("0")
    protect_kernel_settings()

    sys.stdin.readline()  # The lab has plugged in the cables.
    subprocess.run(["ip", "-batch", "-"], input="\n".join(plan["network"]), text=True, check=True)
    os.chdir("/")
    # bash stays as process 1 to reap orphans, and keeps the host on if sshd is stopped.
    os.execvp("bash", ["bash", "-c", '"$@"; sleep infinity; exit', "init", *plan["sshd"]])


if __name__ == "__main__":
    main()
