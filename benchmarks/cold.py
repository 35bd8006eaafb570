"""A first projection, declaration included, beside a plain CVXPY solve; other one-off work."""

import argparse
import resource
import time
import warnings

import cvxpy as cp
import numpy as np

import cvx_adagrad as ca

from .families import SIZES, stream
from .timing import geometric_mean, header, row


def from_family(family):
    def make(rng):
        x, start, constraints = family(rng, SIZES[family][1])
        eta, eps, G = stream(start, 30)
        weights = np.sqrt(eps**2 + np.square(G).sum(axis=0))
        return x, constraints, start - eta * G.sum(axis=0) / weights, weights

    make.__name__ = family.__name__
    return make


def tall_nuclear(rng):
    X = cp.Variable((64, 10))
    return X, [cp.normNuc(X) <= 20], rng.normal(size=X.shape), rng.uniform(0.1, 1, X.shape)


def turnover(rng):
    x = cp.Variable(d := 3500)
    constraints = [x >= 0, cp.sum(x) == 1, cp.norm1(x - 1 / d) <= 0.3]
    return x, constraints, (1 + rng.normal(size=d)) / d, rng.uniform(0.1, 1, d)


def pure_state(rng):
    """A state with a given marginal, whose projection has rank one."""
    X, v = cp.Variable((32, 32), symmetric=True), rng.normal(size=32)
    P = np.outer(v, v) / (v @ v)
    marginal = np.einsum("ijkj->ik", P.reshape(4, 8, 4, 8))
    constraints = [X >> 0, cp.partial_trace(X, (4, 8), 1) == marginal]
    return X, constraints, P - 0.1 * (np.eye(32) - P), rng.uniform(0.5, 1, X.shape)


CASES = [*map(from_family, SIZES), tall_nuclear, turnover, pure_state]


def seconds(function):
    start = time.process_time()
    function()
    return time.process_time() - start


def cold(make):
    """The best of three, each on new CVXPY objects. The first also loads our compiled code."""

    def ours(x, constraints, y, weights):
        ca.ConvexSet(x, constraints).project(y, weights)

    def plain(x, constraints, y, weights):
        objective = cp.sum_squares(cp.multiply(np.sqrt(weights), x - y))
        cp.Problem(cp.Minimize(objective), constraints).solve()

    def timed(solve):
        data = make(np.random.default_rng(0))
        return seconds(lambda: solve(*data))

    return np.min([[timed(ours), timed(plain)] for _ in range(3)], axis=0)


def boxes():
    rng = np.random.default_rng(0)
    X, W = cp.Variable((40, 40)), cp.Variable((32, 64))
    supply, demand = rng.dirichlet(np.full(40, 5), 2)
    transport = [X >= 0, cp.sum(X, axis=1) == supply, cp.sum(X, axis=0) == demand]
    header("bounding box of", "s")
    for name, K in (
        ("40 x 40 transport plans", ca.ConvexSet(X, transport)),
        (
            "32 x 64 matrices with a norm limit on each row",
            ca.ConvexSet(W, [cp.norm(W, axis=1) <= 1]),
        ),
    ):
        row(name, f"{seconds(K.bounding_box):.2f}")


def spectral():
    rng, n = np.random.default_rng(0), 300
    S, X = cp.Variable((n, n), symmetric=True), cp.Variable((n, n))
    Y, weights = rng.normal(size=(n, n)) / n**0.5, rng.uniform(0.1, 1, (n, n))
    header("side 300", "declaration and projection, s", "next projection, s", "peak MiB so far")
    for name, x, constraints in (
        ("correlation matrices", S, [S >> 0, cp.diag(S) == 1]),
        ("nuclear ball", X, [cp.normNuc(X) <= n / 4]),
        ("spectral ball", X, [cp.sigma_max(X) <= 1]),
    ):
        start = time.process_time()
        K = ca.ConvexSet(x, constraints)
        K.project(Y, weights)
        first = time.process_time() - start
        K.project(Y + 0.1 * Y[::-1], weights)
        memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        row(name, f"{first:.1f}", f"{time.process_time() - start - first:.1f}", f"{memory:,.0f}")


def projections():
    header("set", "ours, ms", "plain CVXPY, ms", "ours over CVXPY's")
    ratios = []
    for make in CASES:
        ours, plain = cold(make)
        ratios.append(ours / plain)
        row(make.__name__, f"{1e3 * ours:.1f}", f"{1e3 * plain:.1f}", f"{ratios[-1]:.2f}")
    print(f"\nGeometric mean {geometric_mean(ratios):.2f}, worst {max(ratios):.2f}.")


def main():
    warnings.simplefilter("ignore")  # CVXPY's, about inaccurate solutions
    parts = {part.__name__: part for part in (projections, boxes, spectral)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=f"of {list(parts)}")
    for name in parser.parse_args().parts:
        parts[name]()


if __name__ == "__main__":
    main()
