"""Ending Ray's processes on a host, without needing `ray` on its PATH."""

from __future__ import annotations

from moorage._hooks.blueprint import Blueprint
from moorage._hosts import layout
from moorage._hosts.render import quote_path
from moorage._hosts.target import Target
from moorage._model.commands import Command
from moorage._model.errors import CommandError
from moorage._model.nodes import Node

# The brackets keep each pattern from matching the shell that carries it.
_RAY_PROCESSES = (
    "/ray/[c]ore/src/ray/|/ray/[_]private/|/ray/[d]ashboard/|/ray/[a]utoscaler/"
    "|ray[.]util[.]client[.]server|^ray[:]:|^ray[-]dashboard"
)
_RAY_AUTOSCALER = "/ray/[a]utoscaler/.*--autoscaling-confi[g]"

_FIND = """
find_pids() {
  if [ -d /proc/self ]; then
    for file in $(grep -alE "$2" /proc/[0-9]*/cmdline 2>/dev/null); do
      [ -O "$file" ] && tr '\\0' ' ' <"$file" 2>/dev/null | grep -qE "$1" && echo "${file//[^0-9]}"
    done
  else pgrep -U "$(id -u)" -f "$1"; fi
}
"""
_STOP_RAY = f"""{_FIND}
ray_pids() {{ find_pids '{_RAY_PROCESSES}' '{_RAY_PROCESSES}'; }}
kill $(ray_pids) 2>/dev/null
for _ in 1 2 3 4 5 6 7 8 9 10; do [ "$(ray_pids)" ] || exit 0; sleep 0.1; done
for _ in $(seq 50); do kill -9 $(ray_pids) 2>/dev/null; [ "$(ray_pids)" ] || exit 0; sleep 0.1; done
echo "processes" $(ray_pids) "would not end" >&2; exit 1
"""


def stop_rays_autoscaler(head: Target) -> None:
    """End Ray's autoscaler alone. It is killed outright, or it would alarm the running jobs."""
    script = f"{_FIND}\nkill -9 $(find_pids '{_RAY_AUTOSCALER}' '/ray/[a]utoscaler/') 2>&-; true"
    head.shell.check(Command(script), "stop Ray's autoscaler")


def vacate(blueprint: Blueprint, node: Node) -> None:
    """Leave a machine that outlives its node with nothing of the cluster running on it."""
    folder = quote_path(layout.cluster_folder(blueprint.config.name))
    state = quote_path(layout.state_folder(blueprint.config.name))
    forget = f"chmod -R u+w {state} 2>&-; rm -rf {state}; "
    for host in node.hosts:
        target = Target(blueprint, node, host)
        try:
            target.shell.check(Command((forget if node.is_head else "") + _STOP_RAY), "stop Ray")
        except CommandError:
            # A runner's place may be gone already, and releasing it ends whatever is left.
            if not blueprint.config.runners:
                raise
        blueprint.hooks.call("release_host", shell=target.shell, **target.arguments)
        if node.is_head:
            target.shell.check(Command(f"rm -f {folder}/ray.json", on_host=True), "tidy the head")
