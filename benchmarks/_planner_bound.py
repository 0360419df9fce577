"""The least that any plan can cost, from SciPy's solvers and none of the planner's code."""

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, linprog, milp

_CLOSE_ENOUGH = 1.0001


def lower_bound(work):
    """The linear program over all ways to fill a node, for a cluster that starts empty.

    Ways are added while an exact knapsack finds one that is worth more than its node's price.
    The result is divided by the best such ratio left, so it is never above the true optimum.
    """
    counts = np.array([count for _, count in work.demands], dtype=float)
    knapsacks = [_Knapsack(kind, work.demands) for kind in work.types]
    ways = [(k.price, way) for k in knapsacks for way in np.diag(k.most) if way.any()]
    while True:
        prices, loads = zip(*ways, strict=True)
        program = linprog(prices, A_ub=-np.array(loads).T, b_ub=-counts)
        assert program.success, program.message
        values = np.maximum(-program.ineqlin.marginals, 0)
        ratio = 1.0
        for knapsack in knapsacks:
            way, ceiling = knapsack.best(values)
            ratio = max(ratio, ceiling / knapsack.price)
            if way @ values > knapsack.price * _CLOSE_ENOUGH:
                ways.append((knapsack.price, way))
        if len(ways) == len(prices):
            return float(values @ counts) / ratio


class _Knapsack:
    def __init__(self, kind, demands):
        self.price = kind.price
        self.shares = np.array(
            [[shape.get(name, 0) / n for shape, _ in demands] for name, n in kind.resources.items()]
        )
        fits = [min(kind.resources.get(name, 0) // n for name, n in s.items()) for s, _ in demands]
        self.most = np.minimum(fits, [count for _, count in demands]).astype(float)

    def best(self, values):
        """The most valuable load, and a value that no load exceeds."""
        problem = {
            "bounds": Bounds(0, self.most),
            "constraints": LinearConstraint(self.shares, ub=1),
        }
        fractional = -milp(-values, **problem).fun
        if fractional <= self.price:
            return np.zeros_like(values), fractional
        whole = milp(-values, integrality=np.ones_like(values), **problem)
        assert whole.success, whole.message
        return whole.x.round(), -whole.mip_dual_bound
