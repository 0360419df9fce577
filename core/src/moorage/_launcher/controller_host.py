"""Installing, starting and stopping the controller on the head."""

from __future__ import annotations

import json
import shlex
import sys
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path

from moorage._controller import bundle as names
from moorage._controller import supervisor
from moorage._controller.bundle import Bundle
from moorage._hosts import layout
from moorage._hosts.render import quote_path
from moorage._launcher.head import Head
from moorage._launcher.session import Session
from moorage._model.commands import Command
from moorage._model.errors import MoorageError
from moorage._shipping.release import Release, current_release
from moorage._snapshot.journal import Journal

_FORMAT = 1
_INSTALLATION = "installation.json"
_ALIVE = (
    f"pid=$(cat {supervisor.PID_FILE} 2>&-); "
    'alive() { [ "$pid" ] && { tr "\\0" " " </proc/$pid/cmdline || ps -o args= -p $pid; } 2>&- '
    '| grep -q "_controller[.]supervisor $PWD "; }'
)


@dataclass(frozen=True)
class Installation:
    """The code that a controller runs."""

    python: str
    digest: str
    versions: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ControllerState:
    alive: bool = False
    installation: Installation | None = None
    public_key: str = ""
    bundle: Bundle | None = None


class ControllerHost:
    def __init__(self, session: Session, head: Head) -> None:
        self.folder = layout.state_folder(session.config.name)
        self.head = head
        self._session = session
        self._shell = head.target.shell

    @cached_property
    def release(self) -> Release:
        return current_release(self._session.hooks.plugins)

    @cached_property
    def wanted_digest(self) -> str:
        shares = self._session.hooks.provider.shares_machine
        python = (
            sys.executable if shares else self._session.config.document.get("controller_python")
        )
        return f"{self.release.digest} {python or ''}".strip()

    def state(self) -> ControllerState:
        script = (
            f"{_ALIVE}; alive && echo yes || echo; "
            f'for file in {_INSTALLATION} {names.KEY}.pub "$(ls {names.BUNDLES}/* | tail -n 1)"; '
            'do echo "$(cat "$file")"; done 2>&-'
        )
        lines = self._in_folder(script, "look at the controller").decode().split("\n")
        alive, installation, public_key, bundle = [*lines, "", "", ""][:4]
        record = json.loads(installation or "{}")
        if record.pop("format", _FORMAT) != _FORMAT:
            raise MoorageError("This cluster is run by a newer Moorage.", "Upgrade Moorage.")
        return ControllerState(
            bool(alive),
            Installation(record["python"], record["digest"], record["versions"])
            if record
            else None,
            public_key,
            Bundle.loads(bundle) if bundle else None,
        )

    def make_key(self) -> str:
        """Give the head a key made for this cluster, and return its public half."""
        from moorage._ssh.keys import new_key_pair

        private, public = new_key_pair(f"moorage-{self.head.node.name}")
        for name, text in ((names.KEY, private), (f"{names.KEY}.pub", public)):
            self._write(name, text)
        return public.strip()

    def install(self) -> Installation:
        document, python = self._session.config.document, sys.executable
        if not self._session.hooks.provider.shares_machine:
            from moorage._shipping.install import install

            wheels = document.get("controller_wheels")
            python = install(
                self._shell,
                self.release,
                layout.cluster_folder(self._session.config.name),
                python=document.get("controller_python"),
                wheels=Path(wheels) if wheels else None,
                say=self.say,
            )
        return Installation(python, self.wanted_digest, dict(self.release.versions))

    def commit(self, new: Installation, old: Installation | None) -> None:
        """Record that an installation works, and drop all but it and the one before."""
        self._write(_INSTALLATION, json.dumps({"format": _FORMAT, **asdict(new)}))
        if old and not self._session.hooks.provider.shares_machine:
            from moorage._shipping.install import prune

            root = layout.cluster_folder(self._session.config.name)
            prune(self._shell, root, [new.python, old.python])

    def hand_over(self, bundle: Bundle) -> None:
        self._write(f"{names.BUNDLES}/{bundle.file_name}", bundle.dumps())

    def start(self, installation: Installation) -> None:
        python = shlex.quote(installation.python)
        script = (
            f"cd {quote_path(self.folder)} && "
            f'{self._isolated}{python} -m moorage._controller.supervisor "$PWD" {python} </dev/null'
        )
        # In the environment of the user's commands, where a provider's credentials may be set.
        self._shell.check(self.head.target.command(script, None), "start the controller")

    def stop(self) -> set[str]:
        """Stop the controller, and return the launches that it has not seen in a listing."""
        script = (
            f"{_ALIVE}; alive && kill $pid; "
            "for _ in $(seq 2000); do alive || break; sleep 0.025; done; "
            f'alive && echo "it is still running" >&2 && exit 1; cat {names.JOURNAL} 2>&-; true'
        )
        text = self._in_folder(script, "stop the controller", timeout_s=120)
        try:
            return set(Journal.loads(text).launches)
        except ValueError:
            return set()

    def teardown_script(self) -> str:
        """Return shell text with which the head takes its own cluster down."""
        installation = self.state().installation
        if installation is None or self._session.config.external_controller:
            raise MoorageError(
                "--stop with --tmux or --screen needs the controller on the head.",
                "Leave out one of them, or run `moorage down` afterwards.",
            )
        python = shlex.quote(installation.python)
        folder = quote_path(self.folder)
        return f"{self._isolated}{python} -m moorage._launcher.self_teardown {folder}"

    def crash_report(self) -> str | None:
        """Return the end of the controller's log if it has crashed since it was started."""
        script = f"[ ! -e {supervisor.CRASH_MARK} ] || tail -n 15 {supervisor.LOG}"
        return self._in_folder(script, "read the controller's log").decode(errors="replace") or None

    def say(self, message: str) -> None:
        self._session.events.emit("controller", message, node=self.head.node.name)

    @property
    def _isolated(self) -> str:
        """The packages that the user's jobs import must not shadow the controller's own."""
        shares = self._session.hooks.provider.shares_machine
        return "" if shares else "env -u PYTHONHOME -u PYTHONPATH "

    def _write(self, name: str, text: str) -> None:
        path = f"{self.folder}/{name}"
        self._shell.check(layout.write_private(path, text.encode()), f"write {path}")

    def _in_folder(self, script: str, doing: str, timeout_s: float = 60) -> bytes:
        command = Command(f"cd {quote_path(self.folder)} 2>&- || exit 0; {script}")
        return self._shell.check(command, doing, timeout_s=timeout_s)
