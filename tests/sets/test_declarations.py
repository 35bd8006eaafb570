"""Kinds of variable, constraint and parameter, against answers known in closed form."""

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.reductions.dcp2cone.dcp2cone import Dcp2Cone
from numpy.testing import assert_allclose

import cvx_adagrad as ca
from tests.spies import spy_on

Y = np.array([[1.0, -2.0, 0.5], [4.0, -1.0, 3.0], [0.0, 2.0, 2.0]])


def check(got, expected):
    assert got.shape == np.shape(expected)
    assert_allclose(got, expected, rtol=0, atol=1e-11)


def positive_part(M):
    values, vectors = np.linalg.eigh((M + M.T) / 2)
    return (vectors * values.clip(0)) @ vectors.T


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({}, Y),
        ({"nonneg": True}, Y.clip(0)),
        ({"nonpos": True}, Y.clip(None, 0)),
        ({"pos": True}, Y.clip(0)),
        ({"neg": True}, Y.clip(None, 0)),
        ({"symmetric": True, "nonneg": True}, (Y + Y.T).clip(0) / 2),
        ({"diag": True, "bounds": [-0.5, 1.5]}, np.diag([1, -0.5, 1.5])),
        ({"bounds": [-1, np.inf]}, Y.clip(-1)),
        ({"bounds": [-Y * Y, Y * Y / 2]}, Y.clip(-Y * Y, Y * Y / 2)),
        ({"symmetric": True}, (Y + Y.T) / 2),
        ({"PSD": True}, positive_part(Y)),
        ({"NSD": True}, -positive_part(-Y)),
        ({"diag": True}, np.diag(np.diag(Y))),
        ({"sparsity": ([1, 0, 2], [0, 1, 1])}, Y * [[0, 1, 0], [1, 0, 0], [0, 1, 0]]),
    ],
)
def test_attributes_are_part_of_the_set(attributes, expected):
    check(ca.ConvexSet(cp.Variable((3, 3), **attributes), []).project(Y), expected)


def test_every_other_attribute_is_refused_by_name():
    supported = {"nonneg", "nonpos", "pos", "neg", "bounds", "symmetric", "PSD", "NSD", "diag"}
    supported |= {"complex", "imag", "hermitian"}
    refused = {"boolean", "integer"}
    assert set(cp.Variable().attributes) == supported | {"sparsity"} | refused
    for name in refused:
        with pytest.raises(ca.InputError, match=name):
            ca.ConvexSet(cp.Variable((2, 2), **{name: True}))


def test_weights_of_a_symmetric_pair_both_count():
    W = np.arange(1.0, 10).reshape(3, 3)
    K = ca.ConvexSet(cp.Variable((3, 3), symmetric=True))
    check(K.project(Y, W), (W * Y + (W * Y).T) / (W + W.T))


def test_a_semidefinite_constraint_leaves_the_skew_part_free():
    X = cp.Variable((3, 3))
    check(ca.ConvexSet(X, [X >> 0]).project(Y), positive_part(Y) + (Y - Y.T) / 2)


@pytest.mark.parametrize("shape", [(), (1,), (4,), (2, 3), (2, 3, 2)])
def test_any_shape_with_a_matrix_metric_over_the_rows(shape):
    rng, x = np.random.default_rng(0), cp.Variable(shape)
    a, y, B = rng.normal(size=shape), rng.normal(size=shape), rng.normal(size=(x.size, x.size))
    H = B @ B.T + np.eye(x.size)
    pull = np.linalg.solve(H, np.ravel(a))
    expected = y - (pull * (np.sum(a * y) - 1) / (np.ravel(a) @ pull)).reshape(shape)
    check(ca.ConvexSet(x, [cp.sum(cp.multiply(a, x)) == 1]).project(y, H), expected)


def test_auxiliary_variables_describe_a_convex_hull():
    x, shares = cp.Variable(2), cp.Variable(4, nonneg=True)
    corners = np.array([[0, 2, 0, 0.5], [0, 0, 2, 0.5]])
    K = ca.ConvexSet(x, [x == corners @ shares, cp.sum(shares) == 1])
    check(K.project([3, 2]), [1.5, 0.5])
    assert K.project([0.4, 0.7]).tolist() == [0.4, 0.7]


@pytest.mark.parametrize("huge", [np.inf, 1e30, 1e12])
def test_loose_bounds_do_no_harm(huge):
    x = cp.Variable(3)
    K = ca.ConvexSet(x, [x >= [0, -huge, -huge], x <= huge, cp.norm(x[1:]) <= 1 + x[0]])
    check(K.project([0, 3, 0]), [1, 2, 0])


def test_an_infinite_radius_is_no_constraint():
    x = cp.Variable(2)
    check(ca.ConvexSet(x, [cp.norm(x) <= np.inf, x >= 0]).project([-1, 5]), [0, 5])


@pytest.mark.parametrize("offset", [1e3, 1e8])
@pytest.mark.parametrize("order", [1, 2, 3])
def test_sets_far_from_the_origin(offset, order):
    x = cp.Variable(3)
    K = ca.ConvexSet(x, [cp.norm(x - offset, order) <= 1, cp.max(x) <= offset + x[0] - offset + 5])
    for H in (None, [1, 0, 2], np.eye(3) + np.outer([0, 1, 1], [0, 1, 1])):
        assert_allclose(
            K.project(offset + np.array([3, 0, 0]), H) - offset, [1, 0, 0], atol=1e-12 * offset
        )
    assert not K.contains(offset + np.array([1.01, 0, 0]))


def test_an_exponent_is_not_rounded():
    x, weights = cp.Variable(3), np.array([0.3141, 0.2718, 0.4141])
    p = np.array([1.0, 2.0, 0.5])
    K = ca.ConvexSet(x, [cp.geo_mean(x, weights) >= np.prod(p**weights)])
    check(K.project(p - weights / p), p)


def test_a_quadratic_form_keeps_its_small_eigenvalues():
    x, scales = cp.Variable(3), np.array([1e3, 1.0, 1e-3])
    Q = np.outer(scales, scales) * (np.eye(3) + 0.2)
    K = ca.ConvexSet(x, [cp.quad_form(x, Q) <= 1])
    assert K.support([0, 0, 1]) == pytest.approx(np.sqrt(np.linalg.inv(Q)[2, 2]), rel=1e-9)


@pytest.mark.parametrize("metric", ["diagonal", "full"])
@pytest.mark.parametrize(("solver", "problems"), [(None, 1), ("CLARABEL", 2)])
def test_many_rounds_compile_once(monkeypatch, metric, solver, problems):
    compilations = spy_on(monkeypatch, Dcp2Cone, "apply")
    x, radius = cp.Variable(4), cp.Parameter(value=1.0)
    K = ca.ConvexSet(x, [cp.norm(x) <= radius, cp.sum(x) == 0], solver)
    opt = ca.AdaGrad(K, 50.0, metric, eps=1)
    for t, g in enumerate(np.random.default_rng(0).normal(size=(20, 4))):
        radius.value = 1 / (t + 1)
        assert np.linalg.norm(opt.step(g)) == pytest.approx(radius.value, rel=1e-5)
    assert len(compilations) == problems


def test_constraints_that_are_not_dpp_compile_again_only_after_a_change(monkeypatch):
    compilations = spy_on(monkeypatch, cp.Problem, "get_problem_data")
    x, r = cp.Variable(2), cp.Parameter(nonneg=True, value=1.0)
    K = ca.ConvexSet(x, [cp.norm(x / r) <= 1])
    for value in (1.0, 1.0, 2.0, 2.0):
        r.value = value
        check(K.project([3, 4]), np.array([0.6, 0.8]) * value)
    assert len(compilations) == 2


def test_parameters_of_every_shape_follow_their_values():
    rng, x = np.random.default_rng(0), cp.Variable(3)
    A, b, S = cp.Parameter((2, 3)), cp.Parameter(2), cp.Parameter((3, 3), symmetric=True)

    def rows(A, b):
        return [A @ x <= b, cp.sum_largest(x, 2) <= 1 + b[0]]

    plain, with_symmetric = ca.ConvexSet(x, rows(A, b)), ca.ConvexSet(x, [S @ x <= b[0]])
    for sparsity in (1, 0.5, 0, 1):
        A.value, b.value = rng.normal(size=(2, 3)) * (rng.random((2, 3)) < sparsity), rng.random(2)
        M, y = rng.normal(size=(3, 3)), 5 * rng.normal(size=3)
        S.value = M + M.T
        check(plain.project(y), ca.ConvexSet(x, rows(A.value, b.value)).project(y))
        check(with_symmetric.project(y), ca.ConvexSet(x, [S.value @ x <= b.value[0]]).project(y))


def test_a_parameter_changed_in_place_is_seen():
    x, caps = cp.Variable(2), cp.Parameter(2, value=np.ones(2))
    K = ca.ConvexSet(x, [x <= caps])
    check(K.project([5, 5]), [1, 1])
    caps.value[0] = np.inf
    check(K.project([5, 5]), [5, 1])


def test_a_row_may_turn_from_an_equality_into_a_range():
    x, most = cp.Variable(3), cp.Parameter(value=1.0)
    K = ca.ConvexSet(x, [cp.sum(x) >= 1, cp.sum(x) <= most, x[0] - x[1] <= 0])
    check(K.project([1, 0, 2]), [-1 / 6, -1 / 6, 4 / 3])
    most.value = 5.0
    check(K.project([1, 0, 2]), [0.5, 0.5, 2])


@pytest.mark.parametrize("solver", [None, "CLARABEL"])
def test_the_users_values_are_left_alone(solver):
    x, t = cp.Variable(2), cp.Variable()
    constraints = [cp.norm(x) <= t, t <= 1]
    x.value = np.array([7.0, 8.0])
    assert ca.ConvexSet(x, constraints, solver).explain([3, 4]).multipliers[0] > 0
    assert x.value.tolist() == [7, 8]
    assert t.value is None
    assert constraints[0].dual_value is None


def test_arrays_given_or_returned_are_not_shared():
    x, caps, y = cp.Variable(2), np.ones(2), np.array([0.5, 0.25])
    K = ca.ConvexSet(x, [x >= 0, x <= caps])
    opt = ca.AdaGrad(K, 0.1, eps=1, x0=y)
    for array in (caps, K.project(y), *K.bounding_box(), opt.x, opt.H, opt.step([0, 0]), y):
        array[:] = -9
    assert opt.step([0, 0]).tolist() == [0.5, 0.25]
    assert K.project([5, -5]).tolist() == [1, 0]
    assert opt.explain().x.tolist() == [0.5, 0.25]


def test_support_and_bounding_box_of_an_ellipsoid():
    x, L, c = cp.Variable(3), Y + 3 * np.eye(3), np.array([1.0, -2.0, 0.0])
    K, half = ca.ConvexSet(x, [cp.norm(L @ (x - c)) <= 2]), 2 * np.linalg.inv(L)
    assert K.support([1, 1, 0]) == pytest.approx(-1 + np.linalg.norm(half[0] + half[1]), abs=1e-10)
    assert K.support([0, 0, 0]) == 0
    for end, sign in zip(K.bounding_box(), (-1, 1), strict=True):
        check(end, c + sign * np.linalg.norm(half, axis=1))


@pytest.mark.parametrize(
    ("constraint", "lower"),
    [
        (lambda x: cp.norm(x[1:]) <= x[0], [0, -np.inf]),
        (lambda x: cp.square(x[1]) <= x[0] - 1, [1, -np.inf]),
        (lambda x: cp.abs(x[1]) <= x[0] + 2, [-2, -np.inf]),
        (lambda x: cp.exp(x[1]) <= x[0], [0, -np.inf]),
        (lambda x: cp.inv_pos(x[1]) <= x[0], [0, 0]),
    ],
)
def test_unbounded_sets(constraint, lower):
    x = cp.Variable(2)
    K = ca.ConvexSet(x, [constraint(x)])
    assert not K.is_bounded()
    assert_allclose(K.bounding_box(), [lower, [np.inf, np.inf]], atol=1e-5)


def test_multipliers_are_those_of_the_users_constraints():
    x = cp.Variable(3)
    constraints = [x >= 0, 2 * cp.sum(x) == 2, cp.sum_squares(x) <= 0.58, cp.norm1(x) <= 5]
    p, H = np.array([0.7, 0.3, 0]), np.array([1.0, 2.0, 4.0])
    normal = -np.array([0, 0, 3]) + 2 * -0.5 + 0.25 * 2 * p
    result = ca.ConvexSet(x, constraints).explain(p + normal / H, H)
    check(result.x, p)
    for got, expected in zip(result.multipliers, [[0, 0, 3], -0.5, 0.25, 0], strict=True):
        assert_allclose(got, expected, atol=1e-10)
    assert result.binding == [True, True, True, False]


def test_multipliers_of_matrix_and_cone_constraints():
    X, w = cp.Variable((3, 3), symmetric=True), cp.Variable(3)
    S = (Y + Y.T) / 2
    check(ca.ConvexSet(X, [X >> 0]).explain(S).multipliers[0], positive_part(-S))
    head, tail = ca.ConvexSet(w, [cp.SOC(w[0], w[1:])]).explain([0, 2, 0]).multipliers[0]
    check(np.append(head, tail), [1, -1, 0])


def test_residuals_expose_an_inexact_point():
    x = cp.Variable(3)
    options = {"eps_abs": 1e-4, "eps_rel": 1e-4}
    K = ca.ConvexSet(x, [cp.norm(x) <= 1, x >= 0], "SCS", options)
    assert 1e-9 < max(K.explain([3, 4, -1], [1, 2, 3]).residuals) < 1e-3


def test_reprs_escape_the_users_names():
    x = cp.Variable(2, name="<b>x</b>")
    K = ca.ConvexSet(x, [x >= 0])
    for thing in (K, ca.AdaGrad(K, 1.0, regularizer=cp.norm1(x))):
        assert "<b>x</b>" in repr(thing)
        assert "<b>" not in thing._repr_html_()
        assert "&lt;b&gt;x" in thing._repr_html_()
