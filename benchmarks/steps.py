"""Whole AdaGrad steps, beside the plain CVXPY loop and an expert's solver loop."""

import argparse

import cvxpy as cp
import numpy as np

import cvx_adagrad as ca

from .baselines import Expert, Recipe
from .grid import SETS, gradients, step_size, warm_up
from .timing import geometric_mean, header, microseconds, ratio, row, time_per_call

EPS = 0.1


def warmed_up(x, constraints, eta, metric, G, rivals=(Recipe, Expert)):
    opt = ca.AdaGrad(ca.ConvexSet(x, constraints), eta, metric, EPS, np.full(x.size, 1 / x.size))
    return rivals_of(opt, G, rivals)


def rivals_of(opt, G, rivals):
    """Our learner after the gradients G, and its rivals in the same state and warm."""
    early, K, metric = G[:-2], opt.K, opt.metric
    for g in early:
        opt.step(g)
    settings = K.variable, list(K.constraints), opt.eta, metric, opt.eps, opt.x
    loops = [opt, *(Loop(*settings) for Loop in rivals)]
    for baseline in loops[1:]:
        baseline.gram += early.T @ early if metric == "full" else np.square(early).sum(axis=0)
    for loop in loops:
        for g in G[-2:]:
            loop.step(g)
    return loops


def step_error(loop, K, g):
    """The error of one step from the loop's own point, against the general route."""
    before = np.array(loop.x)
    after = loop.step(g)
    if isinstance(loop, ca.AdaGrad):
        H = loop.H
    elif loop.full:
        values, vectors = np.linalg.eigh(loop.gram)
        H = (vectors * np.sqrt(values)) @ vectors.T
    else:
        H = np.sqrt(loop.gram)
    y = before - loop.eta * (g / H if H.ndim == 1 else np.linalg.solve(H, g))
    exact = K._geometry.project(y, ca.metrics.as_metric(H, K.shape), general=True)
    return abs(after - exact).max() / abs(exact).max()


def cell(name, d, metric, seed, stride):
    rng, x = np.random.default_rng([seed, d]), cp.Variable(d)
    G = gradients(rng, warm_up(d) + 203, d)
    loops = warmed_up(x, SETS[name](x, rng), stride * step_size(d), metric, G[:-203])
    errors = [max(step_error(loop, loops[0].K, g) for g in G[-203:-200]) for loop in loops]
    return time_per_call([loop.step for loop in loops], list(G[-200:])), errors


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10, 50, 250])
    parser.add_argument("--sets", nargs="+", default=list(SETS), choices=SETS)
    parser.add_argument("--metrics", nargs="+", default=["diagonal", "full"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--stride", type=float, default=1.0, help="times the usual step size")
    args = parser.parse_args()
    header(
        "set", "d", "metric", "ours, us", "vs Recipe", "vs Expert",
        "our error", "Recipe's", "Expert's",
    )  # fmt: skip
    gains = []
    for metric in args.metrics:
        for name in args.sets:
            for d in args.sizes:
                (ours, *rivals), errors = cell(name, d, metric, args.seed, args.stride)
                gains.append([rival / ours for rival in rivals])
                errors = [f"{error:.0e}" for error in errors]
                row(name, d, metric, microseconds(ours), *map(ratio, gains[-1]), *errors)
    recipe, expert = (ratio(geometric_mean(column)) for column in zip(*gains, strict=True))
    print(f"\nGeometric mean: {recipe} Recipe, {expert} Expert.")


if __name__ == "__main__":
    main()
