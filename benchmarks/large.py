"""Time and peak memory of large problems, at full size and at a tenth, each in a new process."""

import argparse
import multiprocessing
import resource
import time

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

import cvx_adagrad as ca

from .timing import header, ratio, row


def box(x, rng):
    return [x >= 0, x <= 1], 0.3


def simplex(x, rng):
    return [x >= 0, cp.sum(x) == 1], 1 / x.size


def l1_ball(x, rng):
    return [cp.norm1(x) <= 1], 2 / x.size


def ball(x, rng):
    return [cp.norm(x) <= 1], 1.0


def random_polytope(x, rng):
    """Ten variables to a row, and each variable in three rows, at random."""
    d = x.size
    positions = (rng.integers(d // 10, size=3 * d), np.arange(d).repeat(3))
    A = sp.csr_array((rng.normal(size=3 * d), positions), (d // 10, d))
    return [x >= 0, x <= 1, A @ x <= A @ np.full(d, 0.3) + 0.1], 0.3


def banded_polytope(x, rng):
    """Overlapping windows: every other one has a fixed total, and the rest a capacity."""
    d = x.size
    columns = (10 * np.arange(d // 10)[:, None] + np.arange(30)) % d
    starts = np.arange(0, columns.size + 1, 30)
    A = sp.csr_array((rng.uniform(0.5, 1.5, columns.size), columns.ravel(), starts), (d // 10, d))
    b = A @ np.full(d, 0.3)
    return [x >= 0, x <= 1, A[::2] @ x == b[::2], A[1::2] @ x <= b[1::2] + 0.1], 0.3


CASES = {
    box: (1_000_000, "diagonal"),
    simplex: (1_000_000, "diagonal"),
    l1_ball: (1_000_000, "diagonal"),
    random_polytope: (50_000, "diagonal"),
    banded_polytope: (50_000, "diagonal"),
    ball: (100_000, "full"),
}
ROUNDS = 20


def peak_mebibytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux reports KiB


def measure(make, d, metric):
    rng, x = np.random.default_rng(0), cp.Variable(d)
    constraints, eta = make(x, rng)
    start = time.process_time()
    opt = ca.AdaGrad(ca.ConvexSet(x, constraints), eta, metric)
    opt.step(rng.normal(size=d))  # which loads the compiled code
    setup, stepping = time.process_time() - start, 0.0
    for _ in range(ROUNDS):
        before, g = opt.x, rng.normal(size=d)
        start = time.process_time()
        opt.step(g)
        stepping += (time.process_time() - start) / ROUNDS
    memory, x.value = peak_mebibytes(), opt.x
    violation = max(np.max(constraint.violation()) for constraint in constraints)
    rival = ""
    if "polytope" in make.__name__:
        y = before - eta * g / opt.H
        problem = cp.Problem(cp.Minimize(opt.H @ cp.square(x - y)), constraints)
        start = time.process_time()
        problem.solve()
        rival = ratio((time.process_time() - start) / stepping)
    figures = f"{setup:.2f}", f"{1e3 * stepping:.1f}", f"{memory:,.0f}", f"{violation:.0e}"
    row(make.__name__, metric, f"{d:,}", opt.explain().route, *figures, rival)


def endurance(metric, rounds):
    """Peak memory after a tenth of the steps and after all; and how far H has drifted."""
    rng, x, memory = np.random.default_rng(0), cp.Variable(10), []
    opt = ca.AdaGrad(ca.ConvexSet(x, [x >= 0, cp.sum(x) == 1]), 0.5, metric, eps=0.1)
    gram = 0.01 * np.eye(10, dtype=np.longdouble)
    for _ in range(rounds // 1000):
        G = rng.normal(size=(1000, 10))
        gram += G.T @ G
        for g in G:
            opt.step(g)
        memory.append(peak_mebibytes())
    exact, H = (gram, opt.H) if metric == "full" else (np.diag(gram.diagonal()), np.diag(opt.H))
    drift = abs(H @ H - exact).max() / exact.max()
    row(
        metric,
        f"{rounds:,}",
        f"{memory[len(memory) // 10]:.1f}",
        f"{memory[-1]:.1f}",
        f"{drift:.0e}",
    )


def in_new_process(function, *args):
    process = multiprocessing.get_context("spawn").Process(target=function, args=args)
    process.start()
    process.join()


def main():
    names = [make.__name__ for make in CASES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[*names, "endurance"])
    chosen = parser.parse_args().cases
    header(
        "set", "metric", "d", "route", "setup, s", "step, ms", "peak MiB", "violation",
        "vs a fresh CVXPY solve",
    )  # fmt: skip
    for make, (d, metric) in CASES.items():
        for size in (d // 10, d) if make.__name__ in chosen else ():
            in_new_process(measure, make, size, metric)
    if "endurance" in chosen:
        header("metric", "steps", "peak MiB after a tenth", "after all", "drift of H^2")
        for metric in ("diagonal", "full"):
            in_new_process(endurance, metric, 1_000_000)


if __name__ == "__main__":
    main()
