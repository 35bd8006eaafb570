"""A set follows a parameter wherever it stands: it equals the set written with its value."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from cvxpy.transforms import indicator
from cvxpy.transforms.partial_optimize import partial_optimize
from numpy.testing import assert_allclose

import cvx_adagrad as ca
from tests.spies import spy_on

x, z, s = cp.Variable(3), cp.Variable(3), cp.Variable(nonneg=True)
Y = np.array([3.0, 2.0, 4.0])
L1 = cp.suppfunc(z, [cp.norm_inf(z) <= 1])


def distance(p):
    problem = cp.Problem(cp.Minimize(cp.norm(x - z)), [z <= p])
    return partial_optimize(problem, opt_vars=[z])


# The constraints for a number p in (0, 1), and whether they compile only once.
PLACES = {
    "argument of suppfunc": (lambda p: [L1(x - p) <= 1], True),
    "suppfunc of parameters alone": (lambda p: [x <= cp.sqrt(L1(p * Y))], False),
    "perspective": (lambda p: [cp.perspective(p * cp.sum_squares(x), s) <= 1, s <= 2], False),
    "power cone": (lambda p: [cp.PowCone3D(*x, p)], False),
    "exponent": (lambda p: [cp.sum(cp.power(x, p)) >= 9], False),
    "threshold": (lambda p: [cp.sum(cp.huber(x, p)) <= 1], True),
    "threshold that is a function": (lambda p: [cp.sum(cp.huber(x, p**2)) <= 1], True),
    "bounds": (lambda p: [x == cp.Variable(3, bounds=[-p, p**2])], True),
    "indicator": (lambda p: [indicator([x <= p]) <= 0], True),
    "partial_optimize": (lambda p: [distance(p) <= 1], True),
    "rounded power": (lambda p: [x <= cp.power(p, np.pi)], True),
    "odd power of a negative": (lambda p: [x <= -cp.power(p - 1, 3)], True),
    "product": (lambda p: [p * p * cp.norm(x) <= 1], True),
    "divisor": (lambda p: [cp.norm(x / p) <= 1], False),
    "quad_over_lin": (lambda p: [cp.quad_over_lin(x, p) <= 1], False),
    "dotsort": (lambda p: [cp.dotsort(x, cp.hstack([p, 1])) <= 1], True),
    "convolve": (lambda p: [cp.norm(cp.convolve(p * Y, x)) <= 1], False),
    "kron": (lambda p: [cp.norm(cp.kron(p * np.eye(2), cp.diag(x)), "fro") <= 1], True),
    "prior": (lambda p: [cp.sum(cp.rel_entr(x, p)) <= 1], True),
    "quantum prior": (
        lambda p: [cp.quantum_rel_entr(cp.diag(x), cp.diag(p * Y)) <= 1],
        False,
    ),
}


@pytest.mark.parametrize("name", PLACES)
def test_places(monkeypatch, name):
    (declare, once), p = PLACES[name], cp.Parameter(nonneg=True, value=0.5)
    expected = {v: ca.ConvexSet(x, declare(v)).project(Y) for v in (0.3, 0.71234)}
    K = ca.ConvexSet(x, declare(p))
    K.project(Y)
    compilations = spy_on(monkeypatch, cp.Problem, "get_problem_data")
    for p.value, point in expected.items():
        assert_allclose(K.project(Y), point, atol=1e-9)
    assert not np.allclose(*expected.values())
    assert bool(compilations) != once
    assert K.parameters == (p,)


def test_the_shift_of_a_support_function():
    u, v, p = cp.Variable(2), cp.Variable(2), cp.Parameter()
    K = ca.ConvexSet(u, [cp.suppfunc(v, [cp.norm1(v) <= 1])(u - p) <= 1])
    for p.value in (0.0, 3.0):
        assert_allclose(K.project([5, 5]), [p.value + 1] * 2)


def test_a_parameter_deep_inside_the_set_of_a_support_function():
    u, p = cp.Variable(3), cp.Parameter(nonneg=True, value=1.0)
    inner = [cp.perspective(p * cp.norm(u), s) <= 1, s == 1]
    K = ca.ConvexSet(x, [cp.suppfunc(u, inner)(x) <= 1])
    for p.value in (1.0, 2.0):
        assert_allclose(K.project([3, 0, 4]), p.value * np.array([0.6, 0, 0.8]), atol=1e-9)


@pytest.mark.parametrize(
    ("attributes", "value"),
    [
        ({"symmetric": True}, np.eye(3) + 0.5),
        ({"PSD": True}, np.eye(3) + 0.5),
        ({"NSD": True}, -np.eye(3) - 0.5),
        ({"nonpos": True}, -np.tri(3)),
        ({"bounds": [0, 9]}, np.tri(3)),
        ({"integer": True}, np.tri(3)),
        ({"diag": True}, np.diag(Y)),
        ({"sparsity": ([1, 0, 2], [0, 1, 1])}, np.array([[0, 1.0, 0], [2, 0, 0], [0, 3, 0]])),
        ({"complex": True}, np.tri(3) + 1j * np.eye(3)),
        ({"imag": True}, 1j * np.tri(3)),
        ({"hermitian": True}, np.eye(3) + 1j * (np.tri(3) - np.tri(3).T)),
    ],
)
@pytest.mark.parametrize("dpp", [True, False])
def test_attributes(attributes, value, dpp):
    P, one = cp.Parameter((3, 3), **attributes), cp.Parameter(value=1.0)
    K = ca.ConvexSet(x, [cp.norm(P @ (x if dpp else x / one)) <= 1])
    for M in (value, 2 * value):
        if "sparsity" in attributes:
            P.value_sparse = sp.coo_array(M)
        else:
            P.value = M
        plain = ca.ConvexSet(x, [cp.norm(np.vstack([M.real, M.imag]) @ x) <= 1])
        assert_allclose(K.project(Y), plain.project(Y), atol=1e-10)


def test_a_callback_parameter():
    radii = [1.0]
    K = ca.ConvexSet(x, [x <= cp.CallbackParam(lambda: radii[-1])])
    assert_allclose(K.project(Y), [1, 1, 1])
    radii.append(2.5)
    assert_allclose(K.project(Y), [2.5, 2, 2.5])


def test_an_exponent_may_not_change_the_curvature():
    p = cp.Parameter(value=2.0)
    K = ca.ConvexSet(x, [cp.power(x, p) <= 4])
    assert_allclose(K.project([-3, 1, 3]), [-2, 1, 2])
    p.value = 0.5
    with pytest.raises(ca.InputError, match="constraint 0 is not convex"):
        K.project(Y)


def test_a_regulariser_follows_a_hidden_parameter():
    p = cp.Parameter(value=0.0)
    opt = ca.AdaGrad(ca.ConvexSet(x), 1.0, eps=1, x0=Y, regularizer=L1(x - p))
    assert_allclose(opt.step(np.zeros(3)), Y - 1)
    p.value = 9.0
    assert_allclose(opt.step(np.zeros(3)), Y)
