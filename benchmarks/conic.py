"""Public conic programs (Netlib, CBLIB, SDPLIB) as sets: a cold projection and three steps on each.

They are read from the folder that CVX_ADAGRAD_DATA names.
"""

import argparse
import multiprocessing
import os
import time
import warnings
from pathlib import Path

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.special import rel_entr

import cvx_adagrad as ca

from .timing import geometric_mean, header, row

SECONDS = 30


def matrix(form):
    shape = len(form["b"]), len(form["c"])
    return sp.csr_array((form["A_data"], form["A_indices"], form["A_indptr"]), shape)


def declare(form):
    """The variable, and constraints that say that b - A x is in the file's cones."""
    A = matrix(form)
    x, start = cp.Variable(A.shape[1]), 0

    def slack(size):
        nonlocal start
        rows = slice(start, start := start + int(size))
        return form["b"][rows] - A[rows] @ x

    constraints = [slack(form["zero"]) == 0] if form["zero"] else []
    constraints += [slack(form["nonneg"]) >= 0] if form["nonneg"] else []
    constraints += [cp.SOC(s[0], s[1:]) for s in map(slack, form["soc"])]
    constraints += [cp.reshape(slack(n * n), (n, n), order="C") >> 0 for n in form["psd"]]
    if form["exp"]:
        s = slack(3 * form["exp"])
        constraints.append(cp.ExpCone(s[::3], s[1::3], s[2::3]))
    if len(form["power"]):
        s = slack(3 * len(form["power"]))
        constraints.append(cp.PowCone3D(s[::3], s[1::3], s[2::3], form["power"]))
    return x, constraints


def is_member(form, x, tolerance=1e-9):
    """By NumPy alone, with each block loosened by this share of its terms."""
    A, start = matrix(form), 0
    slack = form["b"] - A @ x
    room = tolerance * (abs(form["b"]) + abs(A) @ (abs(x) + 1e-3 * abs(x).max()) + 1e-300)

    def blocks(count, size):
        nonlocal start
        rows = slice(start, start := start + int(count * size))
        return slack[rows].reshape(-1, size), room[rows].reshape(-1, size).max(axis=1)

    tests = []
    s, r = blocks(form["zero"], 1)
    tests.append(abs(s[:, 0]) <= r)
    s, r = blocks(form["nonneg"], 1)
    tests.append(-s[:, 0] <= r)
    for s, r in (blocks(1, size) for size in form["soc"]):
        tests.append(np.linalg.norm(s[0, 1:]) <= s[0, 0] + r)
    for side in form["psd"]:
        s, r = blocks(1, side * side)
        tests.append(np.linalg.eigvalsh(s.reshape(side, side))[0] >= -r)
    s, r = blocks(form["exp"], 3)
    tests.append(s[:, 0] - r <= -rel_entr(s[:, 1] + r, s[:, 2] + r))
    s, r = blocks(len(form["power"]), 3)
    mean = (s[:, 0] + r) ** form["power"] * (s[:, 1] + r) ** (1 - form["power"])
    tests.append(abs(s[:, 2]) - r <= mean)
    return all(test.all() for test in tests)


def ours(form, y, weights, rng):
    """The route or the error; the time to the first projection; and the points."""
    start, points = time.process_time(), []
    try:
        K = ca.ConvexSet(*declare(form))
        result = K.explain(y, weights)
        cold, outcome = time.process_time() - start, result.route
        opt = ca.AdaGrad(K, 0.1 * (abs(result.x).mean() or 1), eps=0.1)
        points = [result.x, *map(opt.step, rng.normal(size=(3, len(y))))]
    except ca.CvxAdaGradError as error:
        cold, outcome = time.process_time() - start, type(error).__name__
    return outcome, cold, points


def is_empty(path):
    return path.stem.startswith("empty") or path.stem == "cblib_isil01"


def measure(path, connection):
    """Sends our outcome and cold time. Then Clarabel's, and whether it found a nearer member."""
    warnings.simplefilter("ignore")
    form, rng = dict(np.load(path)), np.random.default_rng(0)
    size = len(form["c"])
    y, weights = rng.normal(size=size), 10 ** rng.uniform(-1, 1, size)
    outcome, cold, points = ours(form, y, weights, rng)
    wrong = (outcome == "EmptySetError") != is_empty(path) and outcome != "ProjectionError"
    connection.send(
        ("WRONG" if wrong or not all(is_member(form, p) for p in points) else outcome, cold)
    )
    start = time.process_time()
    x, constraints = declare(form)
    problem = cp.Problem(cp.Minimize(weights @ cp.square(x - y)), constraints)
    try:
        problem.solve(cp.CLARABEL)
    except cp.SolverError:
        return connection.send(("error", np.nan, False))
    seconds, better = time.process_time() - start, False
    if points and problem.status == cp.OPTIMAL and is_member(form, x.value, 1e-12):
        better = weights @ (x.value - y) ** 2 < (1 - 1e-7) * (weights @ (points[0] - y) ** 2)
    connection.send((problem.status, seconds, better))


def warm_up():
    """Load the compiled code of every cone, so that no set is charged for it."""
    X = cp.Variable((12, 12), symmetric=True)
    limits = [
        X >> 0,
        X[:2, :2] >> 0,
        cp.pnorm(X[0], 3) <= 1,
        cp.exp(X[1, 1]) <= 2,
        cp.norm(X[2]) <= 1,
    ]
    ca.ConvexSet(X, [*limits, cp.sum_squares(X[3]) <= X[0, 0]]).project(np.ones(X.shape))
    chain = cp.Variable(1000)
    ca.ConvexSet(chain, [cp.diff(chain[:400]) + chain[400:799] >= 1])  # dual Newton
    # And that of the recoveries, on sets that are unbounded.
    x = cp.Variable(3)
    ca.ConvexSet(x, [cp.diff(x) >= 0]).is_bounded()
    ca.ConvexSet(x, [x[0] >= cp.square(x[1])]).support([0, 1, 0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="of the sets (default: all)")
    parser.add_argument("--seconds", type=float, default=SECONDS)
    args, paths = (
        parser.parse_args(),
        sorted(Path(os.environ["CVX_ADAGRAD_DATA"], "conic").rglob("*.npz")),
    )
    warm_up()
    header("set", "ours", "cold, s", "Clarabel", "s")
    done, ratios = 0, []
    for path in (chosen := [path for path in paths if not args.names or path.stem in args.names]):
        pipe, theirs = multiprocessing.Pipe()
        process = multiprocessing.get_context("fork").Process(target=measure, args=(path, theirs))
        process.start()
        outcome, cold = status, plain = "too slow", np.nan
        if pipe.poll(args.seconds):
            outcome, cold = pipe.recv()
            if pipe.poll(args.seconds):
                status, plain, better = pipe.recv()
                outcome = "WRONG" if better else outcome
        process.kill()
        succeeded = outcome == "EmptySetError" or not outcome.endswith(("Error", "slow", "WRONG"))
        done += succeeded
        if succeeded and status == cp.OPTIMAL:
            ratios.append(cold / plain)
        row(path.stem, outcome, f"{cold:.3f}", status, f"{plain:.3f}")
    print(f"\n{done} of {len(chosen)}. Our time over Clarabel's: {geometric_mean(ratios):.2f}.")


if __name__ == "__main__":
    main()
