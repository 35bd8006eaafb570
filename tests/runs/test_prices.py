"""The multipliers of a run's rounds, and of its best fixed point."""

import copy
import pickle

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import cvx_adagrad as ca
from cvx_adagrad.losses import Expression, Function, Hinge, Linear, Logistic, LogWealth, Squared
from cvx_adagrad.runs import _multipliers

rng = np.random.default_rng(0)
A, noise = rng.normal(size=(40, 4)), rng.normal(size=40)
b = A @ [1.5, 1, -0.7, 0.2] + 0.3 * noise
x = cp.Variable(4)


def assert_same(ours, theirs, t):
    """Row t of ours, in any nesting."""
    if isinstance(theirs, dict | list):
        assert type(ours) is type(theirs) and len(ours) == len(theirs)
        for key in theirs if isinstance(theirs, dict) else range(len(theirs)):
            assert_same(ours[key], theirs[key], t)
    else:
        assert ours[t].shape == np.shape(theirs)
        np.testing.assert_allclose(ours[t], theirs, rtol=1e-9, atol=1e-11)


def setting(name):
    """A learner, gradients, and what moves its set."""
    p, q = cp.Parameter(nonneg=True, value=0.3), cp.Parameter(nonneg=True, value=1.0)
    rho, S, z = (
        cp.Variable((2, 2), hermitian=True),
        cp.Variable((2, 2)),
        cp.Variable(4, complex=True),
    )
    cones = [
        cp.SOC(0.5, x),
        cp.ExpCone(x[0], 1, x[1] + 1),
        cp.RSOC(x[2] + 0.1, cp.Constant(0.2), x[:2]),
    ]
    variable, constraints, options = {
        "box": (x, [x >= -0.2, x <= 0.3], {}),
        "sparse": (x, {"box": [x >= -0.2, x <= 0.3]}, {"eps": 0}),
        "none": (x, [], {}),
        "full": (x, {"sum": cp.sum(x) == 1, "ball": cp.norm(x) <= 0.7}, {"metric": "full"}),
        "ridge": (x, [cp.norm1(x) <= 0.3], {"regularizer": cp.sum_squares(x) + cp.norm(x) / 9}),
        "cones": (x, cones, {}),
        "matrix": (S, [S + S.T >> 0, cp.abs(S) <= 0.3], {}),
        "hermitian": (rho, {"psd": rho >> 0, "trace": cp.trace(rho) == 1}, {}),
        "complex": (z, [cp.sum(z) == 1j, cp.SOC(0.6, z)], {}),
        "several": ({"x": x, "z": z}, [cp.abs(z) <= x, x <= 0.2], {}),
        "moving": (x, {"cap": x <= p, "ball": cp.norm(x) <= 2 * p}, {}),
        "not DPP": (x, [p * (q * x) <= 0.05], {}),
    }[name]  # fmt: skip
    G = A[:14] * (1 + 1j * A[14:28]) if name in ("hermitian", "complex") else A[:14]
    G = {"x": G, "z": 1j * G} if name == "several" else G.reshape(-1, *variable.shape)
    G = sp.csr_array(G * (A[14:28] > 0)) if name == "sparse" else G
    opt = ca.AdaGrad(ca.ConvexSet(variable, constraints), 0.5, **options)
    return opt, G, lambda t, _: setattr(p, "value", 0.3 + t / 100)


NAMES = "box,sparse,none,full,ridge,cones,matrix,hermitian,complex,several,moving,not DPP"


@pytest.mark.parametrize("every", [1, 4])
@pytest.mark.parametrize("name", NAMES.split(","))
def test_a_trace_has_what_explain_gives(name, every, monkeypatch):
    monkeypatch.setattr(_multipliers, "_BLOCK", 100)
    monkeypatch.setattr(_multipliers, "_HELD", 2000)
    opt, G, move = setting(name)
    trace, expected = ca.run(copy.copy(opt), Linear(G), every=every, callback=move), []
    for t in range(14):
        ca.run(opt, Linear(G)[t : t + 1], callback=lambda _, x, t=t: move(t, x))
        expected.append(opt.explain().multipliers)
    for twin in (pickle.loads(pickle.dumps(trace)), copy.deepcopy(trace), trace):
        for row, t in enumerate(trace.rounds):
            assert_same(twin.multipliers, expected[t - 1], row)


@pytest.mark.parametrize("learner", [ca.AdaGrad, ca.OnlineGradientDescent, ca.OnlineNewtonStep])
def test_prices_are_slopes_of_the_loss(learner):
    v = cp.Variable()
    trace = ca.run(learner(ca.ConvexSet(v, {"cap": 2 * v <= 0}), 0.3), Linear([-1, -4, -3]))
    np.testing.assert_allclose(trace.prices["cap"], [0.5, 2, 1.5])
    (line,) = ca.plots.multipliers(trace).lines
    assert line.get_label() == "cap"
    np.testing.assert_allclose(line.get_ydata(), [0.5, 2, 1.5])


@pytest.mark.parametrize("name", NAMES.split(","))
def test_the_plots_take_any_constraints(name):
    opt, G, _ = setting(name)
    trace, keys = ca.run(opt, Linear(G), explain=True), opt.K.constraints.keys()
    ax = ca.plots.multipliers(trace)
    assert [len(line.get_ydata()) for line in ax.lines] == [14] * len(keys)
    ticks = [tick.get_text() for tick in ca.plots.binding(trace, ax).get_yticklabels()]
    assert len(ticks) == len(keys)
    assert not opt.K.constraints.named or [tick.split(" (")[0] for tick in ticks] == keys
    with pytest.raises(ca.InputError, match="risk"):
        ca.plots.multipliers(trace, ax, only=["risk"])
    pytest.importorskip("matplotlib.pyplot").close("all")


def test_a_stopped_run_keeps_its_multipliers():
    cap = cp.Parameter(value=1.0)
    opt = ca.AdaGrad(ca.ConvexSet(x, {"sign": x >= 0, "cap": x <= cap}), 9)
    with pytest.raises(ca.EmptySetError) as caught:
        ca.run(opt, Linear(A), every=3, callback=lambda t, _: setattr(cap, "value", 4.5 - t))
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert len(error.trace.multipliers["cap"]) == 3
        assert_same(error.trace.multipliers, opt.explain().multipliers, -1)


def test_too_many_multipliers_do_not_stop_a_run(monkeypatch):
    monkeypatch.setattr(_multipliers, "_ALLOWANCE", 0)
    trace = ca.run(ca.AdaGrad(ca.ConvexSet(x, [cp.norm(A @ x) <= 0.1]), 1), Linear(A))
    with pytest.raises(ca.SizeLimitError, match="every"):
        _ = trace.multipliers


def stream(name):
    a, target = cp.Parameter(4), cp.Parameter()
    return {
        "linear": lambda: Linear(-A * b[:, None]),
        "squared": lambda: Squared(A, b),
        "logistic": lambda: Logistic(A, b > 0),
        "wealth": lambda: LogWealth(np.exp(A / 9 + [0.1, 0.05, -0.1, 0])),
        "hinge": lambda: Hinge(A, b > 0),
        "absolute": lambda: Expression(cp.abs(a @ x - target), {a: A, target: b}),
        "function": lambda: Function(
            lambda t, v: (np.cosh(A[t] @ v - b[t]), np.sinh(A[t] @ v - b[t]) * A[t]), 40
        ),
    }[name]()


def assert_slopes(best, keys):
    """`best` takes the relaxation of each limit."""
    step, prices = 1e-5, best(dict.fromkeys(keys, 0.0)).multipliers
    assert max(abs(np.sum(price)) for price in prices.values()) > 0.1
    for key in keys:
        low, high = (best({k: h * (k == key) for k in keys}).loss for h in (step, -step))
        assert np.sum(prices[key]) == pytest.approx((high - low) / (2 * step), rel=1e-5, abs=1e-5)


@pytest.mark.parametrize("r", [None, 0.02 * cp.norm1(x) + 0.05 * cp.sum_squares(x)])
@pytest.mark.parametrize("curved", [False, True])
@pytest.mark.parametrize(
    "loss", ["linear", "squared", "logistic", "wealth", "hinge", "absolute", "function"]
)
def test_hindsight_matches_finite_differences(loss, curved, r):
    def best(by):
        size = cp.norm(x) <= 0.75 + by["size"] if curved else x <= 0.63 + by["size"]
        limits = {"sum": cp.sum(x) == 1 + by["sum"], "floor": x >= -0.1 - by["floor"], "size": size}
        return ca.run(
            ca.AdaGrad(ca.ConvexSet(x, limits), 0.1, regularizer=r), stream(loss)
        ).hindsight()

    assert_slopes(best, ["sum", "floor", "size"])


def test_hindsight_prices_of_several_complex_variables():
    rho, t = cp.Variable((2, 2), hermitian=True), cp.Variable()
    data = {"rho": (A + 1j * A[::-1]).reshape(-1, 2, 2), "t": 1}

    def best(by):
        limits = {"trace": cp.trace(rho) == 1 + by["trace"], "t": t <= by["t"] - 1}
        K = ca.ConvexSet({"rho": rho, "t": t}, limits | {"psd": rho >> 0})
        return ca.run(ca.AdaGrad(K, 0.1), Squared(data, 3 * b)).hindsight()

    assert_slopes(best, ["trace", "t"])


@pytest.mark.parametrize("loss", [Squared(A, A @ np.ones(4)), Squared(A, b), Hinge(A, A[:, 0] > 0)])
def test_slack_limits_are_worth_nothing(loss):
    best = ca.run(ca.AdaGrad(ca.ConvexSet(x, [cp.abs(x) <= 1e3]), 0.5), loss).hindsight()
    np.testing.assert_allclose(best.multipliers[0], 0, atol=1e-9)


def test_hindsight_is_still_a_triple():
    trace = ca.run(ca.AdaGrad(ca.ConvexSet(x, [x >= 0, x <= 1]), 0.5), Linear(A))
    point, loss, gap = best = trace.hindsight()
    assert (point is best.x, loss, gap) == (True, best.loss, best.gap)
    best.multipliers[0][:] = 7
    for twin in (pickle.loads(pickle.dumps(best)), copy.deepcopy(best), best._replace(gap=0)):
        np.testing.assert_allclose(twin.multipliers[0], A.sum(0).clip(0), atol=1e-9)
