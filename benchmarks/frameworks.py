"""The scikit-learn estimators and the PyTorch optimiser, beside exact fits and their rivals."""

import argparse
import time

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from sklearn.datasets import load_diabetes, load_digits
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import train_test_split

import cvx_adagrad as ca
from cvx_adagrad.losses import Logistic, Softmax, Squared
from cvx_adagrad.sklearn import AdaGradClassifier, AdaGradRegressor

from .datasets import adult, rcv1, sms
from .timing import header, microseconds, ratio, row, time_per_call


def timed(work, *arguments):
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def fair_and_monotone(X):
    """The mean scores of men and women differ by at most 0.5, and three effects never fall."""
    gap = (X[X["sex_Male"] == 1].mean() - X[X["sex_Male"] == 0].mean()).to_numpy()
    rising = X.columns.get_indexer(["education_num", "hours_per_week", "capital_gain"])
    return lambda coef, intercept: {
        "fair": cp.abs(coef[0] @ gap) <= 0.5,
        "monotone": coef[0, rising] >= 0,
    }


def exact_fit(X, y, constraints, model):
    """Put the verified best point in hindsight in the place of the model's."""
    X, outputs = np.asarray(X), np.shape(model.intercept_)
    V = cp.Variable((X.shape[1] + 1, *outputs))
    K, A = ca.ConvexSet(V, constraints(V[:-1].T, V[-1])), np.c_[X, np.ones(len(X))]
    loss = {(): Squared, (1,): Logistic}.get(outputs, Softmax)(A, np.asarray(y))
    best = ca.run(ca.AdaGrad(K), loss.batches(len(A)), progress=False).hindsight().x
    model.coef_, model.intercept_ = best[:-1].T, best[-1]


def quality():
    (X, y), (X_test, y_test) = adult()
    digits, diabetes = (
        train_test_split(*load(return_X_y=True), random_state=0)
        for load in (load_digits, load_diabetes)
    )
    tasks = {
        "Adult, fair and monotone": (AdaGradClassifier, fair_and_monotone(X), X, X_test, y, y_test),
        "digits, nuclear norm 2": (AdaGradClassifier, lambda W, _: [cp.normNuc(W) <= 2], *digits),
        "diabetes, signs": (AdaGradRegressor, lambda w, _: [w >= 0], *diabetes),
    }
    header("Task", "Score", "Exact score", "Passes", "Fit, s", "Exact fit, s")
    for name, (estimator, constraints, X, X_test, y, y_test) in tasks.items():
        model = estimator(constraints, random_state=0)
        estimator(constraints, max_iter=1, tol=None).fit(X[::10], y[::10])  # loads compiled code
        seconds, ours = timed(model.fit, X, y), model.score(X_test, y_test)
        exact, theirs = timed(exact_fit, X, y, constraints, model), model.score(X_test, y_test)
        row(name, f"{ours:.4f}", f"{theirs:.4f}", model.n_iter_, f"{seconds:.2f}", f"{exact:.2f}")


def epochs(more=100):
    """What one more pass adds to a call, at best."""

    def per_epoch(fit):
        least = [min(timed(fit, n) for _ in range(5)) for n in (1, 1 + more)]
        return (least[1] - least[0]) / more, least[0]

    header("Data", "Way", "Epoch, ms", "Over SGDClassifier's", "A call with one epoch, ms")
    for name, read in (("RCV1", rcv1), ("SMS", sms)):
        A, y = read()[0]
        A = sp.csr_array((A.data, A.indices.astype(np.int32), A.indptr.astype(np.int32)), A.shape)
        x = cp.Variable(A.shape[1])
        K, stream = ca.ConvexSet(x, [x >= -1, x <= 1]), Logistic(A, y)

        def sgd(count, A=A, y=y):
            SGDClassifier("log_loss", max_iter=count, tol=None).fit(A, y)

        def estimator(count, A=A, y=y):
            AdaGradClassifier(lambda w, _: [w >= -1, w <= 1], max_iter=count, tol=None).fit(A, y)

        def run(eta, K=K, stream=stream):
            return lambda count: ca.run(
                ca.AdaGrad(K, eta), stream.epochs(count, seed=0), every=10**9, progress=False
            )

        ways = {"SGDClassifier": sgd, "AdaGradClassifier": estimator}
        ways |= {"`run`": run("auto"), "`run`, eta 0.3": run(0.3)}
        times = {way: per_epoch(fit) for way, fit in ways.items()}
        for way, (each, first) in times.items():
            share = ratio(each / times["SGDClassifier"][0])
            row(name, way, f"{1e3 * each:.2f}", share, f"{1e3 * first:.1f}")


def optimiser():
    import torch

    from cvx_adagrad.torch import AdaGrad

    torch.set_num_threads(1)
    header("Case", "Our step, us", "Beside", "us", "Ratio")

    def compare(case, ours, name, theirs, calls):
        times = time_per_call([lambda _: ours(), lambda _: theirs()], range(calls), seconds=1.0)
        row(
            case, microseconds(times[0]), name, microseconds(times[1]), f"{times[0] / times[1]:.2f}"
        )

    for size in (1000, 10**6):
        params = [torch.nn.Parameter(torch.zeros(size)) for _ in range(2)]
        params[0].grad, params[1].grad = torch.randn(2, size)
        ours, theirs = AdaGrad(params[:1]), torch.optim.Adagrad(params[1:])
        compare(f"{size:,} free", ours.step, "`torch.optim.Adagrad`", theirs.step, 5000)

    net = torch.nn.Sequential(torch.nn.Linear(64, 32), torch.nn.ReLU(), torch.nn.Linear(32, 10))
    X, y = torch.randn(64, 64), torch.randint(10, (64,))
    W, *rest = net.parameters()
    limit = {"params": [W], "constraints": lambda W: [cp.norm(W, axis=1) <= 0.3]}
    opt = AdaGrad([limit, {"params": rest}], lr=0.05)

    def forward_and_backward():
        opt.zero_grad()
        torch.nn.functional.cross_entropy(net(X), y).backward()

    forward_and_backward(), opt.step(), opt.step()
    compare("32 x 64, rows limited", opt.step, "forward and backward", forward_and_backward, 3000)


def main():
    parts = {part.__name__: part for part in (quality, epochs, optimiser)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    for name in parser.parse_args().only:
        parts[name]()


if __name__ == "__main__":
    main()
