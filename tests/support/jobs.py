"""Ray work that keeps a worker busy until the test lets go."""

import subprocess

_HOLDER = """
    import os, socket, sys, time
    import ray

    ray.init(logging_level="ERROR")

    @ray.remote(num_cpus=0, resources={resources!r}, max_restarts=0)
    class Holder:
        def where(self):
            return socket.gethostname(), os.getpid()

    holder = Holder.remote()
    before = ray.get(holder.where.remote(), timeout=90)
    print("holding", before[0], flush=True)
    sys.stdin.readline()
    assert ray.get(holder.where.remote(), timeout=60) == before
    print("undisturbed")
"""


class HeldActor:
    """An actor that `moorage submit` keeps alive. `host` is the name of its machine."""

    def __init__(self, driver, resources):
        script = driver.script(_HOLDER.format(resources=resources), "holder.py")
        self._process = driver.start("submit", script, stdin=subprocess.PIPE)
        seen = []
        for line in self._process.stdout:
            seen.append(line)
            if line.startswith("holding "):
                self.host = line.split()[1]
                return
        raise AssertionError(f"the actor did not start: {''.join(seen)}")

    def release(self):
        """End the job, and check that its actor was the same process throughout."""
        said, _ = self._process.communicate("\n", timeout=90)
        assert "undisturbed" in said, said
