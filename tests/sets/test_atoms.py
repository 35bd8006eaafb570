"""Each atom means the same in a set, a regulariser and a loss: what its NumPy formula says.

If g is the gradient of f at p, then p + g projects to p on {f <= f(p)}, and so does its proximal
step.
"""

import importlib
import inspect
import pkgutil
import warnings

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.constraints.exponential import OpRelEntrConeQuad, RelEntrConeQuad
from cvxpy.constraints.power import PowCone3DApprox
from cvxpy.constraints.psd import SvecPSD
from numpy.testing import assert_allclose

import cvx_adagrad as ca
from cvx_adagrad.losses import Expression
from cvx_adagrad.sets._tree import kind, walk
from tests.sets.atom_table import POINT, SOLVED, TABLE, Q, relative_entropy, sym, wrapped

EVERY = TABLE | SOLVED


def gradient(F, p, h=1e-3):
    def slope(e):
        return (
            45 * (F(p + e) - F(p - e))
            - 9 * (F(p + 2 * e) - F(p - 2 * e))
            + F(p + 3 * e)
            - F(p - 3 * e)
        ) / (60 * h)

    return np.reshape([slope(h * e.reshape(p.shape)) for e in np.eye(p.size)], p.shape)


def case(name, X):
    """A convex scalar made of the entry, with its value and its gradient at POINT."""
    ours, theirs = EVERY[name]
    with warnings.catch_warnings(action="ignore"):  # CVXPY's, about its own spelling
        f = ours(X)
        weights = np.random.default_rng(1).uniform(0.5, 1, f.shape) * (1 if f.is_convex() else -1)
        f = cp.sum(cp.multiply(weights, f))

    def F(p):
        return np.sum(weights * theirs(p))

    return f, F(POINT), gradient(F, POINT)


def check(got, expected, tolerance=1e-9):
    assert_allclose(got, expected, rtol=0, atol=tolerance * max(1, np.abs(expected).max()))


def proximal_step(X, regularizer, y):
    return ca.AdaGrad(ca.ConvexSet(X), 1.0, eps=1, x0=y, regularizer=regularizer).step(0 * y)


def observed(f, X, point):
    trace = ca.run(ca.AdaGrad(ca.ConvexSet(X), 1.0, x0=point), Expression(f, rounds=1))
    return trace.total_loss, trace.gradients[0].reshape(point.shape)


@pytest.mark.parametrize("name", EVERY)
def test_in_a_set_that_follows_a_parameter(name):
    X, shift = cp.Variable((3, 3)), cp.Parameter((3, 3))
    f, value, g = case(name, X - shift)
    K = ca.ConvexSet(X, [f <= value])
    for shift.value in (np.zeros((3, 3)), Q / 10):
        check(K.project(POINT + shift.value + g / np.linalg.norm(g)), POINT + shift.value)


@pytest.mark.parametrize("name", EVERY)
def test_under_a_named_solver(name):
    X = cp.Variable((3, 3))
    f, value, g = case(name, X)
    K = ca.ConvexSet(X, [f <= value], "CLARABEL")
    check(K.project(POINT + g / np.linalg.norm(g)), POINT, 1e-5)


@pytest.mark.parametrize("name", EVERY)
def test_in_a_regulariser(name):
    X = cp.Variable((3, 3))
    f, _, g = case(name, X)
    length = 10 * np.linalg.norm(g)  # so that the start is in the domain
    check(proximal_step(X, f / length, POINT + g / length), POINT)


@pytest.mark.parametrize("name", TABLE)
def test_in_a_loss(name):
    X = cp.Variable((3, 3))
    f, value, g = case(name, X)
    loss, slope = observed(f, X, POINT)
    check(loss, value, 1e-12)
    check(slope, g)


@pytest.mark.parametrize("name", [*TABLE, "indicator"])
def test_inside_a_perspective(name):
    X, s = cp.Variable((3, 3)), cp.Variable(nonneg=True)
    f, value, g = case(name, X)
    K = ca.ConvexSet(X, [cp.perspective(f, s) <= 1.5 * value, s == 1.5])
    check(K.project(1.5 * POINT + g / np.linalg.norm(g)), 1.5 * POINT)


@pytest.mark.parametrize("name", EVERY)
def test_inside_a_support_function(name):
    X, Z = cp.Variable((3, 3)), cp.Variable((3, 3))
    f, value, g = case(name, Z)
    g /= np.linalg.norm(g)
    support = cp.suppfunc(Z, [f <= value, cp.abs(Z) <= 4])
    check(proximal_step(X, support(X), POINT + g), g)


# Each constraint on x, with a point of its boundary and the outward normal there.
CONSTRAINTS = {
    "Equality": (lambda x: x[0] == 1, [1, 2, 3], [1, 0, 0]),
    "Zero": (lambda x: cp.Zero(x[0]), [0, 2, 3], [1, 0, 0]),
    "Inequality": (lambda x: x <= 1, [1, 0, 1], [1, 0, 2]),
    "NonNeg": (cp.NonNeg, [1, 0, 1], [0, -1, 0]),
    "NonPos": (cp.NonPos, [-1, 0, -1], [0, 1, 0]),
    "SOC": (lambda x: cp.SOC(x[0], x[1:]), [5, 3, 4], [-5, 3, 4]),
    "PSD": (lambda x: cp.bmat([[x[0], x[1]], [x[1], x[2]]]) >> 0, [1, 1, 1], [-1, 2, -1]),
    "ExpCone": (lambda x: cp.ExpCone(*x), [0, 1, 1], [1, 1, -1]),
    "RelEntrConeQuad": (lambda x: RelEntrConeQuad(*x, 1, 1), [np.e, 1, np.e], [2, -np.e, -1]),
    "PowCone3D": (lambda x: cp.PowCone3D(*x, 0.3), [1, 1, 1], [-0.3, -0.7, 1]),
    "PowCone3DApprox": (
        lambda x: PowCone3DApprox(*x, 0.123456),
        [1, 1, -1],
        [-0.123456, -0.876544, -1],
    ),
    "PowConeND": (
        lambda x: cp.PowConeND(x[:2], x[2], np.array([0.3, 0.7]) * (1 + 5e-7)),
        [9, 9, 9],
        [-0.3, -0.7, 1],
    ),
    "RSOC": (lambda x: cp.RSOC(x[0], x[1], x[2:]), [1, 2, 2], [-2, -1, 2]),
}


@pytest.mark.parametrize("name", CONSTRAINTS)
def test_constraints_and_their_multipliers(name):
    x, (declare, p, normal) = cp.Variable(3), CONSTRAINTS[name]
    with warnings.catch_warnings(action="ignore"):
        constraint = declare(x)
    result = ca.ConvexSet(x, [constraint]).explain(np.add(p, normal))
    check(result.x, p)
    assert result.binding == [True]
    if len(constraint.args) == 3 or name in ("SOC", "PowConeND"):
        check(np.hstack(result.multipliers[0]), np.negative(normal))


def quantum(X):
    return cp.quantum_rel_entr(wrapped(X), wrapped(X.T @ Q))


class Doubled(cp.exp):
    def numeric(self, values):
        return 2 * np.exp(values[0])


class reshape(cp.reshape):
    """A user's atom with the name of a known one."""


REFUSED = {
    "log_normcdf": lambda X: cp.log_normcdf(X) >= -1,
    "loggamma": lambda X: cp.loggamma(X) <= 1,
    "Doubled": lambda X: Doubled(X) <= 1,
    "reshape": lambda X: reshape(X, (9,), "F") <= 1,
    "quantum_rel_entr": lambda X: quantum(X) <= 1,
    "quantum_cond_entr": lambda X: cp.quantum_cond_entr(wrapped(cp.kron(Q, X)), [3, 3]) >= 0,
    "OpRelEntrConeQuad": lambda X: OpRelEntrConeQuad(*[wrapped(X)] * 3, 1, 1),
    "SvecPSD": lambda X: SvecPSD(X[0], 2),
    "FiniteSet": lambda X: cp.FiniteSet(X[0], [0, 1]),
}
# No DCP expression holds these, save as functions of constants.
NOT_CONVEX = """
    And Not Or Prod Xor asinh atan atan2 atanh ceil condition_number cos cumprod dist_ratio
    eye_minus_inv floor gen_lambda_max gmatmul length normcdf one_minus_pos pf_eigenvalue sign sin
    sinh tan tanh
"""
NOT_FOR_USERS = (
    "BinaryOperator LogicExpression _NaryLogicExpression SymbolicQuadForm UnaryOperator Wrap"
)


@pytest.mark.parametrize("name", REFUSED)
def test_refusals_name_the_atom(name):
    X = cp.Variable((3, 3))
    constraint = REFUSED[name](X)
    for hidden in (constraint, cp.transforms.indicator([constraint]) <= 0):
        with pytest.raises(ca.InputError, match=name):
            ca.ConvexSet(X, [hidden])
    if isinstance(constraint, cp.constraints.Inequality):
        with pytest.raises(ca.InputError, match=name):
            proximal_step(X, cp.sum(constraint.expr), POINT)
        if "quantum" not in name:
            with pytest.raises(ca.InputError, match=name):
                Expression(cp.sum(constraint.expr), rounds=1)


def test_the_tables_list_every_class_of_cvxpy():
    classes = set()
    for package in (cp.atoms, cp.constraints, cp.transforms):
        for found in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
            members = inspect.getmembers(importlib.import_module(found.name), inspect.isclass)
            classes |= {member for _, member in members if member.__module__ == found.name}
    names = {
        c.__name__
        for c in classes
        if issubclass(c, cp.Expression | cp.Constraint) and not inspect.isabstract(c)
    }
    X = cp.Variable((3, 3))
    listed = {kind(node) for name in EVERY for node in walk(case(name, X)[0])}
    listed |= {
        "PerspectiveAtom",
        *CONSTRAINTS,
        *REFUSED,
        *NOT_CONVEX.split(),
        *NOT_FOR_USERS.split(),
    }
    assert names - listed == set()


def test_an_atom_that_is_not_convex_may_hold_constants():
    x, p = cp.Variable(2), cp.Parameter(2)
    K = ca.ConvexSet(x, [x <= cp.cumprod(p) + cp.floor(p)])
    for p.value in (np.array([1.5, 2]), np.array([3, -0.5])):
        check(K.project([9, 9]), np.cumprod(p.value) + np.floor(p.value))
    with pytest.raises(ca.InputError, match="cumprod"):
        ca.ConvexSet(x, [cp.cumprod(x) <= 1])


@pytest.mark.parametrize("name", SOLVED)
def test_a_loss_needs_a_formula(name):
    with pytest.raises(ca.InputError, match=f"{name} has no formula"):
        Expression(case(name, cp.Variable((3, 3)))[0], rounds=1)


def test_any_relative_entropy_in_a_loss():
    X = cp.Variable((3, 3))

    def F(p):
        return relative_entropy(sym(p), sym(p @ Q) + 9 * np.eye(3))

    f = cp.quantum_rel_entr(wrapped(X), wrapped(X @ Q + 9 * np.eye(3)))
    loss, slope = observed(f, X, POINT)
    check(loss, F(POINT), 1e-12)
    check(slope, gradient(F, POINT))


def test_relative_entropy_to_a_small_or_singular_matrix():
    z, X = cp.Variable(2), cp.Variable((2, 2), symmetric=True)
    p = ca.ConvexSet(z, [cp.quantum_rel_entr(cp.diag(z), 1e-6 * np.eye(2)) <= 20]).project([5, 5])
    check(p @ np.log(p / 1e-6), 20)
    half = np.full((2, 2), 0.5)  # X must be t times this, with t log t <= e
    check(
        ca.ConvexSet(X, [cp.quantum_rel_entr(X, half) <= np.e]).project(9 * np.eye(2)), np.e * half
    )


def test_a_perspective_of_a_p_norm():
    z, s = cp.Variable(2), cp.Variable(nonneg=True)
    K = ca.ConvexSet(z, [cp.perspective(cp.pnorm(z, 3), s) <= 1, s == 1])
    check(K.project([3, 3]), [2 ** (-1 / 3)] * 2)


def test_a_perspective_of_a_perspective():
    z, s, t = cp.Variable(2), cp.Variable(nonneg=True), cp.Variable(nonneg=True)
    f = cp.perspective(cp.perspective(cp.sum_squares(z), t), s)  # |z|^2 / t, whatever s is
    check(ca.ConvexSet(z, [f <= 1, s == 2, t == 4]).project([3, 4]), [1.2, 1.6])


def test_a_concave_perspective_with_a_free_scale():
    x, z, s = cp.Variable(2), cp.Variable(bounds=[0, 3]), cp.Variable(nonneg=True)
    K = ca.ConvexSet(x, [cp.perspective(cp.sqrt(z), s) >= 0.5, x == cp.hstack([z, s])])
    check(K.project([1 - 0.05, 0.25 - 0.2]), [1, 0.25])  # z s >= 1 / 4, though z / s > 3


@pytest.mark.parametrize("solver", [None, "CLARABEL"])
@pytest.mark.parametrize(("approx", "expected"), [(True, 0), (False, -0.5)])
def test_a_sixth_power_has_the_domain_that_cvxpy_solves_with(solver, approx, expected):
    z = cp.Variable()
    K = ca.ConvexSet(z, [cp.power(z, 6, approx=approx) <= 1], solver)
    check(K.project(-0.5), expected, 1e-5)


def test_curvature_that_cvxpy_misjudges():
    z = cp.Variable()
    for f in (
        -cp.power(z, 1.0001),
        cp.power(cp.abs(z) - 1, 2, approx=False),
        cp.power(cp.abs(z) - 1, 6, approx=False),
        cp.quad_form(z * np.ones(2), -1e-12 * np.eye(2)),
    ):
        with pytest.raises(ca.InputError, match="not convex"):
            ca.ConvexSet(z, [f <= 0.25])
        with pytest.raises(ca.InputError, match="not convex"):
            Expression(f, rounds=1)


def test_complex_constraints_have_complex_multipliers():
    X = cp.Variable((3, 3))
    values, vectors = np.linalg.eigh(sym(Q - POINT) + 1j * (POINT - POINT.T))
    negative = vectors * (-values).clip(0) @ vectors.conj().T
    y = sym(Q - POINT) + POINT - POINT.T
    K = ca.ConvexSet(X, [sym(X) + 1j * (X - X.T) / 2 >> 0])
    assert abs(negative.imag).max() > 0.01
    check(K.explain(y).multipliers[0], negative)
    x = cp.Variable(3)
    z = x[1] + 1j * x[2]
    check(ca.ConvexSet(x, [z == 1 + 2j]).explain([0, 4, 6]).multipliers[0], 3 + 4j)
    head, tail = ca.ConvexSet(x, [cp.SOC(x[0], z)]).explain([0, 6, 8]).multipliers[0]
    check(np.append(head, tail), [5, -3 - 4j])
