"""Start commands for a real Ray that takes half the CPU time to start.

Most of that time goes on the agents and servers of `ray[default]`. With two of their libraries
hidden, Ray runs as a plain `pip install ray` does. Tests of the dashboard start it whole.
"""

import shlex
import sys
from contextlib import suppress
from pathlib import Path

# Lab hosts, containers and pods all mount this environment.
_HIDING = Path(sys.prefix, "share", "ray-without-extras")
with suppress(OSError):
    _HIDING.mkdir(parents=True, exist_ok=True)
    for name in ("aiohttp", "grpc"):
        if not (module := _HIDING / f"{name}.py").exists():
            module.write_text(f"raise ModuleNotFoundError('No module named {name}', name='{name}')")

PLAIN = f"PYTHONPATH={shlex.quote(str(_HIDING))}"
START = f"{PLAIN} ray start --object-store-memory=100000000 --include-log-monitor=false"
HEAD = f"{START} --head --include-dashboard=false"
WORKER = f"{START} --address=$RAY_HEAD_IP:$RAY_HEAD_PORT"
COMMANDS = {"head_start_ray_commands": [HEAD], "worker_start_ray_commands": [WORKER]}
