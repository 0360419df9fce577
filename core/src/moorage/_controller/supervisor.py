"""Keeps the controller running: `PYTHON -m moorage._controller.supervisor FOLDER PYTHON`.

It returns once a detached copy of itself holds the folder. It ends when the controller stops on
request, or on SIGTERM. It imports next to nothing, so that nothing can make it fail.
"""

from __future__ import annotations

import fcntl
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from moorage._events.rotation import RotatingFile

PID_FILE = "supervisor.pid"
CRASH_MARK = "crashed"
LOG = "controller.log"

_STABLE_S = 60
_LONGEST_WAIT_S = 30
_GRACE_S = 40


def main() -> None:
    folder, python = Path(sys.argv[1]), sys.argv[2]
    os.umask(0o077)
    lock = os.open(folder / PID_FILE, os.O_RDWR | os.O_CREAT)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return
    (folder / CRASH_MARK).unlink(missing_ok=True)
    signal.signal(signal.SIGHUP, lambda *_: None)
    if pid := os.fork():
        os.ftruncate(lock, 0)
        os.write(lock, str(pid).encode())
        return
    os.setsid()
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nowhere, descriptor)
    _Supervisor(folder, python).run()
    os.ftruncate(lock, 0)


class _Supervisor:
    def __init__(self, folder: Path, python: str) -> None:
        self._folder = folder
        self._command = [python, "-m", "moorage._controller.on_head", str(folder)]
        self._log = RotatingFile(folder / LOG, limit_bytes=2_000_000)
        self._stopping = threading.Event()
        self._child: subprocess.Popen[bytes] | None = None

    def run(self) -> None:
        signal.signal(signal.SIGTERM, self._stop)
        signal.signal(signal.SIGALRM, lambda *_: self._child.kill() if self._child else None)
        wait_s = 0.5
        while self._folder.exists() and not self._stopping.is_set():
            began = time.monotonic()
            outcome = self._run_once()
            if outcome is None or self._stopping.is_set():
                return
            self._log.append(f"{time.ctime()}: the controller {outcome}\n".encode())
            with suppress(OSError):
                (self._folder / CRASH_MARK).touch()
            stable = time.monotonic() - began > _STABLE_S
            wait_s = 1 if stable else min(2 * wait_s, _LONGEST_WAIT_S)
            self._stopping.wait(wait_s)

    def _run_once(self) -> str | None:
        """Return None if the controller stopped on request, and otherwise what happened."""
        try:
            self._child = child = subprocess.Popen(
                self._command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
            )
        except OSError as error:
            return f"could not be started: {error}"
        if self._stopping.is_set():
            self._stop()
        # In a thread, since something that the controller started may keep the pipe open.
        copier = threading.Thread(target=self._copy, args=(child,), daemon=True)
        copier.start()
        code = child.wait()
        copier.join(1)
        return f"exited with code {code}" if code else None

    def _copy(self, child: subprocess.Popen[bytes]) -> None:
        for line in child.stdout or ():
            self._log.append(line)

    def _stop(self, *_: object) -> None:
        self._stopping.set()
        signal.alarm(_GRACE_S)
        if self._child:
            self._child.terminate()


if __name__ == "__main__":
    main()
