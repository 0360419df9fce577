"""What Ray should be told of a whole machine."""

from __future__ import annotations

from moorage._model.config import NodeType
from moorage._ray.conventions import MODEL_RESOURCE_PREFIX

# Ray keeps the rest for its object store.
_PERCENT_FOR_TASKS = 70


def machine_resources(
    node_type: NodeType,
    *,
    cpus: int | None = None,
    memory_bytes: int | None = None,
    gpus: int | None = None,
    gpu_model: str = "",
) -> dict[str, float]:
    """Turn a machine's size into `Machine.resources`. None is unknown, and is left to Ray."""
    counts = {"CPU": cpus, "GPU": gpus}
    if memory_bytes and "object_store_memory" not in node_type.resources:
        counts["memory"] = memory_bytes * _PERCENT_FOR_TASKS // 100
    if gpu_model and node_type.resources.get("GPU", gpus or 0):
        counts[MODEL_RESOURCE_PREFIX + gpu_model] = 1
    return {name: count for name, count in counts.items() if count is not None}
