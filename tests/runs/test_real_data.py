"""Whole runs on public data."""

import math

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_svmlight_files

import cvx_adagrad as ca


@pytest.mark.parametrize(("metric", "wealth"), [("diagonal", 29.447823), ("full", 3.220650)])
def test_capped_portfolio_on_nyse(data, metric, wealth):
    R, x = pd.read_csv(data / "portfolio" / "nyse_o.csv.gz"), cp.Variable(36)
    K = ca.ConvexSet(x, [x >= 0, cp.sum(x) == 1, x <= 0.25])
    trace = ca.run(ca.AdaGrad(K, 0.5, metric, 0.1), ca.losses.LogWealth(R), progress=False)
    assert math.exp(-trace.total_loss) == pytest.approx(wealth, abs=1e-6)


def test_an_expression_finds_the_published_wealth_in_hindsight(data):
    R, x, r = pd.read_csv(data / "portfolio" / "djia.csv.gz"), cp.Variable(30), cp.Parameter(30)
    opt = ca.AdaGrad(ca.ConvexSet(x, [x >= 0, cp.sum(x) == 1]), "auto")
    trace = ca.run(opt, ca.losses.Expression(-cp.log(r @ x), {r: R}))
    assert round(math.exp(-trace.hindsight().loss), 6) == 1.239928
    assert trace.labels == list(R.columns)


def test_logistic_regression_in_an_l1_ball_on_rcv1(data):
    files = [data / "classification" / f"rcv1_sample_{p}.libsvm.gz" for p in ("train", "test")]
    A, y, held_out, labels = load_svmlight_files(files)
    x = cp.Variable(A.shape[1])
    opt = ca.AdaGrad(ca.ConvexSet(x, [cp.norm1(x) <= 300]), 1.0)
    trace = ca.run(opt, ca.losses.Logistic(A, y), every=100, progress=False)
    assert abs(trace.iterates).sum(1).max() == pytest.approx(300, rel=1e-9)
    assert np.mean(np.sign(held_out @ opt.x) == labels) > 0.75
    assert 0 < trace.regret() < trace.regret_bound()
