"""What `moorage doctor` asks the engine. It pulls nothing."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from moorage.plugin import Check, ClusterConfig
from moorage_docker_runner._provider import _images as images
from moorage_docker_runner._provider._engine import Engine
from moorage_docker_runner._provider._launch import check_fit
from moorage_docker_runner._provider._spec import Spec, roles


def checks(engine: Engine, config: ClusterConfig) -> Iterator[Check]:
    specs = [
        (node_type.name, Spec.of(config, node_type, head)) for node_type, head in roles(config)
    ]
    yield Check("sizes", partial(_check_sizes, engine, specs))
    for image in dict.fromkeys(spec.image for _, spec in specs):
        yield Check(f"image {image}", partial(_check_image, engine, image))


def _check_sizes(engine: Engine, specs: list[tuple[str, Spec]]) -> str:
    for type_name, spec in specs:
        check_fit(engine, type_name, spec)
    return "the engine has the CPUs and memory for a node of each type"


def _check_image(engine: Engine, image: str) -> str:
    if images.local_id(engine, image):
        return "the engine has it"
    images.ask_registry(engine, image)
    return "its registry has it, and `up` will pull it"
