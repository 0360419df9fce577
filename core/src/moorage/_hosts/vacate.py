"""Ending Ray's processes on a host, without needing `ray` on its PATH."""

from __future__ import annotations

import shlex

from moorage._hooks.blueprint import Blueprint
from moorage._hosts import layout
from moorage._hosts.render import quote_path
from moorage._hosts.target import Target
from moorage._model.commands import Command
from moorage._model.errors import CommandError
from moorage._model.nodes import Node
from moorage._ray.conventions import INSTANCE_ID_VARIABLE

# The brackets keep each pattern from matching the shell that carries it. Only scripts count in
# Ray's folders, since a command that runs on this host may name one of its sample cluster files.
_RAYLET = "/ray/[c]ore/src/ray/raylet/"
_RAY_PROCESSES = (
    "/ray/[c]ore/src/ray/|/ray/([_]private|[d]ashboard|[a]utoscaler)/[[:alnum:]_/]*[.]py"
    "|ray[.]util[.]client[.]server|^ray[:]:|^ray[-]dashboard"
)
_RAY_AUTOSCALER = "/ray/[a]utoscaler/[[:alnum:]_/]*monitor[.]py.*--autoscaling-confi[g]"

# With `only` set, it finds just the processes that have that entry in their environment.
_FIND = """
find_pids() {
  if [ -d /proc/self ]; then
    for file in $(LC_ALL=C grep -alE "$1" /proc/[0-9]*/cmdline 2>/dev/null); do
      [ -z "$only" ] || grep -qszxF -e "$only" "${file%/*}/environ" || continue
      [ -O "$file" ] && echo "${file//[^0-9]}"
    done
  elif [ -z "$only" ]; then pgrep -U "$(id -u)" -f "$1"; fi
}
"""
# Only a raylet has anything to tidy: it tells the head that it is leaving, and ends its workers.
_STOP_RAY = f"""{_FIND}
raylets=$(find_pids '{_RAYLET}')
kill $raylets 2>/dev/null
for _ in {{1..50}}; do
  [ "$raylets" ] || break
  sleep 0.02; raylets=$(find_pids '{_RAYLET}')
done
for _ in {{1..250}}; do
  left=$(find_pids '{_RAY_PROCESSES}')
  [ "$left" ] || exit 0
  kill -9 $left 2>/dev/null; sleep 0.02
done
echo "processes" $left "would not end" >&2; exit 1
"""


def stop_rays_autoscaler(head: Target) -> None:
    """End Ray's autoscaler alone. It is killed outright, or it would alarm the running jobs."""
    script = f"{_FIND}\nkill -9 $(find_pids '{_RAY_AUTOSCALER}') 2>&-; true"
    head.shell.check(Command(script), "stop Ray's autoscaler")


def stop_earlier_ray(target: Target) -> None:
    """End the Ray that this host's start commands started before, if they do not end it themselves.

    A second raylet would advertise the host's hardware twice.
    """
    commands = "\n".join(target.recipe.start)
    if "ray start" in commands and "ray stop" not in commands:
        only = shlex.quote(f"{INSTANCE_ID_VARIABLE}={target.name}")
        target.shell.check(Command(f"only={only}{_STOP_RAY}"), "stop the Ray that ran before")


def vacate(blueprint: Blueprint, node: Node) -> None:
    """Leave a machine that outlives its node with nothing of the cluster running on it."""
    folder = quote_path(layout.cluster_folder(blueprint.config.name))
    state = quote_path(layout.state_folder(blueprint.config.name))
    forget = f"chmod -R u+w {state} 2>&-; rm -rf {state}; "
    for host in node.hosts:
        target = Target(blueprint, node, host)
        script = (forget if node.is_head else "") + _STOP_RAY
        if blueprint.config.runners:
            # A place that this node never set up may be somebody else's of the same name.
            marker = quote_path(layout.setup_marker(blueprint.config.name, target.name))
            script = f"[ -e {marker} ] || exit 0; ({script}) && rm {marker}"
        try:
            target.shell.check(Command(script), "stop Ray")
        except CommandError:
            # A runner's place may be gone already, and releasing it ends whatever is left.
            if not blueprint.config.runners:
                raise
        blueprint.hooks.call("release_host", shell=target.shell, **target.arguments)
        if node.is_head:
            target.shell.check(Command(f"rm -f {folder}/ray.json", on_host=True), "tidy the head")
