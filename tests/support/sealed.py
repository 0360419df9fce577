"""Moves the whole test run into network, process and mount namespaces with no route out.

Ray and the clouds' SDKs probe metadata addresses, and `ray stop` kills by name. In here neither
can reach anything, and every process ends with the run.
"""

import fcntl
import os
import socket
import struct
import subprocess
import sys

import pytest

_MARK = "MOORAGE_TESTS_SEALED"


def is_sealed():
    return os.environ.get(_MARK) == "1"


def unshare_command():
    """Return the prefix that seals a command, or None where this machine cannot."""
    as_root = [] if os.geteuid() == 0 else ["--user", "--map-root-user"]
    command = ["unshare", *as_root, "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    try:
        subprocess.run([*command, "true"], check=True, capture_output=True, timeout=30)
    except (OSError, subprocess.SubprocessError):
        return None
    # As process 1, bash reaps the daemons that tests orphan.
    return [*command, "bash", "-c", '"$@"; exit $?', "init"]


def seal(arguments):
    """Replace this process with Python run on `arguments` inside the namespaces, if possible."""
    if is_sealed():
        _raise_loopback()
    elif command := unshare_command():
        variables = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        variables |= {_MARK: "1", "RAY_USAGE_STATS_ENABLED": "0"}
        os.execvpe(command[0], [*command, sys.executable, *arguments], variables)


def unavailable(reason):
    """Skip a test that this machine cannot run. CI can run them all, so there it is a failure."""
    if os.environ.get("CI"):
        pytest.fail(f"CI must be able to run this test: {reason}", pytrace=False)
    pytest.skip(reason)


def _raise_loopback():
    set_flags, up_and_running = 0x8914, 0x49
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up_and_running))


if __name__ == "__main__":
    # `python -m tests.support.sealed COMMAND...` runs any command in the same way.
    seal(["-m", "tests.support.sealed", *sys.argv[1:]])
    if not is_sealed():
        sys.exit("This machine does not allow new namespaces.")
    os.execvp(sys.argv[1], sys.argv[1:])
