"""The best point in hindsight, the regret and its bound."""

import math

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import cvx_adagrad as ca
from cvx_adagrad.losses import Function, Hinge, Linear, Logistic, LogWealth, Squared

SETS = {
    "box": lambda x: [x >= -0.2, x <= 1],
    "simplex": lambda x: [x >= 0, cp.sum(x) == 1],
    "ball": lambda x: [cp.norm(x - 0.1) <= 1],
    "l1 ball": lambda x: [cp.norm1(x) <= 1.5],
    "top two": lambda x: [cp.abs(x) <= 1, cp.sum_largest(x, 2) <= 0.5],
    "entropy": lambda x: [cp.sum(x) == 1, cp.sum(cp.entr(x)) >= 1],
}
PROCEDURES = [("diagonal", 0.1), ("diagonal", "auto"), ("diagonal", 0), ("full", 0), ("full", 0.1)]
seeds = st.integers(0, 2**32 - 1)


def declare(name, size=4):
    x = cp.Variable(size)
    return ca.ConvexSet(x, SETS[name](x))


def prices(data, name):
    return pd.read_csv(data / "portfolio" / f"{name}.csv.gz")


@pytest.mark.parametrize(
    ("name", "wealth", "digits"),
    [("djia", 1.239928, 6), ("msci", 1.5057, 4), ("sp500", 4.07, 2), ("nyse_o", 250.597, 3)],
)
def test_published_wealth_in_hindsight(data, name, wealth, digits):
    R = prices(data, name)
    best = ca.run(ca.AdaGrad(declare("simplex", R.shape[1]), "auto"), LogWealth(R)).hindsight()
    assert round(math.exp(-best.loss), digits) == wealth
    assert best.gap < 1e-8


def test_published_wealth_of_the_online_newton_recipe(data):
    K, x, wealth = declare("simplex", 30), np.full(30, 1 / 30), 1.0
    A, b = np.eye(30), np.zeros(30)
    for r in prices(data, "djia").to_numpy():
        wealth, g = wealth * (r @ x), r / (r @ x)
        A, b = A + np.outer(g, g), b + 2 * g
        x = K.project(np.linalg.solve(A, b) / 8, A)
    assert round(wealth, 6) == 1.532990


@pytest.mark.parametrize("penalty", [None, cp.norm1, cp.norm2], ids=["plain", "l1", "l2"])
@pytest.mark.parametrize("kind", ["linear", "squared", "logistic", "hinge"])
@pytest.mark.parametrize("name", SETS)
def test_hindsight_agrees_with_one_big_solve(name, kind, penalty):
    rng, K = np.random.default_rng(0), declare(name)
    A, x = rng.standard_normal((20, 4)), K.variable
    y = np.sign(A @ [2, -1, 0.5, 0] + rng.standard_normal(20))
    stream, total = {
        "linear": (Linear(A), cp.sum(A @ x)),
        "squared": (Squared(A, y), cp.sum_squares(A @ x - y) / 2),
        "logistic": (Logistic(A, y), cp.sum(cp.logistic(-cp.multiply(y, A @ x)))),
        "hinge": (Hinge(A, y), cp.sum(cp.pos(1 - cp.multiply(y, A @ x)))),
    }[kind]
    r = penalty and 0.05 * penalty(x)
    trace = ca.run(ca.AdaGrad(K, 0.5, regularizer=r), stream)
    best, played = trace.hindsight(), trace.total_loss
    if penalty:
        total, played = (
            total + 20 * r,
            played + sum(0.05 * penalty(p).value for p in trace.iterates),
        )
    least = cp.Problem(cp.Minimize(total), list(K.constraints)).solve(cp.CLARABEL)
    assert best.loss == pytest.approx(least, abs=2e-6)
    assert trace.regret() == pytest.approx(played - best.loss)
    assert K.contains(best.x)
    assert trace.regret() <= trace.regret_bound()


@pytest.mark.parametrize("scale", [1e-9, 1.0, 1e9])
@pytest.mark.parametrize("radius", [1e-9, 1.0, 1e9])
def test_hindsight_of_linear_losses_at_any_scale(scale, radius):
    G, x = scale * np.random.default_rng(0).standard_normal((10, 3)), cp.Variable(3)
    trace = ca.run(ca.AdaGrad(ca.ConvexSet(x, [cp.norm(x) <= radius]), "auto"), Linear(G))
    best = -G.sum(0) / np.linalg.norm(G.sum(0))
    np.testing.assert_allclose(trace.hindsight().x / radius, best, atol=1e-6)
    assert trace.hindsight().loss == pytest.approx(radius * best @ G.sum(0), rel=1e-10, abs=0)


@pytest.mark.parametrize("bound", [np.inf, 1e4])
@pytest.mark.parametrize(("rounds", "noise"), [(40, 1.0), (40, 0.0), (3, 1.0)])
def test_hindsight_of_badly_scaled_least_squares(rounds, noise, bound):
    rng, x = np.random.default_rng(0), cp.Variable(5)
    A = rng.standard_normal((rounds, 5)) * np.logspace(-2, 2, 5)
    b = A @ np.ones(5) + noise * rng.standard_normal(rounds)
    trace = ca.run(ca.AdaGrad(ca.ConvexSet(x, [x <= bound, x >= -bound]), 1), Squared(A, b))
    least = np.sum((A @ np.linalg.lstsq(A, b)[0] - b) ** 2) / 2
    assert trace.hindsight().loss == pytest.approx(least, abs=1e-7)


def test_hindsight_in_many_dimensions():
    """With one feature a round, each coordinate's best value is the clipped mean of its targets."""
    rng, size = np.random.default_rng(0), 2000
    at, b = np.tile(np.arange(size), 2), rng.standard_normal(2 * size)
    A = sp.csr_array((np.ones(len(at)), (np.arange(len(at)), at)))
    trace = ca.run(ca.AdaGrad(declare("box", size), 1), Squared(A, b), every=1000)
    expected = b.reshape(2, size).mean(0).clip(-0.2, 1)
    np.testing.assert_allclose(trace.hindsight().x, expected, atol=1e-8)


def test_hindsight_when_the_average_would_have_gone_bankrupt():
    x = cp.Variable(2)
    K = ca.ConvexSet(x, [cp.sum(x) == 1, x[0] >= 0, x[0] <= 5])
    opt = ca.OnlineGradientDescent(K, 100)
    trace = ca.run(opt, LogWealth([[1, 3]] + [[1.1, 1]] * 300))
    assert trace.average @ [1, 3] < 0
    # The derivative of log(3 - 2 p) + 300 log(1 + p / 10) vanishes at 880 / 602.
    assert trace.hindsight().x[0] == pytest.approx(880 / 602, abs=1e-7)


def test_a_function_has_regret_like_the_stream_it_spells_out():
    rng, K = np.random.default_rng(0), declare("simplex")
    R = rng.uniform(0.5, 1.5, (20, 4))
    spelled = Function(lambda t, x: (-np.log(R[t] @ x), -R[t] / (R[t] @ x)), 20)
    ours, theirs = (ca.run(ca.AdaGrad(K, 0.5), stream) for stream in (spelled, LogWealth(R)))
    assert ours.regret() == pytest.approx(theirs.regret(), abs=1e-7)


def test_a_point_that_cannot_be_verified_is_not_returned():
    target = np.array([0.1, 0.3, 0.7, 0.9]) / 3
    kinked = Function(
        lambda x: (
            abs(x - target).max(),
            np.sign(x - target) * (abs(x - target) == abs(x - target).max()),
        ),
        3,
    )
    trace = ca.run(ca.AdaGrad(declare("box"), 0.5), kinked)
    with pytest.raises(ca.ProjectionError, match="Could not verify"):
        trace.regret()
    assert trace.regret(target) == pytest.approx(trace.total_loss)


def test_a_named_solver_does_not_blunt_the_comparator():
    x, G = cp.Variable(3), np.random.default_rng(0).standard_normal((5, 3))
    K = ca.ConvexSet(x, SETS["simplex"](x), solver="OSQP")
    assert ca.run(ca.AdaGrad(K, 1), Linear(G)).hindsight().loss == pytest.approx(
        G.sum(0).min(), 1e-12
    )


def test_curve_and_bound_against_the_formulas():
    G, K = np.random.default_rng(0).standard_normal((50, 4)), declare("box")
    trace, u = ca.run(ca.AdaGrad(K, 0.7, eps=0.5), Linear(G)), np.full(4, 0.3)
    np.testing.assert_allclose(trace.regret_curve(u), ((trace.iterates - u) * G).sum(1).cumsum())
    energy = (G**2).cumsum(0)
    bounds = 1.2**2 * np.sqrt(0.25 + energy).sum(1) / 1.4 + 0.7 * np.sqrt(energy).sum(1)
    rounds, curve = trace.bound_curve()
    np.testing.assert_allclose(curve, bounds[rounds - 1])
    assert (rounds[0], rounds[-1], trace.regret_bound()) == (1, 50, pytest.approx(bounds[-1]))


def adversary(style, rng):
    """Linear losses that look at the point played."""
    plane, seen = rng.standard_normal((2, 4)), []

    def gradient(t, x):
        seen.append(x)
        return {
            "random": lambda: rng.standard_normal(4) * 10.0 ** rng.integers(-3, 4, 4),
            "sparse": lambda: rng.standard_normal(4) * (rng.random(4) < 0.3),
            "low rank": lambda: np.sign(plane @ x + 0.01) @ plane,
            "against the point": lambda: np.sign(x - np.mean(seen, axis=0) + 1e-9),
            "growing": lambda: 1.5**t * np.eye(4)[x.argmax()],
        }[style]()

    return gradient


STYLES = st.sampled_from(["random", "sparse", "low rank", "against the point", "growing"])
SIMPLE = st.sampled_from(["box", "simplex", "ball", "l1 ball"])
STEPS = st.sampled_from(["auto", 0.01, 1.0, 30.0])


@pytest.mark.parametrize(("metric", "eps"), PROCEDURES)
@given(name=SIMPLE, style=STYLES, eta=STEPS, seed=seeds)
def test_regret_is_within_the_bound(metric, eps, name, style, eta, seed):
    K = declare(name)
    trace = ca.run(
        ca.AdaGrad(K, eta, metric, eps), adversary(style, np.random.default_rng(seed)), 25
    )
    regret, G = trace.regret(linearized=True), trace.gradients
    exact = np.vdot(G, trace.iterates) + K.support(-G.sum(0))
    assert regret == pytest.approx(exact, abs=1e-8 * abs(G).sum())
    assert regret <= trace.regret_bound()
    rounds, bounds = trace.bound_curve()
    assert (trace.regret_curve(linearized=True)[rounds - 1] <= bounds).all()


@given(name=SIMPLE, style=STYLES, eta=STEPS, idle=st.integers(0, 5), seed=seeds)
def test_regularised_regret_is_within_the_bound_from_any_start(name, style, eta, idle, seed):
    K, rng = declare(name), np.random.default_rng(seed)
    x0, play = K.project(rng.standard_normal(4)), adversary(style, rng)
    opt = ca.AdaGrad(K, eta, x0=x0, regularizer=cp.norm1(K.variable))
    trace = ca.run(opt, lambda t, x: 1e-3 * play(t, x) * (t >= idle), 12)
    assert trace.regret(linearized=True) <= trace.regret_bound()


@given(name=SIMPLE, style=STYLES, seed=seeds)
def test_gradient_descent_is_within_its_own_bound(name, style, seed):
    opt = ca.OnlineGradientDescent(declare(name), 0.5)
    trace = ca.run(opt, adversary(style, np.random.default_rng(seed)), 25)
    assert trace.regret(linearized=True) <= trace.regret_bound()


@pytest.mark.parametrize(
    "stream", [Linear([[1, 2]]), Logistic([[1, 0], [0, 1]], [1, 0]), LogWealth([[1, 2]])]
)
def test_no_best_point_on_an_unbounded_set(stream):
    trace = ca.run(ca.AdaGrad(ca.ConvexSet(cp.Variable(2)), 1, x0=[1, 1]), stream)
    for undefined in (trace.regret, trace.regret_bound):
        with pytest.raises(ca.UnboundedSetError, match="unbounded"):
            undefined()
    assert math.isfinite(trace.regret([1, 1]))


def test_a_changing_set_has_no_best_point_but_later_changes_do_not_count():
    x, radius = cp.Variable(2), cp.Parameter(value=1.0)
    K, stream = ca.ConvexSet(x, [cp.abs(x) <= radius]), Linear([[1, 1]] * 3)
    steady = ca.run(ca.AdaGrad(K, 1), stream)

    def there_and_back(t, x):
        radius.value = 2.0 if t == 1 else 1.0

    moving = ca.run(ca.AdaGrad(K, 1), stream, callback=there_and_back)
    assert moving.iterates[2, 0] < -1.5
    for undefined in (moving.regret, moving.regret_bound):
        with pytest.raises(ca.InputError, match="changed"):
            undefined()
    assert moving.regret([0, 0]) == pytest.approx(moving.total_loss)
    radius.value = 5.0
    assert steady.hindsight().loss == pytest.approx(-6)
    assert steady.regret_bound() == pytest.approx(3 * 2 * math.sqrt(3))


def test_other_undefined_figures_say_so():
    K = declare("box")
    with pytest.raises(ca.InputError, match="given gradients"):
        ca.run(ca.AdaGrad(K, 1), np.ones((3, 4))).regret()
    with pytest.raises(ca.InputError, match="every=1"):
        ca.run(ca.AdaGrad(K, 1), np.ones((9, 4)), every=4).regret(linearized=True)
    with pytest.raises(ca.InputError, match="undefined at `comparator` in round 2"):
        ca.run(ca.AdaGrad(K, 1, x0=np.ones(4)), LogWealth(np.eye(4))).regret([1, 0, 1, 1])
    lifted = cp.norm1(K.variable - (z := cp.Variable(4))) + cp.sum_squares(z)
    for r in (lifted, cp.transforms.indicator([K.variable >= 0])):
        trace = ca.run(ca.AdaGrad(K, 1, regularizer=r), Linear(np.eye(4)))
        with pytest.raises(ca.InputError, match="auxiliary variables or an indicator"):
            trace.regret()


@pytest.mark.parametrize("widths", [(1.0, 0.1, 0.01, 0.001), (1e-9,)], ids=["usual", "misleading"])
def test_hindsight_of_a_long_hinge_stream(widths, monkeypatch):
    monkeypatch.setattr("cvx_adagrad.runs._hindsight._WIDTHS", widths)
    monkeypatch.setattr("cvx_adagrad.runs._descents._NEWTON_STEPS", 6)
    rng, K = np.random.default_rng(0), declare("l1 ball")
    A = rng.standard_normal((300, 4))
    y = np.sign(A @ [2, -1, 0.5, 0] + rng.standard_normal(300))
    total = cp.sum(cp.pos(1 - cp.multiply(y, A @ K.variable)))
    least = cp.Problem(cp.Minimize(total), list(K.constraints)).solve(cp.CLARABEL)
    best = ca.run(ca.AdaGrad(K, 0.5), Hinge(A, y)).hindsight()
    assert best.loss == pytest.approx(least, rel=1e-7)


def test_a_regulariser_on_an_auxiliary_variable_is_not_taken_for_one_on_x():
    v, doubled = cp.Variable(2), cp.Variable(2)
    K = ca.ConvexSet(v, [doubled == 2 * v, cp.abs(v) <= 1])
    opt = ca.AdaGrad(K, 0.5, regularizer=0.1 * cp.norm1(doubled))
    with pytest.raises(ca.InputError, match="auxiliary variables"):
        ca.run(opt, ca.losses.Linear(np.eye(2))).regret()
