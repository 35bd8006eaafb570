"""A step on weights and an intercept, over one on their twin in a single flat variable."""

import cvxpy as cp
import numpy as np

import cvx_adagrad as ca

from .grid import SETS, gradients, step_size
from .timing import header, microseconds, row, time_per_call

ROUNDS, REPEATS = 2000, 9
CASES = [
    *((name, "diagonal", d) for d in (10, 1000) for name in ("box", "simplex", "ball")),
    ("simplex", "full", 10),
    ("ball", "full", 1000),
]


def twins(name, metric, d, container):
    """The two learners, on one set over all the entries."""
    w, b, x = cp.Variable(d - 1), cp.Variable(), cp.Variable(d)
    declared = {"w": w, "b": b} if container is dict else [w, b]
    sets = (
        ca.ConvexSet(variable, SETS[name](entries, np.random.default_rng(0)))
        for variable, entries in ((declared, cp.hstack([w, b])), (x, x))
    )
    return [ca.AdaGrad(K, step_size(d), metric, 0.1) for K in sets]


def measure(name, metric, d, container):
    """The median seconds a step for each learner, their median ratio, and the points' distance."""
    ours, twin = twins(name, metric, d, container)
    G = gradients(np.random.default_rng(0), 20 if metric == "full" else ROUNDS, d)
    parts = [{"w": g[:-1], "b": g[-1]} if container is dict else [g[:-1], g[-1]] for g in G]
    pairs, distance = list(zip(parts, G, strict=True)), 0.0
    for part, g in pairs:
        x = ours.step(part)
        x = np.append(*(x.values() if container is dict else x))
        distance = max(distance, abs(x - twin.step(g)).max())
    loops = [lambda pair: ours.step(pair[0]), lambda pair: twin.step(pair[1])]
    times = np.array([time_per_call(loops, pairs, seconds=60) for _ in range(REPEATS)])
    return *np.median(times, axis=0), np.median(times[:, 0] / times[:, 1]), distance


def main():
    header("Set", "Metric", "d", "Declared as", "Several, µs", "Flat, µs", "Ratio", "Distance")
    for case in CASES:
        for container in (dict, list):
            several, flat, ratio, distance = measure(*case, container)
            times = microseconds(several), microseconds(flat)
            row(*case, container.__name__, *times, f"{ratio:.2f}", f"{distance:.0e}")


if __name__ == "__main__":
    main()
