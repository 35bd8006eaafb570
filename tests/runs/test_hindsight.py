"""The best point in hindsight in any units, under loose limits, and where there is none."""

import math

import cvxpy as cp
import mpmath as mp
import numpy as np
import pytest
import scipy.sparse as sp

import cvx_adagrad as ca
from cvx_adagrad.losses import Expression, Function, Hinge, Linear, Logistic, LogWealth, Squared
from tests.spies import spy_on

KINDS = ["linear", "squared", "logistic", "hinge", "wealth", "function", "smooth", "kinked"]
FIXED_LINKS = ["logistic", "hinge", "wealth"]  # without a scale or a target of their own
SETS = {
    "space": lambda u, rows: [],
    "box": lambda u, rows: [u >= -0.2, u <= 0.6],
    "ball": lambda u, rows: [cp.norm(u - 0.3) <= 0.6],
    "polytope": lambda u, rows: [u >= 0, cp.sum(u) == 1, rows @ u <= rows.mean(1) + 0.1],
}
PENALTIES = {"none": None, "l1": cp.norm1, "ridge": cp.sum_squares}
TWISTS = ["units", "loose", "far", "collinear", "scaled"]
TIGHT = {"tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10, "tol_feas": 1e-10}


def summed(kind, z, b):
    return {
        "linear": lambda: cp.sum(z),
        "squared": lambda: cp.sum_squares(z - b) / 2,
        "logistic": lambda: cp.sum(cp.logistic(-cp.multiply(np.sign(b), z))),
        "hinge": lambda: cp.sum(cp.pos(1 - cp.multiply(np.sign(b), z))),
        "wealth": lambda: -cp.sum(cp.log(z)),
        "function": lambda: cp.sum(cp.logistic(z - b) + cp.logistic(b - z)),
        "smooth": lambda: cp.sum_squares(z - b),
        "kinked": lambda: cp.norm1(z - b),
    }[kind]()


def stream(kind, x, A, b, scale):
    def log_cosh(t, point):
        z = A[t] @ point - b[t]
        return scale * (np.logaddexp(0, z) + np.logaddexp(0, -z)), scale * np.tanh(z / 2) * A[t]

    a, target = cp.Parameter(x.size), cp.Parameter()
    return {
        "linear": lambda: Linear(scale * A),
        "squared": lambda: Squared(math.sqrt(scale) * A, math.sqrt(scale) * b),
        "logistic": lambda: Logistic(A, b > 0),
        "hinge": lambda: Hinge(A, b > 0),
        "wealth": lambda: LogWealth(A) if (A >= 0).all() else Expression(-cp.log(a @ x), {a: A}),
        "function": lambda: Function(log_cosh, len(b)),
        "smooth": lambda: Expression(scale * cp.square(a @ x - target), {a: A, target: b}),
        "kinked": lambda: Expression(scale * cp.abs(a @ x - target), {a: A, target: b}),
    }[kind]()


def disguised(kind, shape, penalty, twists, seed):
    """A run on a tame problem in u, stated in other coordinates; its least total; and its scale.

    The least total is CVXPY's for the tame problem, and -inf if it has none.
    """
    rng = np.random.default_rng(seed)
    size, rounds, r = int(rng.integers(2, 6)), 24, PENALTIES[penalty]
    A, b = rng.standard_normal((rounds, size)), rng.standard_normal(rounds)
    A = np.exp(A / 3) if kind == "wealth" else A
    rows, mixing = rng.standard_normal((2, size)), np.eye(size)
    if "collinear" in twists:
        mixing[:2, 0] = 10 ** rng.uniform(-7, -3), 1
        if shape != "space" or r:
            A, mixing = A @ mixing, np.eye(size)
    u = cp.Variable(size)
    objective = summed(kind, A @ u, b) + (0.05 * rounds * r(u) if r else 0)
    least = cp.Problem(cp.Minimize(objective), SETS[shape](u, rows)).solve(cp.CLARABEL, **TIGHT)
    if (kind, shape, r) == ("wealth", "space", None):  # it grows too slowly for a solver to see
        least = -math.inf

    scalable = "scaled" in twists and kind not in FIXED_LINKS
    scale = 10 ** rng.uniform(-30, 30) if scalable else 1.0
    units = 10 ** rng.uniform(-6, 6, size) if "units" in twists else np.ones(size)
    shift = np.round(1e6 * rng.uniform(0.5, 1, size)) * ("far" in twists)
    intercept = "far" in twists and kind in FIXED_LINKS
    x = cp.Variable(size + intercept)
    u = x[:size] / units - shift
    A, x0 = A @ mixing, (1 / size + shift) * units
    constraints, features = SETS[shape](u, rows), A / units
    if intercept:  # held at 1, it takes the shift out of the scores
        features, x0 = np.column_stack([features, -A @ shift]), np.append(x0, 1)
        constraints.append(x[size] == 1)
    elif kind == "linear":
        least += (A @ shift).sum()
    else:
        b = b + A @ shift
    if "loose" in twists and least > -math.inf:
        limit = min(10 ** rng.uniform(9, 20) * max(abs(x0).max(), 1), 1e20)
        constraints += [x <= limit, x >= -limit]
    K = ca.ConvexSet(x, constraints)
    regularizer = 0.05 * scale * r(u) if r else None
    opt = ca.AdaGrad(K, 0.01 * units.min(), x0=x0, regularizer=regularizer)
    return ca.run(opt, stream(kind, x, features, b, scale), progress=False), scale * least, scale


def hindsight(K, losses, eta=1.0, **options):
    return ca.run(ca.AdaGrad(K, eta, **options), losses, progress=False).hindsight()


def boxed(size, limit):
    x = cp.Variable(size)
    return ca.ConvexSet(x, [x <= limit, x >= -limit])


def least_squares(A, b):
    with mp.workdps(100):
        A, b = mp.matrix(A.tolist()), mp.matrix(list(b))
        x = mp.lu_solve(A.T * A, A.T * b)
        return np.array([float(entry) for entry in x]), float(mp.norm(A * x - b) ** 2 / 2)


@pytest.mark.parametrize("limit", [np.inf, 1e9, 1e20])
def test_a_cubic_in_raw_powers(limit):
    A, b = np.vander([100.0, 200, 300, 400, 500], 4), [2060, 2096, 2267, 2574, 3017]
    best, (x, least) = hindsight(boxed(4, limit), Squared(A, b)), least_squares(A, b)
    assert least == pytest.approx(1 / 140)
    assert abs(best.loss - least) <= best.gap <= 1e-8 * least
    np.testing.assert_allclose(best.x, x, rtol=1e-8)


@pytest.mark.parametrize(
    ("limit", "eta"),
    [(np.inf, 1), (1e9, 1), (1e9, "worst-case"), (1e20, "worst-case"), (1e20, "auto")],
)
@pytest.mark.parametrize("degree", [1, 4, 10])
def test_ill_conditioned_least_squares(degree, limit, eta):
    t = np.linspace(0, 30, 40)
    A, b = np.vander(t, degree + 1), np.sin(t / 5) + np.cos(7 * t) / 10
    best, (x, least) = hindsight(boxed(degree + 1, limit), Squared(A, b), eta), least_squares(A, b)
    assert abs(best.loss - least) <= best.gap <= 1e-8 * least
    np.testing.assert_allclose(best.x, x, rtol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_ill_conditioned_least_squares_against_a_bound(seed):
    """A bound that cuts off the free minimiser binds, and leaves least squares in the rest."""
    rng, x = np.random.default_rng(seed), cp.Variable(4)
    A, b = np.vander(rng.integers(100, 140, 12).astype(float), 4), rng.integers(-99, 99, 12) / 8
    bound = float(np.ceil(least_squares(A, b)[0][seed] + 1))
    K = ca.ConvexSet(x, [x[seed] >= bound, x <= 1e20, x >= -1e20])
    best = hindsight(K, Squared(A, b))
    rest, least = least_squares(np.delete(A, seed, 1), b - bound * A[:, seed])
    assert abs(best.loss - least) <= best.gap <= 1e-7 * least
    np.testing.assert_allclose(best.x, np.insert(rest, seed, bound), rtol=1e-6)


@pytest.mark.parametrize("limit", [np.inf, 1e20])
@pytest.mark.parametrize("noise", [0, 1])
def test_repeated_and_unused_features(noise, limit):
    rng = np.random.default_rng(0)
    A = rng.standard_normal((20, 3)) * [1e-6, 1, 1e6]
    b = A @ [1e6, 1, 1e-6] + noise * rng.standard_normal(20)
    best = hindsight(boxed(5, limit), Squared(np.column_stack([A, 3 * A[:, 1], 0 * b]), b))
    assert abs(best.loss - least_squares(A, b)[1]) <= best.gap + 1e-28 <= 1e-9


@pytest.mark.parametrize("limit", [np.inf, 1e20])
def test_many_variables_in_mixed_units(limit):
    """With one feature a round, each coordinate's best value is the mean of its targets."""
    rng, size = np.random.default_rng(0), 700
    at, b = np.tile(np.arange(size), 2), rng.standard_normal(2 * size)
    units = 10 ** rng.uniform(-6, 6, size)
    A = sp.csr_array((1 / units[at], (np.arange(len(at)), at)))
    best = hindsight(boxed(size, limit), Squared(A, b))
    np.testing.assert_allclose(best.x / units, b.reshape(2, size).mean(0), atol=1e-8)


@pytest.mark.parametrize("cost", [1e6, 1e9, 1e12])
def test_forbidden_assignments_do_not_set_the_tolerance(cost):
    X, C = cp.Variable((3, 3)), [[1, 9, cost], [9, 1, cost], [cost, cost, 1]]
    best = hindsight(ca.ConvexSet(X, [X >= 0, X.sum(0) == 1, X.sum(1) == 1]), Linear([C]))
    assert abs(best.loss - 3) <= best.gap <= 1e-8
    np.testing.assert_allclose(best.x, np.eye(3), atol=1e-9)


def test_a_least_total_of_zero():
    x, A = cp.Variable(2), np.array([[1, 2], [2, 1], [3, 3]])
    wedge = ca.ConvexSet(x, [x[0] <= 2 * x[1], x[1] <= 2 * x[0], cp.sum(x) <= 3])
    for K, losses in [
        (wedge, Linear(A)),
        (boxed(2, np.inf), Hinge(A, [1, 1, 1])),
        (boxed(2, 1e9), Logistic(A, [1, 1, 1])),
        (boxed(2, np.inf), Expression(cp.sum_squares(x - 0.3), rounds=3)),
        (boxed(2, 1e20), Expression(cp.norm(x - 0.3), rounds=3)),
        (boxed(2, np.inf), Function(lambda p: (np.sum((p - 0.3) ** 2), 2 * (p - 0.3)), 3)),
    ]:
        best = hindsight(K, losses, x0=[1, 1])
        assert abs(best.loss) <= 1e-12
        assert best.gap <= 1e-12


def test_no_best_point_is_claimed_only_along_a_ray():
    x = cp.Variable(2)
    K, nearly_separable = ca.ConvexSet(x), Logistic([[1, 0], [1, 0], [1, 0], [1, 1]], [1, 0, 1, 1])
    with pytest.raises(ca.UnboundedSetError, match="separable"):
        hindsight(K, nearly_separable)
    with pytest.raises(ca.UnboundedSetError, match="ray"):
        hindsight(K, Linear([[1, 2]]), regularizer=cp.norm1(x))
    with pytest.raises(ca.UnboundedSetError, match="ray"):
        hindsight(K, Expression(cp.abs(x[0]) + x[1], rounds=2))
    kinked = Function(
        lambda p: (abs(p - 0.3).sum() + p[0] / 2, np.where(p < 0.3, [-0.5, -1], [1.5, 1])), 3
    )
    with pytest.raises(ca.ProjectionError, match=r"nor show that there is none.*kinks"):
        hindsight(K, kinked)
    # Outside the set, the data would be separable.
    best = hindsight(ca.ConvexSet(x, [x[1] <= 0]), nearly_separable)
    np.testing.assert_allclose(best.x, [math.log(3), 0], atol=1e-8)


@pytest.mark.parametrize("twist", TWISTS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_tame_problem_in_disguise(kind, twist):
    seed = KINDS.index(kind) * len(TWISTS) + TWISTS.index(twist)
    shape, penalty = list(SETS)[seed % 4], list(PENALTIES)[seed % 3]
    trace, least, scale = disguised(kind, shape, penalty, [twist], seed)
    if least == -math.inf:
        with pytest.raises(ca.UnboundedSetError):
            trace.hindsight()
        return
    best, doubt = trace.hindsight(), 1e-7 * scale  # that of the reference
    assert abs(best.loss - least) <= best.gap + doubt
    assert best.gap <= 1e-8 * abs(least) + (1e-6 if twist in ("far", "collinear") else 1e-9) * scale


def test_a_large_softmax_with_a_free_intercept_is_certified(monkeypatch):
    rng = np.random.default_rng(0)
    A = np.c_[rng.normal(size=(200, 12)) * 10 ** rng.uniform(-2, 0, 12), np.ones(200)]
    stream, V = ca.losses.Softmax(A, rng.integers(3, size=200)), cp.Variable((13, 3))
    K = ca.ConvexSet(V, [cp.normNuc(V[:-1]) <= 0.5])
    problem = cp.Problem(cp.Minimize(stream.expression(V)), list(K.constraints))
    monkeypatch.setattr("cvx_adagrad.runs._hindsight.DENSE_SIZE", 10)
    checks = spy_on(monkeypatch, ca.runs._hindsight, "curvature_at")
    best = ca.run(ca.AdaGrad(K), stream).hindsight()
    assert checks and best.loss == pytest.approx(problem.solve(cp.CLARABEL), rel=1e-7)


def test_auxiliary_variables_far_larger_than_x_need_no_interior_point_method(monkeypatch):
    A, x, a = np.random.default_rng(0).normal(size=(500, 20)), cp.Variable(20), cp.Parameter(20)
    stream = ca.losses.Expression(cp.dotsort(x - a, [2, 1]), {a: A})
    calls = spy_on(monkeypatch, ca.projection.solver._workspace.Workspace, "follow_path")
    best = ca.run(ca.AdaGrad(ca.ConvexSet(x, [x >= 0.01, x <= 1]), 0.1), stream).hindsight()
    assert abs(best.x - 0.01).max() < 1e-12 and not calls  # the loss rises with every entry
