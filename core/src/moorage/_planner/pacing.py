"""How much of what is wanted may be launched at once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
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
) -> Iterator[Order]:
    pending = Counter(member.node_type for member in members if member.pending)
    running = Counter(m.node_type for m in members if not m.pending and not m.leaving)
    for order in orders:
        name = order.node_type
        if name in on_trial:
            allowed = 1
        elif config.upscaling_speed is None:
            allowed = pending[name] + order.count
        else:
            allowed = max(
                _FEWEST_PENDING,
                int(config.upscaling_speed * running[name]),
                config.node_types[name].min_workers - running[name],
            )
        if (count := min(order.count, allowed - pending[name])) > 0:
            pending[name] += count
            yield replace(order, count=count)
