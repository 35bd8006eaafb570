"""Logistic regression in an l1 ball on RCV1 and SMS spam, beside scikit-learn's SGDClassifier.

Each method's settings are chosen on the last fifth of the training rows. It is then fitted to all
of them, in the same order and for the same number of passes, and scored once on held-out rows.
"""

import itertools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from sklearn.datasets import load_svmlight_files
from sklearn.linear_model import SGDClassifier

import cvx_adagrad as ca

from .workbench import data_parser, header, row

PASSES = 2
Split = tuple[Any, Any]


def read(*paths: Path) -> list[Split]:
    """Features with a column of ones, which serves every method as its intercept; and labels."""
    parts = load_svmlight_files(paths)
    padded = [sp.hstack([A, np.ones((A.shape[0], 1))], format="csr") for A in parts[::2]]
    return list(zip(padded, parts[1::2], strict=True))


def cut(A: Any, y: Any) -> list[Split]:
    at = len(y) * 4 // 5
    return [(A[:at], y[:at]), (A[at:], y[at:])]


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
    fitting, validation = cut(*train)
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
    parser = data_parser(__doc__)
    if (data := parser.parse_args().data) is None:
        parser.error("pass --data, the folder that holds classification/")
    folder = data / "classification"
    header("Data", "Method", "Settings", "Accuracy", "Non-zeros", "l1 norm", "Fit, s")
    compare("RCV1", *read(*(folder / f"rcv1_sample_{p}.libsvm.gz" for p in ("train", "test"))))
    compare("SMS", *cut(*read(folder / "sms_spam.libsvm.gz")[0]))


if __name__ == "__main__":
    main()
