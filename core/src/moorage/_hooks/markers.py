"""pluggy's markers for this project."""

import pluggy

PROJECT = "moorage"

hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)
