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

import cvx_adagrad as ca

from .timing import geometric_mean, header, row

SECONDS = 30


def declare(form):
    """The variable, and constraints that say that b - A x is in the file's cones."""
    A = sp.csr_array(
        (form["A_data"], form["A_indices"], form["A_indptr"]), (len(form["b"]), len(form["c"]))
    )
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


def measure(path, connection):
    """Sends Clarabel's time if it succeeds, and then our outcome and cold time."""
    warnings.simplefilter("ignore")
    x, constraints = declare(dict(np.load(path)))
    rng = np.random.default_rng(0)
    y, weights = rng.normal(size=x.size), 10 ** rng.uniform(-1, 1, x.size)
    start = time.process_time()
    try:
        K = ca.ConvexSet(x, constraints)
        result = K.explain(y, weights)
        cold, outcome = time.process_time() - start, result.route
        opt = ca.AdaGrad(K, 0.1 * (abs(result.x).mean() or 1), eps=0.1)
        for g in rng.normal(size=(3, x.size)):
            opt.step(g)
    except ca.CvxAdaGradError as error:
        cold, outcome = time.process_time() - start, type(error).__name__
    connection.send((outcome, cold))
    problem = cp.Problem(cp.Minimize(weights @ cp.square(x - y)), constraints)
    start = time.process_time()
    try:
        problem.solve(cp.CLARABEL)
        connection.send((problem.status, time.process_time() - start))
    except cp.SolverError:
        connection.send(("error", np.nan))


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
        ours, theirs = multiprocessing.Pipe()
        process = multiprocessing.get_context("fork").Process(target=measure, args=(path, theirs))
        process.start()
        outcome, cold = status, plain = "too slow", np.nan
        if ours.poll(args.seconds):
            outcome, cold = ours.recv()
            status, plain = ours.recv() if ours.poll(args.seconds) else (status, plain)
        process.kill()
        succeeded = outcome == "EmptySetError" or not outcome.endswith(("Error", "slow"))
        done += succeeded
        if succeeded and status == cp.OPTIMAL:
            ratios.append(cold / plain)
        row(path.stem, outcome, f"{cold:.3f}", status, f"{plain:.3f}")
    print(f"\n{done} of {len(chosen)}. Our time over Clarabel's: {geometric_mean(ratios):.2f}.")


if __name__ == "__main__":
    main()
