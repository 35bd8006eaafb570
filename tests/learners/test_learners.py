"""The learners against their formulas, written out plainly."""

import cvxpy as cp
import mpmath
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import cvx_adagrad as ca
from cvx_adagrad.metrics import FullHistory

both_metrics = pytest.mark.parametrize("metric", ["diagonal", "full"])
x = cp.Variable(4)
BOX, SPACE = ca.ConvexSet(x, [x >= -1, x <= 0.5]), ca.ConvexSet(x)
SIMPLEX = ca.ConvexSet(x, [x >= 0, cp.sum(x) == 1])
G = np.random.default_rng(0).normal(size=(25, 4))


@pytest.mark.parametrize(("metric", "wealth"), [("diagonal", 29.447823), ("full", 3.220650)])
def test_wealth_on_the_new_york_stock_exchange(data, metric, wealth):
    R = np.loadtxt(data / "portfolio" / "nyse_o.csv.gz", delimiter=",", skiprows=1)
    v = cp.Variable(36)
    K = ca.ConvexSet(v, [v >= 0, cp.sum(v) == 1, v <= 0.25])
    opt, total = ca.AdaGrad(K, 0.5, metric, 0.1, np.full(36, 1 / 36)), 1.0
    for r in R:
        total *= r @ opt.x
        opt.step(-r / (r @ opt.x))
    assert total == pytest.approx(wealth, abs=1e-6)


@both_metrics
def test_auto_eps_comes_from_the_first_gradient_that_is_not_zero(metric):
    opt = ca.AdaGrad(SIMPLEX, 0.3, metric)
    assert_allclose(opt.step(np.zeros(4)), 0.25)
    assert (opt.t, opt.eps) == (1, "auto")
    fixed = ca.AdaGrad(SIMPLEX, 0.3, metric, eps=1e-4 * abs(G[0]).max())
    for g in G:
        assert_allclose(opt.step(g), fixed.step(g), atol=1e-14)
    assert opt.eps == fixed.eps


@both_metrics
@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_auto_eps_is_free_of_units(metric, scale):
    plain, scaled = (ca.AdaGrad(SIMPLEX, 0.3, metric) for _ in range(2))
    for g in G:
        assert_allclose(scaled.step(scale * g), plain.step(g), atol=1e-10)


def test_auto_eps_keeps_float32_noise_from_becoming_steps():
    stream = G[:, :2] @ G[:2]
    clean, rounded = (ca.AdaGrad(BOX, 0.3, "full") for _ in range(2))
    for g in stream:
        assert_allclose(rounded.step(g.astype(np.float32)), clean.step(g), atol=5e-3)


@pytest.mark.parametrize(("metric", "D"), [("diagonal", 1.5), ("full", 3.0)])
def test_the_worst_case_eta_and_the_regret_bound(metric, D):
    opt = ca.AdaGrad(BOX, "worst-case", metric, eps=0.5)
    for g in G:
        opt.step(g)
    squares = np.linalg.eigvalsh(G.T @ G) if metric == "full" else (G * G).sum(axis=0)
    assert opt.eta == pytest.approx(D / np.sqrt(2))
    bound = D * D * np.sqrt(squares + 0.25).sum() / (2 * opt.eta) + opt.eta * np.sqrt(squares).sum()
    assert opt.regret_bound() == pytest.approx(bound)


def test_graded_singular_values_keep_their_digits():
    stream, history = G * [1, 1e-3, 1e-6, 1e-9], FullHistory.empty(4, 0.0)
    for g in stream:
        history = history.including(g)
    with mpmath.workdps(50):
        exact = sorted(map(float, mpmath.svd_r(mpmath.matrix(stream.tolist()), compute_uv=False)))
    assert_allclose(history.roots, exact, rtol=1e-10)


@pytest.mark.parametrize("kind", ["dense", "one-hot", "repeated", "rank two"])
def test_the_root_does_not_drift(kind):
    rng, d, rounds = np.random.default_rng(1), 8, 3000
    stream = {
        "dense": rng.normal(size=(rounds, d)),
        "one-hot": np.eye(d)[np.arange(rounds) % d] + (np.arange(rounds) % 41 == 40)[:, None],
        "repeated": np.tile(rng.normal(size=d), (rounds, 1)),
        "rank two": rng.normal(size=(rounds, 2)) @ rng.normal(size=(2, d)),
    }[kind]
    history = FullHistory.empty(d, 0.0)
    for g in stream:
        history = history.including(g)
    H, gram = history.metric.array(), stream.T @ stream
    assert len(history.roots) == np.linalg.matrix_rank(stream)
    assert abs(H @ H - gram).max() <= 1e-12 * gram.max()


def test_a_full_metric_on_a_large_ball_stays_in_the_span_of_the_gradients():
    v, small = cp.Variable(20_000), ca.ConvexSet(x, [cp.norm(x) <= 1])
    basis = np.linalg.qr(np.random.default_rng(2).normal(size=(v.size, 4)))[0]
    large, twin = (
        ca.AdaGrad(K, 0.8, "full", 0.1) for K in (ca.ConvexSet(v, [cp.norm(v) <= 1]), small)
    )
    for g in G:
        assert_allclose(large.step(basis @ g), basis @ twin.step(g), atol=1e-12)


@pytest.mark.parametrize("eps", ["auto", 0])
def test_sparse_updates_equal_dense_steps(eps):
    dense, sparse = (ca.AdaGrad(BOX, 0.7, eps=eps) for _ in range(2))
    for t, g in enumerate(G * (G > 0.3)):
        expected = dense.step(g)
        sparse.step(g if t % 7 == 6 else sp.csr_array(g[None]))
        assert sparse.x.tolist() == sparse.explain().x.tolist() == expected.tolist()
    assert ca.AdaGrad(BOX, 0.7).x.tolist() == [0, 0, 0, 0]


@pytest.mark.parametrize("slack", [[], [cp.tv(x) <= 99], [cp.log_sum_exp(x) <= 9]])
def test_the_l1_step_on_a_box_is_soft_thresholding(slack):
    # A constraint that never binds hides the box from the kernels.
    K = ca.ConvexSet(x, [*BOX.constraints, *slack])
    opt, zeros = ca.AdaGrad(K, 0.9, eps=0.2, regularizer=0.4 * cp.norm1(x)), 0
    for t, g in enumerate(G, 1):
        H = np.sqrt(0.04 + (G[:t] ** 2).sum(axis=0))
        y = opt.x - 0.9 * g / H
        expected = (np.sign(y) * (abs(y) - 0.9 * 0.4 / H).clip(0)).clip(-1, 0.5)
        assert_allclose(opt.step(g), expected, atol=1e-12)
        assert ((opt.x == 0) == (expected == 0)).all()
        zeros += (expected == 0).sum()
    assert zeros > 10


@both_metrics
@pytest.mark.parametrize("curvature", [np.full(4, 0.6), np.array([0.1, 2, 0, 1])])
def test_a_quadratic_regulariser_solves_a_linear_system(metric, curvature):
    centre = np.array([1.0, 0, -2, 0.5])
    opt = ca.AdaGrad(SPACE, 0.9, metric, 0.2, None, curvature @ cp.square(x - centre) / 2 + 3)
    for g in G[:8]:
        before, after = opt.x, opt.step(g)
        H = opt.H if metric == "full" else np.diag(opt.H)
        assert_allclose(H @ (after - before), -0.9 * (g + curvature * (after - centre)), atol=1e-11)


@both_metrics
@pytest.mark.parametrize("K", [BOX, SIMPLEX], ids=["box", "simplex"])
@pytest.mark.parametrize("ridge", [0, 0.3])
def test_l1_and_elastic_net_shortcuts_agree_with_the_general_route(metric, K, ridge):
    terms = (
        0.3 * cp.norm1(x - 0.1) + ridge * cp.sum_squares(x) if ridge else 0.3 * cp.norm1(x - 0.1)
    )
    quick, plain = (
        ca.AdaGrad(K, 0.9, metric, 0.2, None, r)
        for r in (terms, cp.maximum(terms, cp.log_sum_exp(x) - 9))
    )
    for g in G:
        assert_allclose(quick.step(g), plain.step(g), atol=1e-11)
        assert (quick.explain().route == "soft-threshold") == (K is BOX and metric == "diagonal")
        assert "newton" in plain.explain().route
    assert not quick._projector.last[1].form.cones.curved  # the ridge needed no cone


def test_a_regulariser_follows_its_parameter():
    weight = cp.Parameter(nonneg=True, value=0.0)
    opt = ca.AdaGrad(SPACE, 1.0, eps=1.0, x0=[3, 4, 0, 0], regularizer=weight * cp.norm(x))
    assert_allclose(opt.step(np.zeros(4)), [3, 4, 0, 0], atol=1e-12)
    weight.value = 2.5
    assert_allclose(opt.step(np.zeros(4)), [1.5, 2, 0, 0], atol=1e-12)


def test_online_gradient_descent():
    opt = ca.OnlineGradientDescent(BOX, 0.7)
    for t, g in enumerate(G, 1):
        expected = (opt.x - 0.7 * g / np.sqrt(t)).clip(-1, 0.5)
        assert_allclose(opt.step(g), expected, atol=1e-15)


def test_online_newton_step():
    opt, A = ca.OnlineNewtonStep(SIMPLEX, 2.0, eps=0.5), 0.25 * np.eye(4)
    for g in G:
        A += np.outer(g, g)
        expected = SIMPLEX.project(opt.x - 2 * np.linalg.solve(A, g), A)
        assert_allclose(opt.step(g), expected, atol=1e-12)
