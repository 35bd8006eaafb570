"""Mirror descent and dual averaging with an l1 term on RCV1, with and without AdaGrad's metric.

This is the comparison of Duchi, Hazan and Singer (2011), on a sample of 1,000 stories and with the
logistic loss. A run is one pass, a story a round. For each weight of the l1 term, the step size is
chosen by the error on the last fifth of the training rows. The learner is then run on all of them,
and scored once on the test rows. Every figure is a mean over the same few orders of the rows.
"""

import math

import cvxpy as cp
import numpy as np

import cvx_adagrad as ca

from . import datasets
from .timing import header, row

STRENGTHS = (1e-4, 3e-4, 1e-3)
PLAIN_STEPS = (3, 10, 30, 100, 300, 1000)
ADAPTIVE_STEPS = (0.03, 0.1, 0.3, 1, 3, 10)
ORDERS = 3


class DualAveraging(ca.Learner):
    """x minimises <g_1 + ... + g_t, x> + t r(x) + sqrt(t) |x|^2 / (2 eta)."""

    def __init__(self, K, eta, regularizer):
        super().__init__(K, regularizer=regularizer)
        self.eta, self.total = eta, np.zeros_like(self.point)

    def update(self, g):
        self.total += g
        t = self.t + 1
        rate = self.eta / math.sqrt(t)
        return self.project(-rate * self.total, penalty=rate * t)


METHODS = {
    "mirror descent": (ca.OnlineGradientDescent, {}, PLAIN_STEPS),
    "dual averaging": (DualAveraging, {}, PLAIN_STEPS),
    "AdaGrad, mirror": (ca.AdaGrad, {}, ADAPTIVE_STEPS),
    "AdaGrad, dual": (ca.AdaGrad, {"update": "dual"}, ADAPTIVE_STEPS),
}


def fit(method, l1, eta, A, y):
    """The last point, as a row for each order."""
    kind, options, _ = METHODS[method]
    x, stream, points = cp.Variable(A.shape[1]), ca.losses.Logistic(A, y), []
    K = ca.ConvexSet(x)
    for seed in range(ORDERS):
        learner = kind(K, eta, regularizer=l1 * cp.norm1(x), **options)
        ca.run(learner, stream.epochs(1, seed), every=len(y), progress=False)
        points.append(learner.x)
    return np.array(points)


def errors(points, A, y):
    return np.mean(((A @ points.T) > 0) != (y > 0)[:, None], axis=0)


def main():
    (A, y), (test_A, test_y) = datasets.rcv1()
    seen = np.unique(A.indices)  # the weights of other words would stay 0
    A, test_A = A[:, seen], test_A[:, seen]
    fitting, validation = datasets.split(A, y)
    print(f"{len(y):,} training rows with {len(seen):,} words, and {len(test_y):,} test rows")
    header("l1", "learner", "eta", "validation error", "test error", "its range", "words kept")
    for l1 in STRENGTHS:
        for method, (_, _, steps) in METHODS.items():
            scores = [errors(fit(method, l1, eta, *fitting), *validation).mean() for eta in steps]
            eta = steps[np.argmin(scores)]
            points = fit(method, l1, eta, A, y)
            test, kept = errors(points, test_A, test_y), np.count_nonzero(points) / ORDERS
            figures = f"{min(scores):.1%}", f"{test.mean():.1%}"
            row(l1, method, eta, *figures, f"{test.min():.1%} to {test.max():.1%}", f"{kept:,.0f}")


if __name__ == "__main__":
    main()
