"""Answers do not depend on loose limits, units, the origin or the scale of the metric."""

import cvxpy as cp
import mpmath
import numpy as np
import pytest
from cvxpy.constraints import Inequality
from numpy.testing import assert_allclose
from scipy.linalg import companion, solve_continuous_lyapunov
from scipy.optimize import brentq

import cvx_adagrad as ca
from benchmarks.invariance import Case, outcome

S = ca.ConvexSet
x, z = cp.Variable(3), cp.Variable(2)
SIMPLEX = [x >= 0, cp.sum(x) == 1]


@pytest.mark.parametrize("bound", [1e7, 1e9, 1e20])
def test_a_bound_that_never_binds(bound):
    y = np.array([2.0, 3, -1])

    def point(multiplier):
        return (y + np.sqrt(y * y + 4 * multiplier)) / 2

    expected = point(brentq(lambda m: np.log(point(m)).sum(), 1e-3, 1, xtol=1e-15))
    K = S(x, [cp.sum(cp.log(x)) >= 0, x <= bound, x >= -bound])
    assert_allclose(K.project(y), expected, rtol=1e-11)


@pytest.mark.parametrize("M", [1e4, 1e8, 1e11, 1e14])
def test_a_big_m(M):
    K = S(x, [x >= 0, x[0] <= 1, x[1] <= M * x[0], x[2] <= M * (1 - x[0])])
    assert_allclose(K.project([0, 3 * M, 0]) / [1, M, M], [1, 1, 0], atol=1e-11)
    assert [0, 3 * M, 0] not in K
    assert [1.001, M, 0] not in K


@pytest.mark.parametrize("unit", [1e2, 1e4, 1e6])
def test_a_covariance_matrix_in_mixed_units(unit):
    s, X = np.array([1 / unit, 1, unit]), cp.Variable((3, 3), symmetric=True)
    K, W = S(X, [X >> 0, cp.diag(X) == s**2]), np.outer(s, s)
    got = K.project(W * [[1, 1, 0], [1, 1, 1], [0, 1, 1]], 1 / W**2)
    assert_allclose((got / W)[np.triu_indices(3, 1)], [0.7607, 0.1573, 0.7607], atol=5e-5)  # Higham
    assert got in K
    assert W * [[1, 1, 0], [1, 1, 1], [0, 1, 1]] not in K
    assert_allclose(K.bounding_box()[1], W, rtol=1e-9)


@pytest.mark.parametrize("offset", [1e3, 1e6, 1e9])
def test_a_triangle_far_from_the_origin(offset):
    V, a = offset + np.array([[0, 0], [1, 0], [0, 1]]), cp.Variable(3)
    K, rounding = S(z, [z == V.T @ a, cp.sum(a) == 1, a >= 0]), 2e-15 * offset
    for y, expected in [(1, 1), (0.5, 0.5)], [(0.2, 0.3), (0.2, 0.3)], [(-1, 3), (0, 1)]:
        got = K.project(np.add(y, offset))
        assert_allclose(got - offset, expected, atol=rounding)
        assert got in K
    assert offset + np.array([0.51, 0.51]) not in K
    assert K.support([1, -1]) == pytest.approx(1, abs=2 * rounding)


@pytest.mark.parametrize("weight", [1e-310, 1e-200, 1e-30])
@pytest.mark.parametrize("more", [[], [cp.norm(x) <= 5]])
def test_one_weight_is_tiny(weight, more):
    got = S(x, [cp.sum(x) <= 1, *more]).project([3, 0.3, 0.2], [weight, 1, 1])
    assert_allclose(got, [0.5, 0.3, 0.2], atol=1e-12)


@pytest.mark.parametrize("weight", [1e-320, 1e-310, 1e308])
@pytest.mark.parametrize("more", [[], [cp.norm(x) <= 5]])
def test_all_weights_are_extreme(weight, more):
    got = S(x, SIMPLEX + more).project([3, 0.3, 0.2], np.full(3, weight))
    assert_allclose(got, [1, 0, 0], atol=1e-12)


@pytest.mark.parametrize("level", [-3, -12, -25])
def test_a_boundary_point_is_a_member_and_stays(level):
    X = cp.Variable((2, 2), symmetric=True)
    K = S(X, [cp.log_det(X) >= level])
    p = K.project([[8, 8], [-6, -7]])
    assert np.linalg.slogdet(p)[1] == pytest.approx(level, abs=1e-13 * np.exp(-level))
    assert p in K
    assert_allclose(K.project(p), p, atol=1e-10)


def test_a_step_to_the_apex_of_a_cone_can_be_saved(tmp_path):
    K = S(x, [cp.diff(x) >= 0, x[0] >= 0])
    opt = ca.AdaGrad(K, 0.5)
    assert not opt.step([1, 2, 3]).any()
    opt.save(tmp_path / "apex")
    assert ca.AdaGrad.load(tmp_path / "apex", K).t == 1


def test_a_set_in_mixed_units_is_bounded():
    K = S(
        z, [cp.abs(z[0]) + cp.abs(z[1]) / 1e9 <= 1.2, cp.norm(cp.hstack([z[0], z[1] / 1e9])) <= 1]
    )
    assert K.is_bounded()
    assert_allclose(K.bounding_box()[1], [1, 1e9])


def test_a_set_in_mixed_units_is_not_empty():
    u = x / (units := np.array([1e-5, 1, 1e5]))
    K = S(x, [u >= 0, cp.sum(u) == 1, cp.norm1(u - 1 / 3) <= 0.3])
    # Nearest the origin, the entries shrink in the order of their units.
    assert_allclose(ca.AdaGrad(K, 1.0).x / units, np.add([0.15, 0, -0.15], 1 / 3), atol=1e-9)


def test_a_stiff_lyapunov_inequality():
    A, P = companion(np.poly([-5, -10, -20, -40, -80])), cp.Variable((5, 5), symmetric=True)
    for each in A, A[::-1, ::-1]:
        K = S(P, [each.T @ P + P @ each << -np.eye(5), P >> 0])
        inside = 2 * solve_continuous_lyapunov(each.T, -np.eye(5))
        assert (inside + inside.T) / 2 in K
        assert K.project(np.eye(5)) in K


@pytest.mark.parametrize("M", [1e3, 1e8, 1e12, 1e15])
def test_forbidden_assignments(M):
    X, C = cp.Variable((3, 3)), np.array([[1, 9, M], [9, 1, M], [M, M, 1]])
    K = S(X, [X >= 0, cp.sum(X, axis=0) == 1, cp.sum(X, axis=1) == 1])
    assert K.support(-C) == pytest.approx(-3, rel=1e-10)


def test_a_coefficient_that_is_only_rounding():
    row = np.array([0.1, -0.2, 1e-16])
    K = S(x, [cp.abs(row @ x) <= 0.05, cp.norm(x[:2]) <= 10, cp.abs(x[2]) <= 10])
    assert K.support([0, 0, 1]) == pytest.approx(10, rel=1e-12)
    assert_allclose(K.project([1, 0, 20]), [0.9, 0.2, 10], atol=1e-12)


def test_third_differences_on_a_fine_grid():
    t, v = np.linspace(-1, 1, 1000), cp.Variable(1000)
    expected = np.polyval(np.polyfit(t, -(t**3), 2), t)
    assert_allclose(S(v, [cp.diff(v, 3) >= 0]).project(-(t**3)), expected, atol=1e-8)


def test_scenarios_that_are_next_to_impossible():
    rng, w = np.random.default_rng(0), cp.Variable(4)
    L, p = rng.normal(size=(40, 4)), np.append(np.full(30, 1 / 30), np.geomspace(1e-12, 1e-20, 10))

    def limited(count):
        t = cp.Variable()
        risk = t + p[:count] @ cp.pos(L[:count] @ w - t) / 0.2
        return S(w, [risk <= 1, w >= 0, cp.sum(w) == 1])

    for y in 2 * rng.normal(size=(5, 4)):
        assert_allclose(limited(40).project(y), limited(30).project(y), atol=1e-9)
        assert limited(40).support(y) == pytest.approx(limited(30).support(y), abs=1e-9)


@pytest.mark.parametrize("ratio", [1e8, 1e12, 1e20, 1e100])
def test_gradients_of_very_different_sizes_in_the_full_metric(ratio):
    opt = ca.AdaGrad(S(x, [cp.abs(x) <= 0.5]), 0.3, "full", 0.1)
    for g in [1, 2, -1], ratio * np.array([3, 1, 2]), ratio * np.array([3, 1, 2]):
        opt.step(g)
    assert_allclose(opt.x, stiff_reference(ratio), atol=1e-12)


def stiff_reference(ratio):
    """In 250 digits. Only the bound x[0] >= -0.5 ever binds."""
    with mpmath.workdps(250):
        point, G = mpmath.zeros(3, 1), mpmath.eye(3) * mpmath.mpf(0.1) ** 2
        for g in [1, 2, -1], ratio * np.array([3, 1, 2]), ratio * np.array([3, 1, 2]):
            g = mpmath.matrix(list(map(float, g)))
            G += g * g.T
            values, vectors = mpmath.eigsy(G)
            inverse = vectors * mpmath.diag([1 / mpmath.sqrt(v) for v in values]) * vectors.T
            point -= 0.3 * inverse * g
            point += max(-0.5 - point[0], 0) / inverse[0, 0] * inverse[:, 0]
        return np.array(point.tolist(), float).ravel()


def test_a_full_metric_in_mixed_units():
    units, H = np.array([1e-6, 1, 1e6]), np.eye(3) + 0.5
    p, normal = np.array([0.6, 0, 0.8]), np.array([0.6, -1, 0.8])
    K = S(x, [cp.norm(x / units) <= 1, x[1] >= 0])
    got = K.project(units * (p + np.linalg.solve(H, normal)), H / np.outer(units, units))
    assert_allclose(got / units, p, atol=1e-12)


# Beside the first seeds: auxiliary variables that run off, members that are moved inwards, sizes
# that are misjudged by 1e17, and far sets that seem empty or without interior.
HARD_SEEDS = [312, 296, 842, 634, 349, 2737, 715, 3055, 4366, 5076, 5280, 6142, 6444, 6609, 10012]
# Far sets whose distance excused a residual, or large auxiliary variables that cancel.
HARD_SEEDS += [23718, 7381, 10418, 14240, 17657]


@pytest.mark.parametrize("seed", [*range(150), *HARD_SEEDS])
def test_a_random_tree_stated_in_two_ways(seed):
    assert outcome(seed)[1:] == ("right", "")


@pytest.mark.filterwarnings("ignore::UserWarning")  # CVXPY's, about the random trees
@pytest.mark.parametrize("seed", [6, 7, 11, 14, 32, 80, 88, 170, 235, 271])
@pytest.mark.parametrize("size", [1e-17, 1e-12])
def test_a_faint_term_in_every_inequality_moves_nothing(seed, size):
    case = Case(seed)
    v, constraints = case.plain()
    term = size * cp.sum(cp.multiply(case.direction, v))
    noisy = [c.expr + term <= 0 if isinstance(c, Inequality) else c for c in constraints]
    clean, found = (ca.ConvexSet(v, each).project(case.y, case.H) for each in (constraints, noisy))
    np.testing.assert_allclose(found, clean, rtol=0, atol=1e-9)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_far_set_whose_projection_is_only_approached():
    case = Case(11983)  # an unused inv_pos(v) asks for v > 0, and its variable runs off
    expected = ca.ConvexSet(*case.plain()).project(case.y, case.H)
    found = ca.ConvexSet(*case.changed()).project(case.offset + case.y, case.H)
    np.testing.assert_allclose(found - case.offset, expected, rtol=0, atol=2e-8)
