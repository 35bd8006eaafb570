"""Each feature through each interface, on a small and a large input.

Times are for a second call, so they leave out compilation by Numba.
"""

import argparse
import pickle
import tempfile
import time
import warnings
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import torch

import cvx_adagrad as ca
from cvx_adagrad.losses import Logistic, Softmax, Squared
from cvx_adagrad.sklearn import AdaGradClassifier, AdaGradRegressor
from cvx_adagrad.torch import AdaGrad as TorchAdaGrad

from .timing import header, row

SIZES, ROUNDS, CLASSES = (12, 1200), 500, 4


class Problem:
    """Regression and classification in d variables, under named limits without a closed form."""

    def __init__(self, d):
        rng = np.random.default_rng(d)
        self.d, self.x = d, cp.Variable(d)
        self.A = rng.normal(size=(ROUNDS, d)) * 10 ** rng.uniform(-1, 0, d)
        self.b = self.A @ rng.normal(size=d) / np.sqrt(d) + 0.1 * rng.normal(size=ROUNDS)
        self.K, self.stream = ca.ConvexSet(self.x, self.limits(self.x)), Squared(self.A, self.b)
        self.features = self.A[:, : d // CLASSES]
        self.classes = (self.features @ rng.normal(size=(d // CLASSES, CLASSES))).argmax(axis=1)

    def limits(self, x, *_):
        return {"size": cp.norm(x) <= 0.5, "smooth": cp.norm1(cp.diff(x)) <= 0.2 * np.sqrt(self.d)}

    def run(self, stream=None, K=None, explain=False, **options):
        opt = ca.AdaGrad(K or self.K, **options)
        return ca.run(opt, stream or self.stream, explain=explain, progress=False)


class Descent(ca.Learner):
    def update(self, g):
        return self.project(self.point - 0.01 * g)


def cases(p):
    """Each is a name, the rounds or calls that it makes, and the work."""
    x, K, A, d, trace = p.x, p.K, p.A, p.d, p.run()
    for options in ({}, {"update": "dual"}, {"decay": 0.9}, {"metric": "sketch", "rank": 5}):
        yield f"`run`, {options or 'default'}", ROUNDS, lambda o=options: p.run(**o)
    yield "`step`", ROUNDS, lambda: list(map(ca.AdaGrad(K).step, trace.gradients))
    yield "a `Learner`", ROUNDS, lambda: ca.run(Descent(K), p.stream, progress=False)
    yield "`explain=True`", ROUNDS, lambda: p.run(explain=True)
    soft = ca.soft(x >= 0, 0.01)
    yield "`soft`", ROUNDS, lambda: p.run(regularizer=soft)
    table = pd.DataFrame(A).add_prefix("x")
    yield "labels", ROUNDS, lambda: p.run(Squared(table, pd.Series(p.b)[::-1]))
    yield "batches and epochs", ROUNDS, lambda: p.run(Logistic(A, p.b > 0).epochs(8, 0).batches(8))

    several = ca.ConvexSet({"x": x, "bias": cp.Variable()}, p.limits(x))
    yield "several variables", ROUNDS, lambda: p.run(Squared({"x": A, "bias": 1}, p.b), several)
    z = cp.Variable(d // 2, complex=True)
    spiral = ca.ConvexSet(z, p.limits(z))
    yield "complex", ROUNDS, lambda: p.run(Squared(A.view(complex), p.b), spiral)
    W = cp.Variable((d // CLASSES, CLASSES))
    softmax = Softmax(p.features, p.classes)
    for norm in (cp.normNuc, cp.sigma_max):
        ball = ca.ConvexSet(W, [norm(W) <= 2])
        yield f"`Softmax`, `{norm.__name__}`", ROUNDS, lambda K=ball: p.run(softmax, K)
        saved = pickle.dumps(p.run(softmax, ball))
        yield "its `hindsight`", 1, lambda saved=saved: pickle.loads(saved).hindsight()

    penalty = 0.01 * cp.norm1(x)
    yield "proximal map", 20, lambda: [K.project(y, regularizer=penalty) for y in A[:20]]
    yield "`argmax`", 20, lambda: list(map(K.argmax, A[:20]))
    yield "a conflict", 1, lambda: conflict(x, p.limits(x) | {"sum": cp.sum(x) >= d})
    saved = pickle.dumps(trace)
    for figure in ("hindsight", "certificate", "certificate_curve"):
        yield f"`{figure}`", 1, lambda figure=figure: getattr(pickle.loads(saved), figure)()
    yield "`prices`", 1, lambda: pickle.loads(saved).prices
    yield "dynamic regret", 1, lambda: trace.regret(trace.iterates[::-1])
    yield "save and load", 1, lambda: round_trip(trace.learner)

    regressor = AdaGradRegressor(p.limits, random_state=0)
    yield "regressor's `fit`", 1, lambda: regressor.fit(A, p.b)
    yield "its `partial_fit`", 1, lambda: regressor.partial_fit(A, p.b)
    classifier = AdaGradClassifier(lambda W, _: [cp.normNuc(W) <= 2], random_state=0)
    yield "classifier's `fit`, `normNuc`", 1, lambda: classifier.fit(p.features, p.classes)
    yield "PyTorch", ROUNDS, lambda: torch_steps(p, trace.gradients)


def conflict(x, constraints):
    try:
        ca.ConvexSet(x, constraints)
    except ca.EmptySetError as error:
        return error.conflict


def round_trip(learner):
    with tempfile.TemporaryDirectory() as folder:
        learner.save(path := Path(folder, "run.npz"))
        return ca.AdaGrad.load(path, learner.K)


def torch_steps(p, gradients):
    x = torch.nn.Parameter(torch.zeros(p.d))
    opt = TorchAdaGrad([{"params": [x], "constraints": p.limits}], lr=0.03)
    for x.grad in torch.tensor(gradients).float():
        opt.step()


def milliseconds(work, count):
    start = time.process_time()
    work()
    return 1e3 * (time.process_time() - start) / count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES, help="multiples of 4")
    sizes = parser.parse_args().sizes
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    header("Milliseconds for a round or a call", *(f"d = {d:,}" for d in sizes))
    for group in zip(*(cases(Problem(d)) for d in sizes), strict=True):
        name, count, first = group[0]
        first()
        row(name, *(f"{milliseconds(work, count):,.3f}" for _, _, work in group))


if __name__ == "__main__":
    main()
