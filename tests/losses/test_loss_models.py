"""The built-in streams, against their formulas."""

import math

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import cvx_adagrad as ca
from cvx_adagrad.losses import Hinge, Linear, Logistic, LogWealth, Squared

rng = np.random.default_rng(0)
A = rng.integers(1, 5, (30, 4)) * (rng.random((30, 4)) < 0.7) + np.eye(4, dtype=int)[[0, 1] * 15]
Y = rng.choice([-1, 1], 30)
STREAMS = {
    "linear": (lambda A: Linear(A), lambda z, y: z),
    "squared": (lambda A: Squared(A, Y), lambda z, y: (z - y) ** 2 / 2),
    "logistic": (lambda A: Logistic(A, Y), lambda z, y: math.log(1 + math.exp(-y * z))),
    "hinge": (lambda A: Hinge(A, Y), lambda z, y: max(0, 1 - y * z)),
    "log-wealth": (lambda A: LogWealth(A), lambda z, y: -math.log(z)),
}
FORMS = {
    "list": np.ndarray.tolist,
    "integer": np.array,
    "float32": np.float32,
    "strided": lambda A: np.asfortranarray(A.repeat(2, axis=1), float)[:, ::2],
    "frame": pd.DataFrame,
    "nullable frame": lambda A: pd.DataFrame(A).convert_dtypes(),
    "csr_matrix": sp.csr_matrix,
    "csc_array": sp.csc_array,
    "coo_array": sp.coo_array,
}


def learner(shape=4, lower=0.013, upper=1.0, **options):
    x = cp.Variable(shape)
    return ca.AdaGrad(ca.ConvexSet(x, [x >= lower, x <= upper]), 0.3, **options)


@pytest.mark.parametrize("name", STREAMS)
def test_losses_and_gradients_follow_the_formula(name):
    stream, f = STREAMS[name]
    trace = ca.run(learner(), stream(A))
    for a, y, x, loss, g in zip(A, Y, trace.iterates, trace.losses, trace.gradients, strict=True):
        assert loss == pytest.approx(f(a @ x, y))
        slope = (f(a @ x + 1e-7, y) - f(a @ x - 1e-7, y)) / 2e-7
        np.testing.assert_allclose(g, slope * a, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", STREAMS)
def test_every_form_of_data_gives_the_same_run(name, form):
    stream = STREAMS[name][0]
    clean, other = (ca.run(learner(), stream(data)) for data in (A * 1.0, FORMS[form](A)))
    for field in ("iterates", "gradients", "losses", "average"):
        np.testing.assert_allclose(getattr(other, field), getattr(clean, field), atol=1e-13)
    assert other.regret() == pytest.approx(clean.regret(), abs=1e-8)


@pytest.mark.parametrize(
    "labels",
    [
        Y > 0,
        (Y + 1) // 2,
        Y + 2,
        np.where(Y > 0, "spam", "ham"),
        pd.Categorical(Y),
        pd.Series(Y),
        Y[:, None],
    ],
)
def test_labels_in_any_usual_form(labels):
    expected = ca.run(learner(), Logistic(A, Y)).iterates
    np.testing.assert_array_equal(ca.run(learner(), Logistic(A, labels)).iterates, expected)


@pytest.mark.parametrize(
    ("margin", "loss", "slope"),
    [(-1e6, 1e6, -1.0), (1e6, 0.0, 0.0), (100.0, math.exp(-100), -math.exp(-100))],
)
def test_logistic_at_extreme_margins(margin, loss, slope):
    trace = ca.run(learner(1, 1.0), Logistic([[margin]], [1]))
    assert trace.total_loss == pytest.approx(loss, rel=1e-14, abs=0)
    assert trace.gradients.item() == pytest.approx(slope * margin, rel=1e-14, abs=0)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_log_wealth_does_not_depend_on_the_currency(scale):
    plain, scaled = (ca.run(learner(), LogWealth(A * s)) for s in (1.0, scale))
    np.testing.assert_allclose(scaled.iterates, plain.iterates, atol=1e-12)
    assert scaled.regret() == pytest.approx(plain.regret(), abs=1e-6)


@pytest.mark.parametrize("shape", [(), (2, 2), (2, 1, 2)])
def test_variables_of_any_shape(shape):
    G = (A - 2.0)[:, : math.prod(shape)]
    flat = ca.run(learner(G.shape[1]), Linear(G))
    for data in (G, G.reshape(-1, *shape), sp.csr_array(G)):
        trace = ca.run(learner(shape), Linear(data))
        np.testing.assert_allclose(trace.iterates, flat.iterates.reshape(-1, *shape))
        assert trace.hindsight().x.shape == trace.average.shape == shape
        assert trace.regret() == pytest.approx(flat.regret())


def test_a_stream_keeps_its_own_copy_of_the_data():
    for data in (A * 1.0, sp.csr_array(A * 1.0)):
        targets = Y * 1.0
        stream = Squared(data, targets)
        data *= 2
        targets *= 3
        assert ca.run(learner(), stream).total_loss == pytest.approx(
            ca.run(learner(), Squared(A, Y)).total_loss
        )


def test_an_undefined_loss_names_its_round():
    with pytest.raises(ca.InputError, match="round 3") as caught:
        ca.run(learner(2), LogWealth([[1, 1], [1, 2], [0, 0], [1, 1]]))
    assert len(caught.value.trace) == 2
    with pytest.raises(ca.InputError, match=r"round 1.*overflows"):
        ca.run(learner(1), Squared([[1e300]], [0]))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Linear([[1, np.nan]]), r"`G` must be finite.*\[0, 1\]"),
        (lambda: Linear(sp.csr_array([[1, np.inf]])), "must be finite"),
        (lambda: Linear([["a"]]), "real numbers"),
        (lambda: Linear(3), "one row for each round"),
        (lambda: Squared(A, Y[1:]), "30 rows, but there are 29"),
        (lambda: Squared(A, A), "one number a round"),
        (lambda: Logistic(A, 0 * Y + 2), "one label"),
        (lambda: Hinge(A[:3], [-1, 0, 1]), "labels"),
        (lambda: ca.run(learner(3), Linear(A)), r"shape \(4,\), but the variable has shape \(3,\)"),
        (lambda: Linear(A)[3], "slice"),
    ],
)
def test_bad_data_are_named(make, message):
    with pytest.raises((ca.InputError, ca.InputTypeError), match=message):
        make()


def market(rounds, assets=4, volatility=0.01, seed=0):
    return np.exp(np.random.default_rng(seed).normal(3e-4, volatility, (rounds, assets)))


@pytest.mark.parametrize("form", [np.array, sp.csr_array, pd.DataFrame])
@pytest.mark.parametrize(
    ("R", "cause"),
    [
        (market(500).cumprod(0), "cumulative prices"),
        (market(60).cumprod(0), "cumulative prices"),
        (market(120, volatility=0.1).cumprod(0) * [3, 40, 500, 0.2], "cumulative prices"),
        (np.column_stack([np.ones(300), market(300).cumprod(0)]), "cumulative prices"),
        ([[100, 50], [101, 49], [103, 50.5]], "cumulative prices"),
        (market(50) - 1, "negative.*`1 \\+ R`"),
        (100 * np.log(market(50)), "negative"),
        (abs(market(50) - 1), "looks like returns"),
    ],
)
def test_prices_and_returns_are_not_taken_for_relatives(R, cause, form):
    with pytest.raises(ca.InputError, match=f"price relatives.*{cause}"):
        LogWealth(form(R))


@pytest.mark.parametrize(
    "R",
    [
        np.eye(3)[np.random.default_rng(0).integers(0, 3, 200)] * [2, 5, 30],
        np.column_stack([np.ones(200), 2.2 * (market(200, 1) > 1)]),
        [[1, 2], [1, 0.5]] * 100,
        [[1.1, 0.9]] * 100 + [[0.9, 1.1]] * 100,
        market(200, volatility=0.001) * [1.05, 1.1, 0.9, 1.2],
        market(200, volatility=0.001) * np.repeat([1.05, 0.95], 100)[:, None],
        1 + 0.05 * np.sin(np.arange(300)[:, None] / [30, 50]),
        1 + 1e-4 * market(300).cumprod(0),
        market(200, volatility=0.7),
    ],
)
def test_bets_and_made_up_markets_are_relatives(R):
    point = np.ones(np.shape(R)[1])
    for form in (np.array, sp.csr_array):
        np.testing.assert_allclose(LogWealth(form(R)).values(point), -np.log(R @ point))


@pytest.mark.parametrize("name", ["djia", "msci", "nyse_n", "nyse_o", "sp500", "tse"])
def test_real_markets_pass_and_their_prices_do_not(data, name):
    whole = pd.read_csv(data / "portfolio" / f"{name}.csv.gz")
    for R in (whole, whole[:100], whole[-250:].iloc[:, :5]):
        assert len(LogWealth(R)) == len(R)
        for wrong in (R.cumprod(), 100 * R.cumprod(), R - 1):
            with pytest.raises(ca.InputError, match="price relatives"):
                LogWealth(wrong)
