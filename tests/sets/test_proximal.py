"""Proximal maps, soft constraints and support points."""

import gc
import pickle
import weakref

import cvxpy as cp
import numpy as np
import pytest

import cvx_adagrad as ca

x = cp.Variable(4, name="x")
y, weights = np.array([2.0, -0.3, 0.9, -1.5]), np.array([1.0, 2, 4, 0.5])
TIGHT = {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_soft_thresholds_follow_the_scale_of_the_metric(scale):
    got = ca.ConvexSet(x).project(y, scale * weights, regularizer=0.7 * scale * cp.norm1(x))
    np.testing.assert_allclose(got, np.sign(y) * (abs(y) - 0.7 / weights).clip(0), atol=1e-12)


@pytest.mark.parametrize("solver", [None, "CLARABEL"])
@pytest.mark.parametrize("r", [cp.norm(x), cp.sum_squares(x - 1) + cp.norm1(x), cp.sum(cp.exp(x))])
def test_a_full_metric_against_cvxpy(r, solver):
    H, limits = 5 * np.diag(weights) + 3, {"sum": cp.sum(x) == 1, "cap": x <= 1}
    result = ca.ConvexSet(x, limits, solver).explain(y, H, regularizer=r)
    cp.Problem(cp.Minimize(cp.quad_form(x - y, H) / 2 + r), [*limits.values()]).solve(
        cp.CLARABEL, **TIGHT
    )
    np.testing.assert_allclose(result.x, x.value, atol=2e-5)
    for name, constraint in limits.items():
        np.testing.assert_allclose(result.multipliers[name], constraint.dual_value, atol=2e-4)


def test_several_complex_variables():
    z, t = cp.Variable(2, complex=True), cp.Variable()
    got = ca.ConvexSet({"z": z, "t": t}, [t <= 1]).project(
        {"z": [3 + 4j, 0.5j], "t": 4}, regularizer=cp.norm1(z)
    )
    np.testing.assert_allclose([*got["z"], got["t"]], [2.4 + 3.2j, 0, 1], atol=1e-9)


def test_an_expression_is_compiled_once_and_not_kept_for_ever(monkeypatch):
    K, weight = ca.ConvexSet(x, [x <= 1]), cp.Parameter(nonneg=True, value=1.0)
    K.project(y, regularizer=(r := weight * cp.norm1(x)))
    with monkeypatch.context() as patch:
        patch.delattr(cp.Problem, "get_problem_data")
        weight.value = 0.5
        np.testing.assert_allclose(K.project(y, regularizer=r), [1, 0, 0.4, -1], atol=1e-12)
    assert pickle.loads(pickle.dumps(K)).project(y).tolist() == y.clip(max=1).tolist()
    alive = weakref.ref(r)
    for k in range(9):
        K.project(y, regularizer=(r := k * cp.norm1(x)))
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("H", [[1, 0, 1, 1], np.zeros(4), np.ones((4, 4)), np.zeros((4, 4))])
def test_a_singular_metric_is_refused(H):
    with pytest.raises(ca.InputError, match="singular"):
        ca.ConvexSet(x, [cp.abs(x) <= 1]).project(y, H, cp.norm1(x))


@pytest.mark.parametrize("solver", [None, "CLARABEL"])
@pytest.mark.parametrize("shape", ["linear", "free", "curved", "ridge"])
def test_a_regulariser_that_falls_for_ever(shape, solver):
    t = cp.Variable()
    r = {"linear": -t, "free": cp.norm1(x) + cp.Variable(), "curved": cp.norm(x) - t}
    K = ca.ConvexSet(x, [x <= t], solver)
    with pytest.raises(ca.UnboundedSetError, match="`regularizer` is unbounded below"):
        K.project(y, regularizer=r.get(shape, cp.sum_squares(x) - t))


def violations():
    M, Y = cp.reshape(x, (2, 2), order="C"), y.reshape(2, 2)
    positive = cp.hstack([x[0], x[2]])
    return [
        (x <= 0.5, 1.9),
        (x >= 0, 1.8),
        (cp.NonNeg(x), 1.8),
        (x == 1, 4.9),
        (cp.Zero(M), 4.7),
        (1j * x[0] == 1.5, 2.5),
        ([x[0] <= 1, {"a": [x[1] >= 0]}], 1.3),
        (cp.norm(x) <= 1, np.linalg.norm(y) - 1),
        (M >> 0, -np.linalg.eigvalsh(Y + Y.T)[0] / 2),
        (1j * (M - M.T) >> 0, 1.2),
        (cp.SOC(x[2], x[:2]), np.linalg.norm(y[:2]) - 0.9),
        (cp.SOC(np.ones(2), M, axis=1), np.linalg.norm(Y, axis=1).sum() - 2),
        (cp.RSOC(x[1], x[0], x[2:]), 3.06 / 4 + 0.3),
        (cp.ExpCone(x[1], x[0], x[2]), -0.3 + 2 * np.log(2 / 0.9)),
        (cp.PowCone3D(x[0], x[2], x[3], 0.3), 1.5 - 2**0.3 * 0.9**0.7),
        (cp.PowConeND(positive, x[3], np.array([0.3, 0.7])), 1.5 - 2**0.3 * 0.9**0.7),
    ]


@pytest.mark.parametrize(("constraint", "violation"), violations())
def test_soft_is_the_price_of_the_violation_and_is_exact(constraint, violation):
    x.value = y
    assert ca.soft(constraint, 3).value == pytest.approx(3 * violation)
    assert ca.soft(constraint, cp.Parameter(nonneg=True, value=2)).value == pytest.approx(
        2 * violation
    )
    if isinstance(constraint, cp.Constraint) and not constraint.args[0].is_complex():
        got = ca.ConvexSet(x).project(y, weights, ca.soft(constraint, 100))
        np.testing.assert_allclose(got, ca.ConvexSet(x, constraint).project(y, weights), atol=1e-8)


@pytest.mark.parametrize(
    ("constraint", "price", "message"),
    [
        (x <= 1, -1, "`price` must be a finite number >= 0"),
        (x <= 1, cp.Parameter(), "nonneg=True"),
        (x <= 1, cp.Variable(nonneg=True), "one number"),
        (x, 1, "must be a CVXPY constraint"),
        ([x <= 1, cp.norm(x) >= 1], 1, r"`constraint\[1\]` is not convex"),
        (cp.FiniteSet(x, [0, 1]), 1, "no soft form"),
        ([], 1, "no constraints"),
    ],
)
def test_soft_refuses(constraint, price, message):
    with pytest.raises(ca.CvxAdaGradError, match=message):
        ca.soft(constraint, price)


def test_a_soft_limit_does_not_stop_a_run():
    cap = cp.Parameter(value=1.0)
    opt = ca.AdaGrad(ca.ConvexSet(x, [cp.sum(x) == 1]), 1, regularizer=ca.soft(x <= cap, 50))
    trace = ca.run(
        opt, ca.losses.Linear([y] * 5), callback=lambda t, _: setattr(cap, "value", 1 - t / 4)
    )
    np.testing.assert_allclose(trace.iterates.max(axis=1)[1:], [1, 0.75, 0.5, 0.25], atol=1e-9)
    assert opt.x.sum() == pytest.approx(1) and opt.x.min() > -1e-9


ROW = np.array([1.0, -2, 0, 3])
SETS = {
    "space": [],
    "box": [x >= -weights, x <= 1],
    "orthant": [x >= 1],
    "simplex": [x >= 0, cp.sum(x) == 1],
    "capped": [x >= 0, x <= 0.4, weights @ x <= 1],
    "slab in a box": [cp.abs(x) <= 1, ROW @ x <= 0.5, ROW @ x >= 0.2],
    "slab": [ROW @ x <= 2, ROW @ x >= 1],
    "half-space": [ROW @ x <= -1],
    "plane": [ROW @ x == 1, x[2] >= 1],
    "plane in an orthant": [ROW @ x == 1, x >= 0],
    "ball": [cp.norm(x - y) <= 2],
    "ellipsoid": [cp.sum_squares(cp.multiply(weights, x - 1)) <= 2],
    "cylinder": [cp.norm(x[:2] - 1) <= 2, x[2] <= 1, cp.abs(x[3]) <= 2],
    "cut ball": [cp.norm(x) <= 2, x >= 0],
    "l1": [cp.norm1(x - y) <= 2],
    "weighted l1": [cp.norm1(cp.multiply(ROW, x)) <= 2, cp.abs(x[2]) <= 1],
    "l1 and box": [cp.norm1(x) <= 2, cp.abs(x) <= 0.7],
    "polytope": [x >= 0, cp.sum(x) <= 2, ROW @ x <= 1],
    "entropy": [cp.sum(cp.entr(x)) >= 1, cp.sum(x) == 1],
    "semidefinite": [cp.bmat([[x[0], x[1]], [x[1], x[2]]]) >> 0, x[0] + x[2] == 1, x[3] == x[1]],
}


@pytest.mark.parametrize("name", SETS)
def test_argmax_against_cvxpy(name):
    K, rng, d = ca.ConvexSet(x, SETS[name]), np.random.default_rng(0), cp.Parameter(4)
    # Solvers are unreliable on unbounded problems, so see whether a wider box gains anything.
    problems = [cp.Problem(cp.Maximize(d @ x), [*SETS[name], cp.abs(x) <= R]) for R in (20, 40)]
    special = [np.zeros(4), np.ones(4), -np.ones(4), ROW, -ROW, weights, *np.eye(4), *-np.eye(4)]
    for d.value in [*special, *rng.normal(size=(6, 4)), *rng.integers(-1, 2, (10, 4))]:
        best, wider = (problem.solve(cp.CLARABEL) for problem in problems)
        if wider > best + 1e-3:
            with pytest.raises(ca.UnboundedSetError):
                K.argmax(d.value)
            continue
        for scale in (1, 2.0**-600, 2.0**600):
            x.value = K.argmax(scale * d.value)
            assert d.value @ x.value == pytest.approx(best, abs=1e-6)
            assert all(np.max(c.violation()) < 1e-9 for c in SETS[name])


def test_argmax_of_structured_points():
    rho, t = cp.Variable((2, 2), hermitian=True), cp.Variable()
    K = ca.ConvexSet({"rho": rho, "t": t}, [rho >> 0, cp.trace(rho) == 1, t <= 2])
    got = K.argmax({"rho": [[0, 1j], [-1j, 0]], "t": 1})
    np.testing.assert_allclose(got["rho"], [[0.5, 0.5j], [-0.5j, 0.5]], atol=1e-9)
    assert got["t"] == pytest.approx(2)
    S = cp.Variable((2, 2), symmetric=True)
    got = ca.ConvexSet(S, [S >= -1, S <= 1]).argmax([[1, 1], [-3, -1]])
    assert got.tolist() == [[1, -1], [-1, -1]]


def test_a_supremum_that_is_only_approached():
    with pytest.raises(ca.UnboundedSetError):
        ca.ConvexSet(x, [cp.inv_pos(x[0]) <= x[1]]).argmax([0, -1, 0, 0])
