"""Drives the installed `moorage` command as a user would, against the process provider."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import yaml

from tests.support import light_ray
from tests.support.waiting import eventually

MOORAGE = str(Path(sys.executable).with_name("moorage"))


class User:
    """Someone with one cluster file, and a state folder of their own."""

    def __init__(self, folder, name, workers, **settings):
        self.folder = folder
        self.file = folder / "cluster.yaml"
        self.env = {**os.environ, **light_ray.VARIABLES, "MOORAGE_STATE_DIR": str(folder / "state")}
        self.document = {
            "cluster_name": name,
            "provider": {"type": "process"},
            "head_node_type": "head",
            "available_node_types": {"head": {"resources": {"CPU": 0}}, **workers},
        }
        self.edit(**settings)

    def edit(self, **settings):
        self.document |= settings
        draft = self.file.with_suffix(".draft")
        draft.write_text(yaml.safe_dump(self.document))
        draft.replace(self.file)

    def run(self, command, *arguments, code=0, stdin=""):
        done = subprocess.run(
            [MOORAGE, command, self.file, *arguments],
            env=self.env,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=240,
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done

    def json(self, command, *arguments):
        return json.loads(self.run(command, *arguments, "--json").stdout)

    @contextmanager
    def background(self, command, *arguments):
        """Yield a running command, whose output is in its `log` file. It ends with the block."""
        log = self.folder / f"{command}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                [MOORAGE, command, self.file, *arguments],
                env=self.env,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
            )
        process.log = log
        with process:
            try:
                yield process
            finally:
                process.kill()

    @contextmanager
    def watching(self):
        """Yield a function that returns the newest status, far more cheaply than asking anew."""
        with self.background("status", "--watch", "--json") as watch:

            def newest():
                whole = watch.log.read_text().split("\n")[:-1]
                return next((json.loads(text) for text in reversed(whole) if text[:1] == "{"), None)

            eventually(newest, "a status")
            yield newest

    def events(self):
        printed = self.run("monitor", "--no-follow", "--lines", "10000", "--json").stdout
        return [json.loads(text) for text in printed.splitlines()]

    @contextmanager
    def taken_down_afterwards(self):
        try:
            yield self
        finally:
            self.run("down", "-y")


def workers(status):
    return {node["name"]: node for node in status["nodes"] if node["role"] == "worker"}


def processes():
    """Return every live process that this sealed run can see."""
    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.NoSuchProcess):
            if process.status() != psutil.STATUS_ZOMBIE:
                found.add(process)
    return found


def running(*words):
    """Return the processes that have all of these in their command lines."""
    found = []
    for process in processes():
        with suppress(psutil.NoSuchProcess):
            if all(word in " ".join(process.cmdline()) for word in words):
                found.append(process)
    return found
