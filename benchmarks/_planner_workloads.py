"""Questions for a scheduler, in plain data. The seeds were fixed before any tuning to them."""

import random
from dataclasses import dataclass, field, replace
from itertools import cycle, islice

GIB = 2**30
COST_SEEDS = (101, 102, 103, 104, 105, 106)
SEED = 100


@dataclass(frozen=True)
class MachineType:
    name: str
    resources: dict
    price: float
    hosts: int = 1


@dataclass(frozen=True)
class Gang:
    """A placement group of equal bundles."""

    strategy: str
    bundle: dict
    count: int
    one_node: bool = False


@dataclass(frozen=True)
class Workload:
    types: list
    demands: list = field(default_factory=list)
    """Resources, each with how many tasks want them."""
    nodes: list = field(default_factory=list)
    """The type and the free resources of each node that exists."""
    gangs: list = field(default_factory=list)


def _resources(cpus, gib=0, gpus=0):
    amounts = {"CPU": cpus, "memory": int(gib * GIB), "GPU": gpus}
    return {name: amount for name, amount in amounts.items() if amount}


def _standard_types():
    """Ten types whose prices are proportional to their size."""
    return [
        *(
            MachineType(f"cpu{n}", _resources(n, 4 * n), round(0.046 * n, 3))
            for n in (4, 8, 16, 32, 64, 96)
        ),
        *(
            MachineType(f"gpu{n}", _resources(12 * n, 64 * n, n), round(3.116 * n, 3))
            for n in (1, 2, 4, 8)
        ),
    ]


def standard(demands, *, full=0, partly_free=0):
    """Twenty shapes in equal numbers. A partly free node has from none to half of itself free."""
    shapes = [_resources(n, n * gib) for n in (1, 2, 4, 8, 16) for gib in (0, 2, 4)]
    shapes += [_resources(n, 0, gpus) for n, gpus in ((1, 1), (4, 1), (8, 2), (16, 4), (32, 8))]
    types, dice, nodes = _standard_types(), random.Random(SEED), []
    for kind in islice(cycle(types), full + partly_free):
        cpus = kind.resources["CPU"]
        free = dice.randint(0, cpus // 2) if len(nodes) >= full else 0
        nodes.append((kind, {name: n * free / cpus for name, n in kind.resources.items()}))
    return Workload(types, [(shape, demands // len(shapes)) for shape in shapes], nodes)


def generated(seed, *, types=10, shapes=20, demands=1500):
    """Prices up to 30% off proportion, and shapes that divide no node evenly."""
    dice = random.Random(seed)
    sizes = [(96, 768, 8)]  # So that every shape fits somewhere.
    while len(sizes) < types:
        gpus = dice.choice((0, 0, 0, 1, 2, 4, 8))
        cpus = gpus * dice.choice((6, 8, 12)) or dice.choice((4, 8, 16, 30, 48, 64, 96))
        sizes.append((cpus, cpus * dice.choice((2, 3.75, 4, 8)), gpus))
    offered = [
        MachineType(
            f"type{number}",
            _resources(cpus, gib, gpus),
            round((0.03 * cpus + 0.004 * gib + 2.4 * gpus) * dice.uniform(0.7, 1.3), 3),
        )
        for number, (cpus, gib, gpus) in enumerate(sizes)
    ]
    distinct = set()
    while len(distinct) < shapes:
        cpus = dice.choice((0.5, 1, 1.5, 3, 5, 7, 9, 11, 13, 17, 23, 33))
        gib = dice.choice((0, round(cpus * dice.uniform(0.5, 9) * 8) / 8))
        distinct.add((cpus, gib, dice.choice((0, 0, 0, 0, 0, 1, 1, 2, 3, 5))))
    weights = [dice.uniform(0.1, 1) for _ in distinct]
    counts = [max(round(demands * weight / sum(weights)), 1) for weight in weights]
    wanted = [(_resources(*s), n) for s, n in zip(sorted(distinct), counts, strict=True)]
    return Workload(offered, wanted)


def gangs(count, strategies):
    """Groups of 2 to 8 bundles, in the standard shapes and with the strategies in turn."""
    work, dice = standard(0), random.Random(SEED)
    shapes = [shape for shape, _ in work.demands if shape["CPU"] <= 8 and shape.get("GPU", 0) < 2]
    wanted = [
        Gang(strategy, dice.choice(shapes), dice.randint(2, 8))
        for strategy in islice(cycle(strategies), count)
    ]
    return Workload(work.types, gangs=wanted)


def slices(count):
    """Groups that each need all the hosts of one multi-host node."""
    dice, sizes = random.Random(SEED), (2, 4, 8)
    host = {"CPU": 96, "TPU": 4}
    types = [MachineType(f"slice{n}", host, 5.0 * n, hosts=n) for n in sizes]
    wanted = [Gang("SPREAD", {"TPU": 4}, dice.choice(sizes), one_node=True) for _ in range(count)]
    return Workload(types, gangs=wanted)


def beside_nodes(work, partly_free):
    """The same work in a cluster that also has the standard types, and nodes of them."""
    cluster = standard(0, partly_free=partly_free)
    types = {kind.name: kind for kind in (*cluster.types, *work.types)}
    return replace(work, types=list(types.values()), nodes=cluster.nodes)
