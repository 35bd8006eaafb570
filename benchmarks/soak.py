"""Long runs on random sets. Exits with 1 if any step raises, or gives a wrong point.

Half of the sets have a limit that never binds, and half have a unit for each entry. Each point is
judged on the set as first stated: by NumPy formulas for feasibility, and for optimality by whether
a step against the objective's gradient projects back onto it.
"""

import argparse
import collections
import multiprocessing
import sys
import time

import cvxpy as cp
import numpy as np

import cvx_adagrad as ca

from .invariance import LOOSE_LIMITS, substitute
from .random_sets import STREAMS, random_set, random_stream

ROUNDS_PER_RUN = 200
FEASIBLE, OPTIMAL = 1e-9, 1e-7


class Run:
    """A set, a learner and its gradients, all from the seed."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        d = int(rng.choice([3, 5, 8, 12, 20]))
        self.name, self.variable, self.constraints, self.violation = random_set(rng, d)
        self.spread = rng.uniform(0, 6) * rng.integers(2)
        self.units = 10 ** rng.uniform(-self.spread, self.spread, d)
        self.limit = 10 ** rng.uniform(4, 20) * rng.integers(2)
        self.limit_form = LOOSE_LIMITS[rng.integers(len(LOOSE_LIMITS))]
        self.kind = rng.choice(STREAMS)
        self.gradients = random_stream(rng, self.kind, ROUNDS_PER_RUN, d) / self.units
        metric = ["diagonal", "diagonal", "full", "sketch"][rng.integers(4)]
        self.options = {
            "eta": ["auto", 10 ** rng.uniform(-1.5, 0.5)][rng.integers(2)],
            "metric": metric,
            "eps": [0, "auto", "auto", 0.1 * abs(self.gradients).max()][rng.integers(4)],
        } | [{}, {}, {"update": "dual"}, {"decay": 0.95}][rng.integers(4)]
        if metric == "sketch":
            self.options["rank"] = int(rng.integers(2, d + 1))

    def __str__(self):
        changes = f"units to 1e{self.spread:.1f}, limit {self.limit:.0e}"
        return f"{self.name}, d={len(self.units)}, {changes}, {self.kind}, {self.options}"

    def learner(self):
        x = cp.Variable(len(self.units))
        u = cp.multiply(1 / self.units, x)
        constraints = [substitute(each, self.variable, u) for each in self.constraints]
        if self.limit:
            constraints += self.limit_form(x, self.limit * self.units.max())
        return ca.AdaGrad(ca.ConvexSet(x, constraints), **self.options)

    def steps(self):
        """The route, the violation and the distance from optimality of each step."""
        opt, plain, units = (
            self.learner(),
            ca.ConvexSet(self.variable, self.constraints),
            self.units,
        )
        centre, linear = opt.x, 0.0
        for g in self.gradients:
            if self.options.get("update") != "dual":
                centre, linear = opt.x, 0.0
            x = opt.step(g)
            H = opt.H if opt.H.ndim == 2 else np.diag(opt.H)
            error = 0.0
            if H.any() and opt.eta != "auto":
                linear = linear + opt.eta * g
                gradient = units * (linear + H @ (x - centre))
                # The condition holds in any metric. Follow H as far as rounding allows.
                weights = units * np.maximum(abs(H) @ units, abs(linear))
                weights = np.maximum(weights, 1e-6 * weights.max())
                back = plain.project(x / units - gradient / weights, weights)
                error = abs(back - x / units).max()
            yield opt.explain().route, self.violation(x / units), error


def outcome(seed):
    """The count of each route, the worst figures, the slowest step, and any fault."""
    run, routes, worst, fault = Run(seed), collections.Counter(), np.zeros(3), ""
    start = time.process_time()
    try:
        for route, violation, error in run.steps():
            seconds, start = time.process_time() - start, time.process_time()
            worst = np.maximum(worst, [violation, error, seconds * bool(routes)])
            routes[route] += 1
            if not (violation <= FEASIBLE and error <= OPTIMAL):
                raise ArithmeticError(f"infeasible by {violation:.1e}, off by {error:.1e}")
    except (ca.CvxAdaGradError, ArithmeticError) as error:
        fault = f"seed {seed} ({run}), after {routes.total()} rounds: {str(error)[:60]}"
    return routes, worst, fault


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=0, help="of the first run")
    parser.add_argument("--jobs", type=int)
    args = parser.parse_args()
    routes, worst, faults = collections.Counter(), np.zeros(3), 0
    seeds = range(args.seed, args.seed + args.rounds // ROUNDS_PER_RUN)
    with multiprocessing.Pool(args.jobs) as pool:
        for counts, figures, fault in pool.imap(outcome, seeds, 5):
            routes, worst, faults = (
                routes + counts,
                np.maximum(worst, figures),
                faults + bool(fault),
            )
            if fault:
                print(fault, flush=True)
    for route, count in routes.most_common():
        print(f"{count:9,}  {route}")
    print(
        f"{routes.total():,} rounds, {faults} faults; largest violation {worst[0]:.1e}, "
        f"distance from optimality {worst[1]:.1e}, slowest step {worst[2]:.2f} s"
    )
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
