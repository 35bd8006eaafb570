"""The time of a default `check_projection` at d = 10; with --gallery, its verdicts on ten seeds."""

import argparse
import statistics
import time

import cvxpy as cp
import numpy as np

import cvx_adagrad as ca
from tests.checks.projection_gallery import KERNELS, RIGHT, WRONG

SIZE, SEEDS = 10, range(10)


def sets() -> dict[str, ca.ConvexSet]:
    x, A = cp.Variable(SIZE), np.random.default_rng(0).standard_normal((20, SIZE))
    simplex = [x >= 0, cp.sum(x) == 1]
    constraints = {
        "simplex": simplex,
        "l1 ball": [cp.norm1(x) <= 1],
        "Euclidean ball": [cp.norm(x) <= 1],
        "polytope, 40 faces": [A @ x <= 1, x >= -2, x <= 2],
        "simplex with a risk limit": [*simplex, cp.norm(A @ x) <= 2],
        "simplex with an entropy floor": [cp.sum(x) == 1, cp.sum(cp.entr(x)) >= 1.5],
    }
    return {name: ca.ConvexSet(x, each) for name, each in constraints.items()}


def timings() -> None:
    """The function under test is `K.project`, and its time is included."""
    print(f"{'processor seconds':32}median  slowest  passed")
    for name, K in sets().items():
        times, passed = [], 0
        for seed in SEEDS:
            start = time.process_time()
            passed += ca.check_projection(K.project, K, seed=seed).ok
            times.append(time.process_time() - start)
        print(f"{name:32}{statistics.median(times):6.2f}{max(times):9.2f}{passed:5}/{len(SEEDS)}")


def gallery() -> None:
    groups = {
        "wrong, caught and named": {name: (ex, fault) for name, (fault, ex) in WRONG.items()},
        "right, passed": {name: (example, None) for name, example in RIGHT.items()},
        "our kernels, passed": {name: (example, None) for name, example in KERNELS.items()},
    }
    for title, group in groups.items():
        misses = 0
        for name, (example, fault) in group.items():
            for seed in SEEDS:
                report = example.check(seed=seed)
                if not (report.fault == fault if fault else report.ok):
                    misses += 1
                    print(f"{name}, seed {seed}: {report}")
        runs = len(group) * len(SEEDS)
        print(f"{len(group)} {title}: {runs - misses} of {runs} runs", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gallery", action="store_true")
    gallery() if parser.parse_args().gallery else timings()
