"""Other ways to use the library, each beside the plain CVXPY loop."""

import argparse
import subprocess
import sys
import time
import warnings
from functools import partial

import cvxpy as cp
import numpy as np

import cvx_adagrad as ca

from .baselines import Recipe
from .grid import SETS, gradients, simplex, step_size, warm_up
from .steps import EPS, warmed_up
from .timing import header, microseconds, ratio, row, time_per_call


def project(name, d, metric, rng):
    """`project` on unrelated points and metrics. Recipe has to find the root too."""
    x = cp.Variable(d)
    constraints = SETS[name](x, rng)
    K, recipe = ca.ConvexSet(x, constraints), Recipe(x, constraints, 1, metric, 1, np.zeros(d))

    def problem():
        y, B = (1 + rng.normal(size=d)) / d, rng.normal(size=(2 * d, d))
        return y, B.T @ B if metric == "full" else rng.uniform(0.1, 1, d)

    def by_recipe(item):
        y, H = item
        recipe.project(y, *(np.linalg.eigh(H) if metric == "full" else (H, None)))

    return [lambda item: K.project(*item), by_recipe], [problem() for _ in range(40)]


def matrices(name, side, metric, rng):
    """A symmetric matrix variable. Recipe takes vectors, so it gets a flat copy of it."""
    X, flat, d = cp.Variable((side, side), symmetric=True), cp.Variable(side * side), side * side
    constraints = [X >> 0, cp.trace(X) == 1 if name == "spectraplex" else cp.diag(X) == 1 / side]
    start, eta = np.eye(side) / side, step_size(d) * side / 2
    opt = ca.AdaGrad(ca.ConvexSet(X, constraints), eta, metric, EPS, start)
    G = gradients(rng, warm_up(d) + 60, d)
    early = G[:-60]
    for g in early:
        opt.step(g.reshape(side, side))
    link = flat == cp.vec(X, order="C")
    recipe = Recipe(flat, [*constraints, link], eta, metric, EPS, opt.x.ravel())
    recipe.gram += early.T @ early if metric == "full" else np.square(early).sum(axis=0)
    return [lambda g: opt.step(g.reshape(side, side)), recipe.step], list(G[-60:])


def singular(name, d, metric, rng):
    """eps = 0 while t < d, with one new coordinate a round if diagonal. Recipe needs eps > 0."""
    x = cp.Variable(d)
    constraints, start = SETS[name](x, rng), np.full(d, 1 / d)
    G = gradients(rng, d - 1, d)
    eta, G = (1 / d, np.tril(G)) if metric == "diagonal" else (d**-0.5, G)
    opt = ca.AdaGrad(ca.ConvexSet(x, constraints), eta, metric, 0, start)
    recipe = Recipe(x, constraints, eta, metric, 1e-3, start)
    return [opt.step, recipe.step], list(G)


def changing(name, d, metric, rng):
    """A parameter that takes a new value every round."""
    loops, G = [], gradients(rng, 100, d)
    L, A = rng.normal(size=(d, d)), rng.normal(size=(d // 5, d))
    for ours in (True, False):
        x, start = cp.Variable(d), np.full(d, 1 / d)
        if name == "turnover":
            parameter = cp.Parameter(d, value=start)
            limits = [cp.norm1(x - parameter) <= 0.1]
        elif name == "rows":
            parameter = cp.Parameter(A.shape, value=A)
            limits = [parameter @ (x - start) <= 0.3 / np.sqrt(d)]
        else:
            parameter = cp.Parameter(nonneg=True, value=1.05)
            limits = [cp.norm(L @ x) <= parameter * np.linalg.norm(L @ start)]
        constraints, settings = [*simplex(x, rng), *limits], (2 / d, metric, EPS, start)
        if ours:
            loop = ca.AdaGrad(ca.ConvexSet(x, constraints), *settings)
        else:
            loop = Recipe(x, constraints, *settings)

        def step(g, loop=loop, parameter=parameter):
            wobble = 1 + 0.02 * np.tanh(g)
            values = {"turnover": loop.x, "rows": A * wobble, "risk": 1.05 * wobble[0]}
            parameter.value = values[name]
            loop.step(g)

        loops.append(step)
    return loops, list(G)


def large(name, d, metric, rng):
    x, G = cp.Variable(d), gradients(rng, warm_up(d) + 30, d)
    opt, recipe = warmed_up(x, SETS[name](x, rng), step_size(d), metric, G[:-30], [Recipe])
    return [opt.step, recipe.step], list(G[-30:])


def general(name, d, metric, rng):
    """Sets that no specialised route takes, cut from a simplex or a box."""
    x, centre = cp.Variable(d), np.full(d, 1 / d)
    constraints = GENERAL[name](x, centre)
    G = gradients(rng, warm_up(d) + 40, d)
    opt, recipe = warmed_up(x, constraints, step_size(d), metric, G[:-40], [Recipe])
    return [opt.step, recipe.step], list(G[-40:])


def groups(x):
    return cp.sum(cp.norm(cp.reshape(x, (x.size // 5, 5), order="C"), axis=1))


GENERAL = {
    "top-k": lambda x, c: [*simplex(x, None), cp.sum_largest(x, x.size // 5) <= 0.4],
    "total variation": lambda x, c: [*simplex(x, None), cp.tv(x) <= 0.3],
    "group lasso": lambda x, c: [groups(x) <= 0.5],
    "two balls": lambda x, c: [
        cp.norm(x) <= 1.5 * np.sqrt(c @ c),
        cp.norm(x - 2 * c) <= 1.5 * np.sqrt(c @ c),
    ],
    "3-norm": lambda x, c: [cp.pnorm(x, 3) <= 1.2 * np.linalg.norm(c, 3)],
    "Huber": lambda x, c: [cp.sum(cp.huber(x * x.size)) <= 1.2 * x.size],
    "log-sum-exp": lambda x, c: [cp.log_sum_exp(x * x.size) <= np.log(x.size) + 1.1, x >= 0],
}

CASES = {
    project: (SETS, (10, 100)),
    matrices: (("spectraplex", "correlation"), (4, 10, 20)),
    singular: (SETS, (10, 50)),
    changing: (("turnover", "rows", "risk"), (10, 100)),
    general: (GENERAL, (10, 100)),
    large: (("box", "simplex", "l1_ball", "ball", "polytope"), (1000,)),
}

COLD_START = """
import cvxpy as cp, numpy as np
{imports}
x = cp.Variable(30)
constraints, start = [x >= 0, cp.sum(x) == 1, cp.norm(x) <= 0.25], np.full(30, 1 / 30)
{learner}.step(np.arange(30.0))
"""


def cold_start():
    """Import, declaration and first step in a new interpreter: the best of five."""
    scripts = [
        ("import cvx_adagrad as ca", "ca.AdaGrad(ca.ConvexSet(x, constraints), 0.1, x0=start)"),
        ("from benchmarks.baselines import Recipe", "Recipe(x, constraints, 0.1, '', 0.1, start)"),
    ]
    best = [np.inf, np.inf]
    for i, (imports, learner) in list(enumerate(scripts)) * 5:
        start = time.perf_counter()
        code = COLD_START.format(imports=imports, learner=learner)
        subprocess.run([sys.executable, "-c", code], check=True)
        best[i] = min(best[i], time.perf_counter() - start)
    print(f"\nCold start: {best[0]:.2f} s, {best[0] / best[1]:.2f} times Recipe's.")


def compare(make, metric):
    loops, inputs = make(metric, np.random.default_rng(0))
    for loop in loops:
        loop(inputs[0])  # Recipe compiles here
    ours, recipe = time_per_call(loops, inputs[1:])
    return f"{microseconds(ours)} ({ratio(recipe / ours)})"


def main():
    warnings.simplefilter("ignore")  # CVXPY's, about inaccurate solutions
    names = [case.__name__ for case in CASES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[*names, "cold"], help=f"{names} or cold")
    chosen = parser.parse_args().cases
    header("case", "set", "size", "diagonal: us (vs Recipe)", "full: us (vs Recipe)")
    for case, (sets, sizes) in CASES.items():
        for name in sets if case.__name__ in chosen else ():
            compare(partial(case, name, sizes[0]), "diagonal")  # loads the compiled code
            for size in sizes:
                cells = [compare(partial(case, name, size), m) for m in ("diagonal", "full")]
                row(case.__name__, name, size, *cells)
    if "cold" in chosen:
        cold_start()


if __name__ == "__main__":
    main()
