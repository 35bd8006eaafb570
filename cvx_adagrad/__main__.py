"""``python -m cvx_adagrad``: a constrained portfolio on a seeded, synthetic market."""

import argparse
import math
import sys

import cvxpy as cp
import numpy as np
from numba.core import event

from . import AdaGrad, ConvexSet, losses, run
from ._arrays import Array

_SECTORS, _PER_SECTOR, _DAYS = 3, 4, 1000
_CAP, _SECTOR_CAP, _RISK = 0.25, 0.5, 0.009  # per stock, per sector, and daily volatility


def market(seed: int) -> tuple[Array, Array]:
    """Daily price relatives, and the factor L of their covariance L'L."""
    rng, stocks = np.random.default_rng(seed), _SECTORS * _PER_SECTOR
    common = 0.01 * np.eye(_SECTORS).repeat(_PER_SECTOR, axis=1)
    factor = np.vstack([common, np.diag(rng.uniform(0.01, 0.025, stocks))])
    drift = rng.normal(0.0005, 0.001, stocks)
    return 1 + drift + rng.standard_normal((_DAYS, len(factor))) @ factor, factor


class _Notice(event.Listener):
    """Prints one notice when Numba starts to compile, which it does only on a cache miss."""

    given = False

    def on_start(self, _: event.Event) -> None:
        if not self.given:
            print(
                "Compiling the solver. This happens once, and takes some seconds.", file=sys.stderr
            )
        self.given = True

    def on_end(self, _: event.Event) -> None:
        pass


@event.install_listener("numba:run_pass", _Notice())
def main(arguments: list[str] | None = None) -> None:
    """Run diagonal and full AdaGrad on the market, and print their wealth and regret."""
    parser = argparse.ArgumentParser("python -m cvx_adagrad", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the market (default: 0)")
    R, L = market(abs(parser.parse_args(arguments).seed))

    x = cp.Variable(R.shape[1])
    sectors = cp.sum(cp.reshape(x, (_SECTORS, _PER_SECTOR), order="C"), axis=1)
    limits = [x <= _CAP, sectors <= _SECTOR_CAP, cp.norm(L @ x) <= _RISK]
    K = ConvexSet(x, [x >= 0, cp.sum(x) == 1, *limits])
    stream = losses.LogWealth(R)

    print(f"An online portfolio of {x.size} synthetic stocks over {_DAYS:,} days, long only:")
    print(f"at most {_CAP:.0%} a stock, {_SECTOR_CAP:.0%} a sector and {_RISK:.1%} daily risk.\n")
    print(f"{'':<22}{'wealth':>8}{'regret':>9}{'certificate':>13}")
    for metric in ("diagonal", "full"):
        trace = run(AdaGrad(K, metric=metric), stream, progress=False)
        figures = f"{math.exp(-trace.total_loss):8.3f}{trace.regret():9.3f}"
        print(f"{'AdaGrad, ' + metric:<22}{figures}{trace.certificate():13.3f}")
    best = trace.hindsight()
    print(f"{'Best fixed portfolio':<22}{math.exp(-best.loss):8.3f}\n")
    print("Regret is the log of the best fixed portfolio's wealth over the learner's.")
    print("The certificate bounds it from the gradients alone.")
    print("Best weights in hindsight:", " ".join(f"{abs(weight):.2f}" for weight in best.x))


if __name__ == "__main__":
    main()
