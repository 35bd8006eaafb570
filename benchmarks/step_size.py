"""The regret of the default step size, over that of the best one on a grid, on real data."""

import cvxpy as cp
import numpy as np
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits, load_wine

import cvx_adagrad as ca
from cvx_adagrad.losses import Logistic, LogWealth, Squared

from .datasets import adult, market, standardised
from .timing import geometric_mean, header, row

ROUNDS = 3000  # of a model's rows, in passes if there are fewer


def portfolio(name):
    R = market(name)
    x = cp.Variable(R.shape[1])
    return ca.ConvexSet(x, [x >= 0, cp.sum(x) == 1]), LogWealth(R)


def model(loss, data, limits, scale=standardised, unit=1.0):
    """With an intercept, as the last entry. `unit` is that of the coefficients."""
    A, b = map(np.asarray, data)
    A = np.column_stack([scale(A), np.ones(len(A))]) / unit
    rng, x = np.random.default_rng(0), cp.Variable(A.shape[1])
    order = np.concatenate([rng.permutation(len(A)) for _ in range(ROUNDS // len(A) + 1)])[:ROUNDS]
    return ca.ConvexSet(x, limits(x / unit)), loss(A[order], b[order])


def tasks():
    """Those that the rule was chosen on, and those that were held out."""
    features, income = adult()[0]
    common = features.loc[:, features.mean() > 0.1]  # rare categories would separate the classes
    census, raw = (common, income == ">50K"), np.asarray
    cancer, diabetes = load_breast_cancer(return_X_y=True), load_diabetes(scaled=False)
    diabetes, wine, digits = (diabetes.data, diabetes.target), load_wine().data, load_digits()
    wine, digits = (wine[:, 1:], wine[:, 0]), (digits.data, digits.target >= 5)

    def ball(p, radius):
        return lambda x: [cp.norm(x, p) <= radius]

    def free(x):
        return []

    def signs(x):
        return [x[:-1] >= 0]

    def box(x):
        return [cp.abs(x[:-1]) <= 10, cp.abs(x[-1]) <= 200]

    chosen = {name: portfolio(name) for name in ("nyse_o", "tse", "djia")} | {
        "cancer, tight ball": model(Logistic, cancer, ball(2, 1)),
        "census, raw, unbounded": model(Logistic, census, free, raw),
        "diabetes, signs": model(Squared, diabetes, signs),
        "digits, loose l1 ball": model(Logistic, digits, ball(1, 1e3)),
        "diabetes, box, tiny units": model(Squared, diabetes, box, unit=1e-6),
    }
    held_out = {name: portfolio(name) for name in ("nyse_n", "sp500", "msci")} | {
        "census, tight l1 ball": model(Logistic, census, ball(1, 3)),
        "cancer, raw, loose ball": model(Logistic, cancer, ball(2, 100), raw),
        "diabetes, raw, loose ball": model(Squared, diabetes, ball(2, 1e4), raw),
        "wine, unbounded": model(Squared, wine, free),
        "digits, ball, tiny units": model(Logistic, digits, ball(2, 2), unit=1e-6),
    }
    return {"chosen on": chosen, "held out": held_out}


def best_on_grid(regret, size):
    """Over half-decades from 1e-5 to 1e2 times the best point's size, and then quarters."""
    regrets = {eta: regret(eta) for eta in size * np.logspace(-5, 2, 15)}
    near = min(regrets, key=regrets.get) * 10 ** np.array([-0.25, 0.25])
    return min(*regrets.values(), *map(regret, near))


def ratio_to_best(K, stream, metric):
    default = ca.run(ca.AdaGrad(K, metric=metric), stream, progress=False)
    best = default.hindsight()

    def regret(eta):
        trace = ca.run(ca.AdaGrad(K, eta, metric), stream, every=len(stream), progress=False)
        return trace.total_loss - best.loss

    return default.regret() / best_on_grid(regret, abs(best.x).max())


def main():
    for half, named in tasks().items():
        header(f"Task ({half})", "Diagonal", "Full")
        ratios = []
        for name, task in named.items():
            ratios.append([ratio_to_best(*task, metric) for metric in ("diagonal", "full")])
            row(name, *(f"{each:.2f}" for each in ratios[-1]))
        row("geometric mean", *(f"{geometric_mean(each):.2f}" for each in np.transpose(ratios)))


if __name__ == "__main__":
    main()
