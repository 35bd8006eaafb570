"""Sets that are easy to declare and hard to compute with."""

import copy

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import cvx_adagrad as ca
from benchmarks.known_answers import FAMILIES, singular_problem

x = cp.Variable(4)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("radius", [1, 1e-6])
def test_a_cylinder_is_unbounded(seed, radius):
    for A in np.random.default_rng(seed).normal(size=(4, 2, 4)):
        assert not ca.ConvexSet(x, [cp.norm(A @ x - 1) <= radius]).is_bounded()


def test_a_product_of_power_cones_is_unbounded():
    X, alpha = cp.Variable((4, 2)), np.array([[0.2, 0.3, 0.5], [0.6, 0.3, 0.1]]).T
    assert not ca.ConvexSet(X, [cp.PowConeND(X[:3], X[3], alpha)]).is_bounded()


@pytest.mark.parametrize(
    "form", [np.diag, sp.diags_array, lambda v: cp.Parameter((4, 4), PSD=True, value=np.diag(v))]
)
def test_a_quadratic_form_keeps_a_tiny_pivot_however_it_is_held(form):
    K = ca.ConvexSet(x, [cp.quad_form(x, form(np.array([1, 1e-12, 1, 1]))) <= 1])
    assert_allclose(K.project([0, 1e8, 0, 0]), [0, 1e6, 0, 0], atol=1e-6)


def test_entries_in_very_different_units():
    units = np.geomspace(1e-5, 1e5, 4)
    u = cp.multiply(1 / units, x)
    lens = ca.ConvexSet(x, [cp.norm(u - 0.3) <= 1, cp.norm(u + 0.3) <= 1])
    assert lens.support(1 / units) == pytest.approx(0.8)
    B = np.random.default_rng(0).normal(size=(4, 4))
    _, upper = ca.ConvexSet(x, [cp.norm1(B @ u) <= 1]).bounding_box()
    assert_allclose(upper / units, abs(np.linalg.inv(B)).max(axis=1))


@pytest.mark.parametrize("power", [1.1, 6, 20])
def test_extreme_p_norms_leave_their_boundary_alone(power):
    K = ca.ConvexSet(x, [cp.pnorm(x, power) <= 1])
    for y in np.random.default_rng(0).normal(size=(6, 4)):
        p = y / np.linalg.norm(y, power)
        assert_allclose(K.project(p), p, atol=1e-10)
        assert_allclose(K.project(p + np.sign(p) * abs(p) ** (power - 1)), p, atol=1e-10)


@pytest.mark.parametrize("power", [3, 4, 6])
def test_a_power_keeps_the_domain_that_cvxpy_gives_it(power):
    constraints, y = [cp.sum(x**power) <= 1], np.array([2, -0.5, 0, 0.3])
    cp.Problem(cp.Minimize(cp.sum_squares(x - y)), constraints).solve(cp.CLARABEL)
    assert_allclose(ca.ConvexSet(x, constraints).project(y), x.value, atol=1e-3)


@pytest.mark.parametrize("divergence", [cp.rel_entr, cp.kl_div])
def test_a_zero_in_the_prior_stays_a_zero(divergence):
    prior, p = np.array([0, 0.2, 0.3, 0.5]), np.array([0, 0.4, 0.3, 0.3])
    normal = np.log(p[1:] / prior[1:])
    K = ca.ConvexSet(x, [cp.sum(divergence(x, prior)) <= p[1:] @ normal, cp.sum(x) == 1])
    assert_allclose(K.project(p + np.append(5, normal)), p, atol=1e-10)


@pytest.mark.parametrize("offset", [1e4, 1e7])
@pytest.mark.parametrize("size", [lambda v: cp.pnorm(v, 3), lambda v: cp.sum(cp.huber(v, 0.3))])
def test_ties_do_not_depend_on_where_the_origin_is(offset, size):
    near, far = (ca.ConvexSet(x, [size(x - centre) <= 1]) for centre in (0, offset))
    for y in 2 * np.random.default_rng(1).normal(size=(4, 4)):
        got = far.project(y + offset, [1, 0, 2, 0]) - offset
        assert_allclose(got, near.project(y, [1, 0, 2, 0]), atol=1e-12 * offset)


@pytest.mark.parametrize("bound", [1e-3, 1e-6, 1e-8, 1e-10])
def test_a_nearly_degenerate_cone_gives_the_point_or_an_error(bound):
    v = cp.Variable(2)
    try:
        p = ca.ConvexSet(v, [cp.logistic(v) <= bound]).project([100, -100])
    except ca.ProjectionError:
        assert bound < 1e-3
    else:
        assert_allclose(p, [np.log(np.expm1(bound)), -100], atol=1e-6)


@pytest.mark.parametrize("distance", [1e-200, 1e-20, 1e12, 1e17])
def test_extreme_distances(distance):
    K = ca.ConvexSet(x, [cp.pnorm(x, 3) <= 1])
    expected = [min(distance, 1), 0, 0, 0]
    assert_allclose(
        K.project([distance, 0, 0, 0]), expected, rtol=1e-9, atol=1e-9 * max(expected[0], 1e-300)
    )


def test_rounding_near_the_origin_is_tolerated():
    assert [-1e-17, 0, 0, 0] in ca.ConvexSet(x, [x >= 0, x <= 1])
    assert [-1e-6, 0, 0, 0] not in ca.ConvexSet(x, [x >= 0, x <= 1])
    assert not ca.AdaGrad(ca.ConvexSet(x, [x >= 0]), 1.0, x0=[-1e-12, 0, 0, 0]).x.any()
    point = ca.ConvexSet(x, [x == 1 / 3])
    assert ca.AdaGrad(point, 1.0, x0=np.full(4, 1 / 3, np.float32)).x[0] == 1 / 3


def test_deep_copies_of_sets_with_hidden_parts():
    t, lower = cp.Variable(4), cp.Parameter(4, value=-np.ones(4))
    for K in (
        ca.ConvexSet(cp.Variable(4, bounds=[lower, 1])),
        ca.ConvexSet(x, [cp.suppfunc(t, [cp.norm1(t) <= 1])(x) <= 1]),
    ):
        for each in (K, copy.deepcopy(K)):
            assert_allclose(each.project([3, -3, 0.5, 0]), [1, -1, 0.5, 0], atol=1e-10)


def test_a_regulariser_on_an_auxiliary_variable():
    t = cp.Variable(4)
    opt = ca.AdaGrad(
        ca.ConvexSet(x, [t == 2 * x]), 1.0, eps=1, x0=[3, 1, 0, 0], regularizer=cp.norm1(t)
    )
    assert_allclose(opt.step(np.zeros(4)), [1, 0, 0, 0], atol=1e-12)


DISCS = {
    "norm": lambda: [cp.norm(x) <= 1, x <= 0.9 + x[0]],
    "nested": lambda: [cp.exp(cp.sum_squares(x)) <= np.e],
    "spectral": lambda: [cp.sigma_max(cp.reshape(x, (4, 1), order="C")) <= 1],
    "1.5-norm": lambda: [cp.pnorm(x, 1.5) <= 1],
}


@pytest.mark.parametrize("beyond", [0, 1e-10, 1e-7])
@pytest.mark.parametrize("name", DISCS)
def test_minimisers_that_only_graze_the_boundary(name, beyond):
    K = ca.ConvexSet(x, [*DISCS[name](), x[3] <= 0])
    assert_allclose(K.project([1 + beyond, 0.5, -0.3, 0], [1, 0, 0, 0]), [1, 0, 0, 0], atol=1e-8)
    # The same while another constraint keeps the objective positive.
    assert_allclose(K.project([1 + beyond, 0.5, -0.3, 2], [1, 0, 0, 1]), [1, 0, 0, 0], atol=1e-8)


@pytest.mark.parametrize("depth", [1e-4, 1e-6, 1e-8])
@pytest.mark.parametrize("name", ["norm", "nested", "spectral"])
def test_minimisers_that_only_just_cut_the_set(name, depth):
    x_2 = np.sqrt(depth * (2 - depth))
    got = ca.ConvexSet(x, DISCS[name]()).project([1 - depth, 0.5, 0, 0], [1, 0, 0, 0])
    assert_allclose(got, [1 - depth, x_2, 0, 0], atol=1e-8)


@pytest.mark.parametrize("size", [0, 1e-12])
def test_a_member_near_the_origin_whose_auxiliary_variables_are_large(size):
    K = ca.ConvexSet(x, [cp.pnorm(x - 0.3, 3) <= 1, cp.log_sum_exp(3 * x) <= 2, cp.tv(x) <= 1])
    assert_allclose(K.project(np.full(4, size)), size, atol=1e-15)


@pytest.mark.parametrize(
    ("name", "seed"),
    [("correlation_matrices", seed) for seed in (3, 116, 182)]
    + [("spectraplex", seed) for seed in (33, 55, 223)],
)
def test_weights_that_pin_a_singular_submatrix(name, seed):
    rng = np.random.default_rng(seed)
    case = FAMILIES[name](rng, 1)
    K = ca.ConvexSet(case.x, case.constraints)
    assert_allclose(K.project(*singular_problem(rng, case, "diagonal")), case.p, atol=1e-8)


def test_a_repeated_equality_may_disagree_by_its_rounding():
    a, p = np.array([1.0, 2, -3, 4]), np.array([0.1, 0.2, 0.3, 0.1001])
    K = ca.ConvexSet(x, [a @ x == a @ p, (7 * a) @ x == (7 * a) @ p + 1e-15])
    assert_allclose(K.project(p + a), p, atol=1e-14)
