"""How much of what is wanted may be launched at once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from moorage._model.config import ClusterConfig
from moorage._model.sizing import Member, Order

# As in Ray, so that a type with no running nodes can start at all.
_FEWEST_PENDING = 5


def pace(
    orders: Sequence[Order],
    members: Sequence[Member],
    config: ClusterConfig,
    on_trial: frozenset[str],
) -> tuple[tuple[Order, ...], tuple[Order, ...]]:
    """Split orders into those to make now, and those that wait, with the reason why."""
    if not orders:
        return (), ()
    present = Counter(member.node_type for member in members if member.node_type is not None)
    pending = Counter(member.node_type for member in members if member.pending)
    running = Counter(m.node_type for m in members if not m.pending and not m.leaving)
    now, held = [], []
    for order in orders:
        name, node_type = order.node_type, config.node_types[order.node_type]
        places = min(node_type.max_workers - present[name], config.max_workers - present.total())
        limits = [(places, "max_workers is reached until a node has been removed")]
        if name in on_trial:
            limits.append((1 - pending[name], "its last setup failed, so one is tried at a time"))
        if config.upscaling_speed is not None:
            allowed = max(
                _FEWEST_PENDING,
                int(config.upscaling_speed * running[name]),
                node_type.min_workers - running[name],
            )
            limits.append((allowed - pending[name], "upscaling_speed paces them"))
        most, why = min(limits)
        count = max(0, min(order.count, most))
        pending[name] += count
        present[name] += count
        if count:
            now.append(replace(order, count=count))
        if count < order.count:
            held.append(Order(name, order.count - count, why))
    return tuple(now), tuple(held)
