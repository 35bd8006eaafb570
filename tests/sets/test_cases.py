"""Small inputs that other libraries have got wrong."""

import tracemalloc

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import cvx_adagrad as ca

H1, Y1 = np.array([[2, 1, 0], [1, 3, 1], [0, 1, 4]]), [1, 0.5, -0.5]


@pytest.fixture(params=[None, "OSQP", "CLARABEL"])
def solver(request):
    return request.param


def simplex(n=3, solver=None):
    x = cp.Variable(n)
    return ca.ConvexSet(x, [x >= 0, cp.sum(x) == 1], solver)


def check(got, expected, solver=None):
    assert_allclose(got, expected, rtol=0, atol=1e-5 if solver else 1e-12)


def test_a_large_matrix_metric_takes_quadratic_memory():
    n, K = 300, simplex(300)
    tracemalloc.start()
    x = K.project(np.pad([2, 1.5], (0, n - 2)), np.eye(n) + 1 / n)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    check(x, np.pad([0.75, 0.25], (0, n - 2)))
    assert peak < 20 * 8 * n**2


def test_the_metric_may_change_between_calls(solver):
    K = simplex(solver=solver)
    check(K.project(Y1, np.eye(3)), [3 / 4, 1 / 4, 0], solver)
    check(K.project(Y1, H1), [5 / 6, 1 / 6, 0], solver)


def test_a_large_rank_one_metric_counts_as_semidefinite(solver):
    v = np.array([1, 2, 3]) / 7
    check(simplex(solver=solver).project([0, 0, 2], 1e10 * np.outer(v, v)), [0, 0, 1], solver)


def test_an_interior_solve_is_silent(solver, capfd):
    x = cp.Variable(3)
    K = ca.ConvexSet(x, [x >= -1, x <= 1], solver)
    check(K.project([0.1, 0.2, 0.3], H1), [0.1, 0.2, 0.3], solver)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("scale", [1e-10, 1, 1e12])
def test_the_scale_of_the_metric_is_of_no_account(solver, scale):
    check(simplex(solver=solver).project(Y1, scale * H1), [5 / 6, 1 / 6, 0], solver)


@pytest.mark.parametrize("c", [1e-7, 1, 1e7])
@pytest.mark.parametrize("H", [None, [[2, 1], [1, 2]]])
def test_the_scale_of_a_row_is_of_no_account(c, H):
    x = cp.Variable(2)
    check(ca.ConvexSet(x, [c * x[0] + c * x[1] <= c]).project([1, 1], H), [0.5, 0.5])


def test_a_changed_parameter_reaches_the_solver(solver):
    x, a, r = cp.Variable(2), cp.Parameter(2), cp.Parameter()
    K = ca.ConvexSet(x, [a @ x <= r], solver)
    a.value, r.value = np.array([1, 0]), 1
    check(K.project([3, 3]), [1, 3], solver)
    a.value, r.value = np.array([1, 1]), 2
    check(K.project([3, 3]), [1, 1], solver)


@pytest.mark.parametrize(
    ("order", "outside", "expected"), [(1, [1, -1], [0.2, -0.8]), (2, [1.2, 1], [0.6, 0.8])]
)
def test_balls_leave_their_inside_alone(order, outside, expected):
    x = cp.Variable(2)
    K = ca.ConvexSet(x, [cp.norm(x, order) <= 1])
    for inside in ([0.2, -0.3], [0, 0]):
        assert K.project(inside, [1, 4]).tolist() == inside
    check(K.project(outside, [1, 4]), expected)


@pytest.mark.parametrize(
    ("y", "H", "expected"),
    [
        ([0.1, 0.2, -0.6], None, [0.45, 0.55, 0]),
        ([2, 1.5, -1], None, [0.75, 0.25, 0]),
        ([1, 1, -1], [1, 3, 1], [0.25, 0.75, 0]),
    ],
)
def test_simplex_projection_is_not_clip_and_rescale(y, H, expected):
    check(simplex().project(y, H), expected)


@pytest.mark.parametrize("metric", ["diagonal", "full"])
@pytest.mark.parametrize("size", [2, 2e-9])
def test_untouched_coordinates_stay_put(metric, size):
    x = cp.Variable(2)
    opt = ca.AdaGrad(ca.ConvexSet(x, [x >= -1, x <= 1]), 0.25, metric, eps=0, x0=[0, 0.5])
    assert opt.step([0, 0]).tolist() == [0, 0.5]
    check(opt.step([size, 0]), [-0.25, 0.5])


def test_the_root_of_a_singular_matrix():
    g = np.array([1, 2, 2])
    opt = ca.AdaGrad(ca.ConvexSet(cp.Variable(3), []), 0.3, "full", eps=0)
    check(opt.step(g), [-0.1, -0.2, -0.2])
    check(opt.H, np.outer(g, g) / 3)


def test_a_singular_metric_leaves_a_member_alone():
    assert simplex().project([0.2, 0.7, 0.1], [1, 0, 0]).tolist() == [0.2, 0.7, 0.1]


def test_a_tangent_slice_of_a_ball_is_its_point_of_contact():
    x = cp.Variable(2)
    check(ca.ConvexSet(x, [cp.norm(x) <= 1]).project([1, 0.5], [1, 0]), [1, 0])


def test_bad_conditioning_is_not_taken_for_unboundedness():
    x = cp.Variable(2)
    check(ca.ConvexSet(x, [x >= 0]).project([-1, 1e6], [1, 1e-6]), [0, 1e6])


@pytest.mark.parametrize("power", [1.5, 2.5, 3, 4])
def test_ties_at_the_flat_points_of_a_p_norm_ball(power):
    x = cp.Variable(4)
    K = ca.ConvexSet(x, [cp.pnorm(x, power) <= 1])
    check(K.project([2, 2, 0.7, -3], [1, 1, 0, 0]), np.array([1, 1, 0, 0]) / 2 ** (1 / power))


def test_float32_noise_under_eps_zero_is_no_error():
    rng, x = np.random.default_rng(1), cp.Variable(20)
    opt = ca.AdaGrad(ca.ConvexSet(x, [cp.abs(x) <= 1]), 2.0, "full", eps=0)
    for g in (rng.normal(size=(200, 2)) @ rng.normal(size=(2, 20))).astype(np.float32)[:25]:
        assert abs(opt.step(g)).max() <= 1
