"""pluggy's markers for this project."""

import pluggy

PROJECT = "moorage"
CORE = "moorage-core"

hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)
