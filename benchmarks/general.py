"""Whole AdaGrad steps on sets without a closed form, beside Recipe and Expert."""

import argparse
import warnings

import numpy as np

import cvx_adagrad as ca

from .baselines import Expert, Recipe
from .families import SIZES, TUNED, UNTUNED, stream
from .steps import rivals_of
from .timing import geometric_mean, header, microseconds, ratio, row, time_per_call

WARM_UP = 30


def cell(family, size, metric, stride):
    """Our time for a step, and the two rivals' over it."""
    x, start, constraints = family(np.random.default_rng(0), size)
    eta, eps, G = stream(start, WARM_UP + 202)
    opt = ca.AdaGrad(ca.ConvexSet(x, constraints), stride * eta, metric, eps, start)
    loops = rivals_of(opt, G[: WARM_UP + 2], (Recipe, Expert))
    ours, *rivals = time_per_call([loop.step for loop in loops], list(G[-200:]))
    return ours, *(rival / ours for rival in rivals)


def main():
    warnings.simplefilter("ignore")  # CVXPY's, about inaccurate solutions
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=[family.__name__ for family in SIZES])
    parser.add_argument("--stride", type=float, default=1.0, help="times the usual step size")
    args, gains = parser.parse_args(), {}
    print("Each cell: our microseconds (against Recipe, against Expert).")
    header("family", "sizes", "small, diagonal", "small, full", "large, diagonal")
    for family, (small, large) in SIZES.items():
        if family.__name__ in args.families:
            plan = (small, "diagonal"), (small, "full"), (large, "diagonal")
            cells = [cell(family, size, metric, args.stride) for size, metric in plan]
            gains[family] = [figures[1:] for figures in cells]
            shown = (f"{microseconds(ours)} ({ratio(a)}, {ratio(b)})" for ours, a, b in cells)
            row(family.__name__, f"{small}, {large}", *shown)
    print()
    for name, group in (("Tuned", TUNED), ("Untuned", UNTUNED), ("All", SIZES)):
        if cells := [each for family in group for each in gains.get(family, ())]:
            recipe, expert = np.transpose(cells)
            print(
                f"{name}: {ratio(geometric_mean(recipe))} Recipe (least {ratio(recipe.min())}), "
                f"{ratio(geometric_mean(expert))} Expert, "
                f"which leads in {sum(expert < 1)} of {len(cells)}."
            )


if __name__ == "__main__":
    main()
