"""Discovery hooks: called on every installed plugin, to learn what it offers.

They run once in a process, in no promised order, for `moorage --help` too. So they do no I/O,
import no SDK, and are safe to repeat. A plugin whose hook raises is reported and left out, and
the others work. When two plugins offer one name, using it is an error that names both.
"""

from __future__ import annotations

from collections.abc import Iterable

from moorage._hooks.markers import hookspec
from moorage._model.extensions import CliCommand, Document, FileReader, Provider, Runner


@hookspec
def moorage_providers() -> Iterable[Provider]:
    """Offer values for `provider.type`."""
    raise NotImplementedError


@hookspec
def moorage_runners() -> Iterable[Runner]:
    """Offer runners, which a cluster file turns on with their own key."""
    raise NotImplementedError


@hookspec
def moorage_commands() -> Iterable[CliCommand]:
    """Offer subcommands. The core's own names cannot be taken."""
    raise NotImplementedError


@hookspec
def moorage_file_readers() -> Iterable[FileReader]:
    """Offer readers of other file formats. A file with a `provider` key never reaches them."""
    raise NotImplementedError


@hookspec(firstresult=True)
def moorage_settings_schema() -> Document:
    """Give the JSON Schema of this plugin's own settings, which a file has under `plugins`."""
    raise NotImplementedError
