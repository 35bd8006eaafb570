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
CELLS = "small, diagonal", "small, full", "large, diagonal"


def cell(family, size, metric, stride):
    """Our time for a step, and the two rivals' over it."""
    x, start, constraints = family(np.random.default_rng(0), size)
    eta, eps, G = stream(start, WARM_UP + 202)
    opt = ca.AdaGrad(ca.ConvexSet(x, constraints), stride * eta, metric, eps, start)
    loops = rivals_of(opt, G[: WARM_UP + 2], (Recipe, Expert))
    ours, *rivals = time_per_call([loop.step for loop in loops], list(G[-200:]))
    return ours, *(rival / ours for rival in rivals)


def chart(gains, path):
    """A row for each family, with a dot for each of its three cells."""
    import matplotlib.pyplot as plt

    families = sorted(gains, key=lambda family: geometric_mean(np.transpose(gains[family])[0]))
    figure, axes = plt.subplots(
        1, 2, figsize=(9, 5.6), sharex=True, sharey=True, layout="constrained"
    )
    for k, (ax, rival) in enumerate(
        zip(axes, ("the plain CVXPY loop", "an expert's solver loop"), strict=True)
    ):
        table = np.array([gains[family] for family in families])[:, :, k]
        for column, label, marker in zip(table.T, CELLS, "os^", strict=True):
            ax.plot(column, [family.__name__ for family in families], marker, ms=5, label=label)
        ax.axvline(1, color="black", linewidth=1)
        ax.axvline(mean := geometric_mean(table), color="0.5", linestyle="--", linewidth=1)
        ax.set(xscale="log", xlabel="times faster", title=f"{ratio(mean)} {rival}")
        ax.xaxis.set_major_formatter("{x:g}")
        ax.grid(color="0.92")
    figure.legend(
        *ax.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )
    figure.savefig(path, dpi=100)


def main():
    warnings.simplefilter("ignore")  # CVXPY's, about inaccurate solutions
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=[family.__name__ for family in SIZES])
    parser.add_argument("--stride", type=float, default=1.0, help="times the usual step size")
    parser.add_argument("--chart", help="a picture file to write")
    args, gains = parser.parse_args(), {}
    print("Each cell: our microseconds (against Recipe, against Expert).")
    header("family", "sizes", *CELLS)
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
    if args.chart:
        chart(gains, args.chart)


if __name__ == "__main__":
    main()
