"""A command on a pseudo-terminal, as a person would run it."""

import fcntl
import os
import pty
import re
import select
import struct
import termios
import time


class TerminalRun:
    def __init__(self, driver, command, *arguments):
        self._master, slave = pty.openpty()
        self._unread = ""
        self.resize(24, 80)
        self.process = driver.start(
            command,
            *arguments,
            stdin=slave,
            stdout=slave,
            stderr=slave,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(slave)

    def resize(self, rows, columns):
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def type(self, text):
        os.write(self._master, text.encode())

    def expect(self, pattern, timeout_s=60):
        deadline = time.monotonic() + timeout_s
        while not (found := re.search(pattern, self._unread)):
            assert time.monotonic() < deadline, f"no {pattern!r} in {self._unread!r}"
            if select.select([self._master], [], [], 0.2)[0]:
                try:
                    self._unread += os.read(self._master, 65536).decode(errors="replace")
                except OSError:
                    raise AssertionError(f"it ended before {pattern!r}: {self._unread!r}") from None
        self._unread = self._unread[found.end() :]
        return found

    def expect_shell_to_follow_resizing(self):
        """Drag the window wider until the shell at the other end has its size.

        One change is not enough: `docker exec` misses any that comes while it sends the first size.
        """
        for columns in range(90, 110):
            self.resize(31, columns)
            self.type("sleep .3; echo size=$(stty size).\n")
            if self.expect(r"size=(\d+ \d+)\.")[1] == f"31 {columns}":
                return
        raise AssertionError("the shell's terminal did not follow the window")

    def finish(self):
        try:
            return self.process.wait(60)
        finally:
            os.close(self._master)
