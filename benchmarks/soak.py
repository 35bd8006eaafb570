"""Long runs on random sets. Exits with 1 if any step raises or lands outside its set."""

import argparse
import collections
import sys
import time

import numpy as np

import cvx_adagrad as ca

from .random_sets import STREAMS, random_set, random_stream

ROUNDS_PER_RUN = 50


def draw(seed):
    """A learner, its gradients, its set's violation and a description, all from the seed."""
    rng = np.random.default_rng(seed)
    d = int(rng.choice([3, 5, 8, 12, 20]))
    name, x, constraints, violation = random_set(rng, d)
    metric, kind = str(rng.choice(["diagonal", "full"])), rng.choice(STREAMS)
    G = random_stream(rng, kind, ROUNDS_PER_RUN, d)
    eps = [0, 0, "auto", 0.1 * abs(G).max()][rng.integers(4)]
    opt = ca.AdaGrad(ca.ConvexSet(x, constraints), 10 ** rng.uniform(-1.5, 0.5), metric, eps)
    return (
        opt,
        G,
        violation,
        f"{name}, d={d}, {metric}, eps={eps if eps in (0, 'auto') else '+'}, {kind}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0, help="of the first run")
    args = parser.parse_args()
    routes, faults, worst, start = collections.Counter(), 0, 0.0, time.process_time()
    for seed in range(args.seed, args.seed + args.rounds // ROUNDS_PER_RUN):
        label, opt = "while declaring", None
        try:
            opt, G, violation, label = draw(seed)
            for g in G:
                miss = violation(opt.step(g))
                worst = max(worst, miss)
                routes[opt.explain().route] += 1
                if not miss <= 1e-9:
                    raise ArithmeticError(f"infeasible by {miss:.1e}")
        except (ca.CvxAdaGradError, ArithmeticError) as error:
            faults += 1
            print(f"seed {seed} ({label}), round {opt and opt.t}: {str(error)[:60]}", flush=True)
    for route, count in routes.most_common():
        print(f"{count:8,}  {route}")
    print(
        f"{routes.total():,} rounds in {time.process_time() - start:.0f} s, {faults} faults, "
        f"largest violation {worst:.1e}"
    )
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
