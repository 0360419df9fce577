"""`down`, run on the head when a detached `exec --stop` has finished and the laptop is closed."""

from __future__ import annotations

import os
import signal
import sys
from pathlib import Path

from moorage._controller import bundle as names
from moorage._controller.bundle import Bundle
from moorage._controller.on_head import bundle_paths, hooks_for
from moorage._events.bus import Events
from moorage._events.log import EventLog
from moorage._launcher.down import stop_controller
from moorage._launcher.removal import remove_nodes
from moorage._launcher.session import Session
from moorage._model.errors import MoorageError


def main() -> None:
    folder = Path(sys.argv[1])
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    events = Events([EventLog(folder / names.EVENTS)])
    hooks = hooks_for(Bundle.loads(bundle_paths(folder)[-1].read_bytes()), folder, events)
    session = Session(hooks, events)
    try:
        nodes = hooks.list_nodes()
        heads = [node for node in nodes if node.is_head]
        workers = [node for node in nodes if not node.is_head]
        expected = stop_controller(session, nodes)
        spared = {head.name for head in heads}
        left = remove_nodes(session, workers, purge=False, all_but=spared, expected=expected)
        for leftover in left:
            session.warn(leftover.reason, leftover.name)
        # Last, since this process goes with it.
        remove_nodes(session, heads, purge=False)
    except MoorageError as error:
        session.events.emit("teardown-failed", str(error), "error")
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)


if __name__ == "__main__":
    main()
