"""The time of a default `check_projection` at d = 10; or its verdicts on ten seeds."""

import argparse
import statistics
import time

import cvxpy as cp
import numpy as np

import cvx_adagrad as ca

from . import proximal_gallery
from .projection_gallery import KERNELS, RIGHT, WRONG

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


def timed_check(K: ca.ConvexSet, seed: int) -> tuple[float, float, bool]:
    """Check `K.project`: the seconds in all, those outside that function, and the verdict."""
    inside = 0.0

    def project(y: np.ndarray) -> np.ndarray:
        nonlocal inside
        called = time.process_time()
        x = K.project(y)
        inside += time.process_time() - called
        return x

    start = time.process_time()
    ok = ca.check_projection(project, K, seed=seed).ok
    total = time.process_time() - start
    return total, total - inside, ok


def timings() -> None:
    print(f"{'processor seconds':32}{'in all':>16}{'checker alone':>16}  passed")
    print(" " * 32 + "  median slowest" * 2)
    for name, K in sets().items():
        *times, passed = zip(*(timed_check(K, seed) for seed in SEEDS), strict=True)
        figures = "".join(f"{statistics.median(each):8.2f}{max(each):8.2f}" for each in times)
        print(f"{name:32}{figures}{sum(passed):5}/{len(SEEDS)}")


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


def proximal() -> None:
    right, wrong = proximal_gallery.RIGHT, proximal_gallery.WRONG
    passed = caught = named = 0
    for seed in SEEDS:
        for name, example in right.items():
            passed += (report := example.check(seed=seed)).ok
            if not report.ok:
                print(f"{name}, seed {seed}: {report}")
        for name, flaw in wrong.items():
            caught += bool((report := flaw.example.check(seed=seed)).faults)
            named += flaw.is_named_by(report)
            if not flaw.is_named_by(report):
                print(f"{name}, seed {seed}: {report}")
    print(f"{len(right)} right: passed in {passed} of {len(right) * len(SEEDS)} runs")
    print(f"{len(wrong)} wrong: caught in {caught}, named in {named} of {len(wrong) * len(SEEDS)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gallery", action="store_true", help="right and wrong projections")
    parser.add_argument("--proximal", action="store_true", help="right and wrong proximal maps")
    options = parser.parse_args()
    proximal() if options.proximal else gallery() if options.gallery else timings()
