"""Start commands for a real Ray that takes half the CPU time to start.

Most of that time goes on the agents and servers of `ray[default]`. With two of their libraries
hidden, Ray runs as a plain `pip install ray` does. Tests of the dashboard start it whole.
"""

import shlex
import sys
from contextlib import suppress
from pathlib import Path


def _hiding(*names):
    """Return a PYTHONPATH. It is in the environment that lab hosts, containers and pods mount."""
    folder = Path(sys.prefix, "share", "-".join(["without", *names]))
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        for name in names:
            if not (module := folder / f"{name}.py").exists():
                module.write_text(f"raise ModuleNotFoundError('{name} is hidden', name='{name}')")
    return str(folder)


VARIABLES = {"PYTHONPATH": _hiding("aiohttp")}
"""For the process provider, whose controller shares Ray's environment and needs gRPC."""
PLAIN = f"PYTHONPATH={shlex.quote(_hiding('aiohttp', 'grpc'))}"
START = f"{PLAIN} ray start --object-store-memory=100000000 --include-log-monitor=false"
HEAD = f"{START} --head --include-dashboard=false"
WORKER = f"{START} --address=$RAY_HEAD_IP:$RAY_HEAD_PORT"
COMMANDS = {"head_start_ray_commands": [HEAD], "worker_start_ray_commands": [WORKER]}
