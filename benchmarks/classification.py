"""Logistic regression in an l1 ball on RCV1 and SMS spam, beside scikit-learn's SGDClassifier.

Each method's settings are chosen on the last fifth of the training rows. It is then fitted to all
of them, in the same order and for the same number of passes, and scored once on held-out rows.
"""

import itertools
import time
from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from sklearn.linear_model import SGDClassifier

import cvx_adagrad as ca

from .datasets import rcv1, sms, split
from .timing import header, row

PASSES = 2
Split = tuple[Any, Any]


def with_intercept(A: Any, y: Any) -> Split:
    """A column of ones serves every method as its intercept."""
    return sp.hstack([A, np.ones((A.shape[0], 1))], format="csr"), y


def adagrad(A: Any, y: Any, radius: float, eta: float) -> Any:
    x = cp.Variable(A.shape[1])
    opt = ca.AdaGrad(ca.ConvexSet(x, [cp.norm1(x) <= radius]), eta)
    for _ in range(PASSES):
        ca.run(opt, ca.losses.Logistic(A, y), every=len(y), progress=False)
    return opt.x


def sgd(A: Any, y: Any, alpha: float, penalty: str) -> Any:
    options = {"max_iter": PASSES, "tol": None, "shuffle": False, "fit_intercept": False}
    model = SGDClassifier("log_loss", penalty=penalty, alpha=alpha, **options)
    A = sp.csr_array((A.data, A.indices.astype(np.int32), A.indptr.astype(np.int32)), A.shape)
    return model.fit(A, y).coef_[0]


def accuracy(weights: Any, A: Any, y: Any) -> float:
    return np.mean(np.where(A @ weights > 0, 1, -1) == y)


def compare(name: str, train: Split, test: Split) -> None:
    alphas = [1e-6, 1e-5, 1e-4, 1e-3, 1e-2]
    methods: dict[str, tuple[Callable[..., Any], dict[str, list[Any]]]] = {
        "AdaGrad, l1 ball": (adagrad, {"radius": [100, 300, 1000], "eta": [0.3, 1, 3]}),
        "SGDClassifier, l1": (sgd, {"alpha": alphas, "penalty": ["l1"]}),
        "SGDClassifier, l2": (sgd, {"alpha": alphas, "penalty": ["l2"]}),
    }
    fitting, validation = split(*train)
    for method, (fit, grid) in methods.items():
        choices = [dict(zip(grid, v, strict=True)) for v in itertools.product(*grid.values())]
        scores = [accuracy(fit(*fitting, **settings), *validation) for settings in choices]
        best, start = choices[np.argmax(scores)], time.process_time()
        weights = fit(*train, **best)
        seconds = time.process_time() - start
        chosen = ", ".join(f"{key} {value}" for key, value in best.items() if key != "penalty")
        sizes = f"{np.count_nonzero(weights):,}", f"{abs(weights).sum():,.0f}"
        row(name, method, chosen, f"{accuracy(weights, *test):.1%}", *sizes, f"{seconds:.3f}")


def main() -> None:
    header("Data", "Method", "Settings", "Accuracy", "Non-zeros", "l1 norm", "Fit, s")
    for name, read in (("RCV1", rcv1), ("SMS", sms)):
        compare(name, *(with_intercept(*part) for part in read()))


if __name__ == "__main__":
    main()
