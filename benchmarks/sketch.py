"""A step in the sketched metric: beside the full one, and as the number of variables grows."""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import cvxpy as cp
import numpy as np

import cvx_adagrad as ca

from .timing import header, ratio, row

RANK, UNTIMED, ROUNDS = 10, 2, 30
SETS = {"box": lambda x: [cp.abs(x) <= 1 / x.size], "simplex": lambda x: [x >= 0, cp.sum(x) == 1]}


def milliseconds(name, size, metric):
    """For a step that moves an entry by about 1 / size; and the peak MiB."""
    x, rng = cp.Variable(size), np.random.default_rng(0)
    drift, factors = 0.3 * rng.normal(size=size), rng.normal(size=(3, size))
    rank = RANK if metric == "sketch" else None
    opt, spent = ca.AdaGrad(ca.ConvexSet(x, SETS[name](x)), size**-0.5, metric, rank=rank), []
    for _ in range(UNTIMED + ROUNDS):
        g = drift + rng.normal(size=3) @ factors + rng.normal(size=size)
        start = time.process_time()
        opt.step(g)
        spent.append(time.process_time() - start)
    return 1e3 * np.mean(spent[UNTIMED:]), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10


def main():
    header("Set", "d", "Sketch, ms", "Peak MiB", "Full, ms", "Ratio")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        for name in SETS:
            for size in (1000, 10_000, 100_000):
                ours, peak = fresh.submit(milliseconds, name, size, "sketch").result()
                full = ["", ""]
                if size == 1000:  # early rounds, in which the full metric is at its cheapest
                    theirs = fresh.submit(milliseconds, name, size, "full").result()[0]
                    full = [f"{theirs:.0f}", ratio(theirs / ours)]
                row(name, f"{size:,}", f"{ours:.1f}", peak, *full)


if __name__ == "__main__":
    main()
