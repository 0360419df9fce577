"""Drives a cluster as its user would: through the `moorage` command, from a home of its own."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path
from unittest import mock

import yaml

import moorage
from tests.support.waiting import eventually


class Driver:
    def __init__(self, home, document):
        self.home = Path(home)
        self.home.mkdir(parents=True, exist_ok=True)
        self.file = self.home / "cluster.yaml"
        self.document = {}
        self.edit(**document)

    def edit(self, **keys):
        """Replace top-level keys of the file."""
        self.document = {**self.document, **keys}
        self.file.write_text(yaml.safe_dump(self.document, sort_keys=False))

    def teammate(self, home):
        """The same file, on a laptop that has never seen the cluster."""
        return Driver(home, self.document)

    @property
    def variables(self):
        return {**os.environ, "HOME": str(self.home)}

    def command_line(self, command, *arguments):
        return [sys.executable, "-m", "moorage", command, str(self.file), *map(str, arguments)]

    def run(self, command, *arguments, code=0, input="", timeout_s=240):
        """Run to the end and check the exit code. `said` on the result is all that it printed."""
        done = subprocess.run(
            self.command_line(command, *arguments),
            cwd=self.home,
            env=self.variables,
            input=input,
            capture_output=True,
            text=True,
            timeout=timeout_s,
        )
        done.said = done.stderr + done.stdout
        assert "Traceback" not in done.stderr or command in ("exec", "submit"), done.said
        assert code is None or done.returncode == code, f"exit code {done.returncode}:\n{done.said}"
        return done

    def start(self, command, *arguments, **options):
        """Start in the background, with both outputs on `stdout`."""
        options = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
            "text": True,
            **options,
        }
        line = self.command_line(command, *arguments)
        return subprocess.Popen(line, cwd=self.home, env=self.variables, **options)

    def up(self, *arguments, code=0):
        return self.run("up", "-y", *arguments, code=code).said

    def down(self, *arguments, code=0):
        return self.run("down", "-y", *arguments, code=code).said

    def exec(self, script, *arguments):
        return self.run("exec", script, *arguments).stdout

    def script(self, text, name="job.py"):
        path = self.home / name
        path.write_text(textwrap.dedent(text))
        return path

    def status(self):
        return json.loads(self.run("status", "--json").stdout)

    def workers(self, phase=None):
        nodes = (node for node in self.status()["nodes"] if node["role"] == "worker")
        return [node for node in nodes if phase in (None, node["phase"])]

    def events(self):
        output = self.run("monitor", "--no-follow", "--json", "--lines", 10_000).stdout
        return [json.loads(line) for line in output.splitlines()]

    def await_status(self, condition, what, timeout_s=120):
        """Return the first true value of `condition(status)`."""
        # In this process, since starting a command for each look would starve a small machine.
        with mock.patch.dict(os.environ, self.variables), moorage.Cluster(self.file) as cluster:
            seen = []

            def look():
                seen[:] = [cluster.status()]
                return condition(seen[0])

            try:
                return eventually(look, what, timeout_s, every_s=0.7)
            except AssertionError as error:
                raise AssertionError(f"{error}; the last status: {seen}") from None

    def await_workers(self, count, timeout_s=120):
        """Wait until exactly this many workers exist and all are ready, and return them."""

        def settled(status):
            workers = [node for node in status.nodes if node.role == "worker"]
            ready = len(workers) == count and all(node.phase == "ready" for node in workers)
            return ready and [workers]

        return self.await_status(settled, f"{count} ready workers", timeout_s)[0]
