"""`run` beside bare steps, and how it scales. Times are CPU time, the best of some tries."""

import argparse
import copy
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

import cvx_adagrad as ca
from cvx_adagrad.losses import Expression, Hinge, Linear, Logistic, LogWealth, Squared

from .baselines import Recipe
from .datasets import market
from .timing import header, row

ROUNDS = 2000
SETS = {
    "box": lambda x: [x >= 0.01, x <= 1],
    "simplex": lambda x: [x >= 0, cp.sum(x) == 1],
}


def seconds(make: Callable[[], Any], work: Callable[[Any], Any], tries: int = 5) -> float:
    """The time of work(make()), without that of make()."""
    times = []
    for _ in range(tries):
        subject = make()
        start = time.process_time()
        work(subject)
        times.append(time.process_time() - start)
    return min(times)


def steps(gradients: list[Any], opt: Any) -> None:
    for g in gradients:
        opt.step(g)


def per_round(make: Callable[[], Any], stream: Any) -> tuple[float, float]:
    """Microseconds for a round of `run`, and for a bare step with the same gradient."""
    gradients = list(ca.run(make(), stream).gradients)
    work = partial(ca.run, losses=stream), partial(steps, gradients)
    whole, bare = np.min([[seconds(make, w, 1) for w in work] for _ in range(7)], axis=0)
    return 1e6 * whole / len(stream), 1e6 * bare / len(stream)


def declare(name: str, size: int) -> ca.ConvexSet:
    x = cp.Variable(size)
    return ca.ConvexSet(x, SETS[name](x))


def sample(size: int) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    return rng.standard_normal((ROUNDS, size)), rng.choice([-1.0, 1.0], ROUNDS)


def overhead() -> None:
    header("Set", "Metric", "d", "Step, us", "Linear", "Squared", "Logistic", "Hinge", "LogWealth")
    cells = [(name, "diagonal", size) for name in SETS for size in (10, 50, 250)]
    for name, metric, size in [*cells, ("simplex", "full", 10), ("box", "diagonal", 5000)]:
        (A, y), make = sample(size), partial(ca.AdaGrad, declare(name, size), 0.1, metric)
        streams = Linear(A), Squared(A, y), Logistic(A, y), Hinge(A, y), LogWealth(np.exp(A / 50))
        times = [per_round(make, stream) for stream in streams]
        row(name, metric, size, f"{times[0][1]:.1f}", *(f"{a / b:.2f}x" for a, b in times))


def nyse() -> None:
    R = market("nyse_o")
    x, start = cp.Variable(36), np.full(36, 1 / 36)
    constraints = [x >= 0, cp.sum(x) == 1, x <= 0.25]

    def ours(_: None) -> ca.Trace:
        opt = ca.AdaGrad(ca.ConvexSet(x, constraints), 0.5, eps=0.1)
        trace = ca.run(opt, LogWealth(R))
        trace.regret(), trace.regret_bound()
        return trace

    recipe = partial(Recipe, x, constraints, 0.5, "diagonal", 0.1, start)
    theirs = seconds(recipe, partial(steps, list(ours(None).gradients)), 1)
    whole = seconds(lambda: None, ours)
    header("Declaration, run, regret and bound, s", "Recipe's steps, s", "Ratio")
    row(f"{whole:.3f}", f"{theirs:.2f}", f"1/{theirs / whole:.0f}")


def expressions() -> None:
    (A, y), K = sample(20), declare("box", 20)
    x, a, b = K.variable, cp.Parameter(20), cp.Parameter()
    make = partial(ca.AdaGrad, K, 0.1)

    def by_cvxpy(f: cp.Expression, _: None) -> None:
        for x.value, a.value, b.value in zip(A[1:], A[:100], y, strict=False):
            _ = f.value, f.grad

    header("Expression", "Round of `run`, us", "CVXPY's `.value` and `.grad`, us", "Regret, s")
    for name, f in {
        "square(a @ x - b)": cp.square(a @ x - b),
        "logistic(-b * (a @ x))": cp.logistic(-b * (a @ x)),
        "pos(1 - b * (a @ x)) + norm1(x)": cp.pos(1 - b * (a @ x)) + cp.norm1(x),
        "norm_inf(x - a)": cp.norm_inf(x - a),
        "dotsort(x - a, [2, 1])": cp.dotsort(x - a, [2, 1]),
    }.items():
        stream = Expression(f, {a: A, b: y} if "b *" in name or "- b" in name else {a: A})[:500]
        play = partial(ca.run, losses=stream, progress=False)
        try:
            theirs = f"{1e4 * seconds(lambda: None, partial(by_cvxpy, f), 1):.0f}"
        except NotImplementedError:
            theirs = "none"
        regret = seconds(lambda play=play: play(make()), ca.Trace.regret, 1)
        row(f"`{name}`", f"{2e3 * seconds(make, play, 2):.0f}", theirs, f"{regret:.2f}")


def regularizers() -> None:
    header("Set", "Metric", "None", "`norm1`", "`sum_squares`", "`norm2`")
    stream = Squared(*sample(20))[:500]
    for name, metric in [("box", "diagonal"), ("simplex", "diagonal"), ("box", "full")]:
        K = declare(name, 20)
        penalties = None, *(0.01 * r(K.variable) for r in (cp.norm1, cp.sum_squares, cp.norm2))
        makers = [partial(ca.AdaGrad, K, 0.1, metric, regularizer=r) for r in penalties]
        times = [seconds(make, partial(ca.run, losses=stream), 2) for make in makers]
        row(name, metric, *(f"{2e3 * t:.0f}" for t in times))


def hindsight() -> None:
    header("Rounds", "Squared", "Logistic", "Hinge")
    rng, make = np.random.default_rng(0), partial(ca.AdaGrad, declare("simplex", 50), 0.1)
    for rounds in (3_000, 30_000):
        A = 5 * rng.standard_normal((rounds, 50))
        y = np.sign(A[:, :10].mean(1) + rng.standard_normal(rounds))
        traces = [ca.run(make(), kind(A, y), progress=False) for kind in (Squared, Logistic, Hinge)]
        row(
            f"{rounds:,}",
            *(f"{seconds(partial(copy.deepcopy, t), ca.Trace.regret, 1):.3f}" for t in traces),
        )


def sparse() -> None:
    header("d", "10 non-zeros", "100 non-zeros", "1,000 non-zeros")
    rng, rounds = np.random.default_rng(0), 20_000
    for size in (10_000, 100_000, 1_000_000):
        make, times = partial(ca.AdaGrad, declare("box", size), 0.1), []
        for count in (10, 100, 1000):
            at = np.arange(rounds).repeat(count), rng.integers(size, size=rounds * count)
            A = sp.csr_array((rng.standard_normal(rounds * count), at), (rounds, size))
            stream = Logistic(A, rng.choice([-1, 1], rounds))
            times.append(
                seconds(make, partial(ca.run, losses=stream, every=rounds, progress=False), 2)
            )
        row(f"{size:,}", *(f"{1e6 * t / rounds:.0f}" for t in times))


def memory() -> None:
    header("Rounds", "Peak traced memory, KiB")
    A = sample(10)[0]
    for rounds in (10_000, 100_000, 1_000_000):
        opt = ca.AdaGrad(declare("box", 10), 0.1)
        tracemalloc.start()
        ca.run(opt, lambda t, x: A[t % ROUNDS], rounds, every=rounds // 100, progress=False)
        row(f"{rounds:,}", f"{tracemalloc.get_traced_memory()[1] / 1024:.0f}")
        tracemalloc.stop()


def main() -> None:
    tables = overhead, nyse, hindsight, expressions, regularizers, sparse, memory
    parts = {table.__name__: table for table in tables}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    for name in parser.parse_args().only:
        parts[name]()


if __name__ == "__main__":
    main()
