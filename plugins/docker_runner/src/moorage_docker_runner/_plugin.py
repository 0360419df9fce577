"""The entry point."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from moorage.plugin import Context, Runner, hookimpl
from moorage_docker_runner import _block


@hookimpl
def moorage_runners() -> Iterable[Runner]:
    return [
        Runner(
            name=_block.KEY,
            factory=_make_runner,
            enabled=_is_on,
            settings=lambda *role: _block.Settings.of(*role).shape,
            schema=_block.SCHEMA,
            node_type_schema=_block.NODE_TYPE_SCHEMA,
            check=_block.check,
        )
    ]


def _is_on(document: Mapping[str, Any]) -> bool:
    # The nodes of this plugin's own provider are containers already.
    return _block.names_an_image(document) and document.get("provider", {}).get("type") != "docker"


def _make_runner(context: Context) -> object:
    from moorage_docker_runner._runner import DockerRunner

    return DockerRunner(context)
