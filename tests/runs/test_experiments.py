"""Dynamic regret, figures of one's own, bands, baselines and dates."""

import cvxpy as cp
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cvx_adagrad as ca
from cvx_adagrad.losses import Squared

matplotlib.use("agg")
rng = np.random.default_rng(0)
A, b, PATH = rng.normal(size=(20, 3)), rng.normal(size=20), rng.normal(size=(20, 3))
DAYS = pd.date_range("2020-01-01", periods=20)
x = cp.Variable(3)
K = ca.ConvexSet(x, [cp.norm(x) <= 0.5])


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def experiment(eta, seed):
    return ca.run(ca.AdaGrad(K, eta), Squared(A, b).epochs(1, seed=seed))


def test_dynamic_regret():
    table = pd.DataFrame(A, DAYS, list("pqr"))
    trace = ca.run(ca.AdaGrad(K, 0.3, regularizer=cp.norm1(x)), Squared(table, b), every=3)
    theirs = (np.vecdot(A, PATH) - b) ** 2 / 2 + abs(PATH).sum(axis=1)
    expected = trace.regret_curve(np.zeros(3)) + (b**2 / 2 - theirs).cumsum()[trace.rounds - 1]
    shuffled = pd.DataFrame(PATH, DAYS, list("pqr")).iloc[::-1, ::-1]
    for path in (PATH, PATH.tolist(), shuffled):
        assert_allclose(trace.regret_curve(path), expected)
    with pytest.raises(ca.InputError, match="one for each of the 20 rounds"):
        trace.regret(PATH[:19])


def test_a_run_has_no_regret_against_its_own_path():
    c, X = cp.Variable(), cp.Variable((3, 3))
    several = ca.run(ca.AdaGrad(ca.ConvexSet({"x": x, "c": c})), Squared({"x": A, "c": 1}, b))
    matrix = ca.run(ca.AdaGrad(ca.ConvexSet(X), 0.1), Squared(A.repeat(3, 1)[:3], b[:3]))
    for trace in (several, matrix):
        assert trace.regret(trace.iterates) == pytest.approx(0, abs=1e-12)
        assert trace.regret(trace.iterates, linearized=True) == pytest.approx(0, abs=1e-12)
    assert matrix.regret(np.zeros((3, 3))) == pytest.approx(matrix.total_loss - b[:3] @ b[:3] / 2)


@pytest.mark.parametrize("form", ["pair", "dict", "figures"])
def test_an_experiment_returns_figures_of_its_own(form):
    def scored(eta, seed):
        trace, figures = experiment(eta, seed), {"score": eta + seed}
        return {"pair": (trace, figures), "dict": figures | {"run": trace}}.get(form, figures)

    table, traces = ca.sweep(scored, {"eta": [0.1, 0.2], "seed": [1]}, n_jobs=1)
    assert table["score"].tolist() == [1.1, 1.2] and table["error"].isna().all()
    if form == "figures":
        assert traces == [None, None]
    else:
        assert table["certificate"].tolist() == [trace.certificate() for trace in traces]


def test_a_band_over_seeds_and_a_baseline():
    result = ca.sweep(experiment, {"eta": [0.1, 0.5], "seed": range(3)}, n_jobs=1)
    curves = np.array([trace.cumulative_losses for trace in result.traces[3:]])
    for traces in (result, {"eta 0.1": result.traces[:3], "eta 0.5": result.traces[3:]}):
        ax = ca.plots.compare(traces, what="loss", baseline={"zero": np.zeros(3)})
        assert [line.get_label() for line in ax.lines] == ["eta 0.1", "eta 0.5", "zero"]
        assert_allclose(ax.lines[1].get_ydata(), curves.mean(axis=0))
        assert ax.collections[1].get_paths()[0].vertices[:, 1].max() == curves.max()
        assert ax.lines[2].get_ydata()[-1] == pytest.approx(b @ b / 2)
    ax = ca.plots.compare(result.traces[:1], baseline=np.zeros(3))
    assert ax.lines[1].get_ydata()[-1] == pytest.approx(
        b @ b / 2 - result.traces[0].hindsight().loss
    )


@pytest.mark.parametrize("index", [DAYS, DAYS.to_period("D")])
def test_plots_use_dates(index):
    stream = Squared(pd.DataFrame(A, index), b)
    trace = ca.run(ca.AdaGrad(K, 0.3), stream, every=3, explain=True)
    plots = ca.plots
    for ax in (
        trace.plot(),
        plots.compare([trace]),
        plots.iterates(trace),
        plots.multipliers(trace),
    ):
        assert ax.get_xlabel() == "date"
        assert (ax.lines[0].get_xdata() == DAYS[trace.rounds - 1]).all()
    assert_allclose(plots.binding(trace).get_xlim(), matplotlib.dates.date2num(DAYS[[0, -1]]))
    assert ca.run(ca.AdaGrad(K), stream.epochs(2)).plot().get_xlabel() == "round"
