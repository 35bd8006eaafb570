"""The verifier passes each method's answer, and rejects it once it has been broken."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import cvx_adagrad as ca
from benchmarks.known_answers import FAMILIES, definite_problem
from cvx_adagrad.metrics import as_metric
from cvx_adagrad.projection import Dispatcher, Geometry
from cvx_adagrad.projection.solver import _solver
from cvx_adagrad.sets._named_solver import NamedSolver

x, wide, X = cp.Variable(5), cp.Variable(3000), cp.Variable((9, 12))
ROWS = sp.random_array((300, 3000), density=0.003, rng=np.random.default_rng(0), format="csr")
SIMPLEX, Y = [x >= 0, cp.sum(x) == 1], np.array([2.0, 1.7, -1, 0.3, 1.4])
WEIGHTS = np.array([1.0, 2, 3, 0.5, 0.7])
FULL = np.diag(WEIGHTS) + 0.3

# By route: the set, y, H and a regulariser.
METHODS = {
    "box": (x, [cp.abs(x) <= 0.5], Y, WEIGHTS),
    "simplex": (x, SIMPLEX, Y, WEIGHTS),
    "box and row": (x, [*SIMPLEX, x <= 0.4], Y, WEIGHTS),
    "l1 ball": (x, [cp.norm1(x) <= 1], Y, WEIGHTS),
    "l1 ball and box": (x, [cp.norm1(x) <= 1, x <= 0.4], Y, WEIGHTS),
    "soft-threshold": (x, [x <= 1], Y, WEIGHTS, 0.3 * cp.norm1(x)),
    "ball": (x, [cp.norm(x) <= 1], Y, WEIGHTS),
    "ball/full": (x, [cp.sum_squares(x) <= 1], Y, FULL),
    "dual newton": (wide, [cp.abs(wide) <= 1, ROWS @ wide <= 0.1], np.linspace(-1, 2, 3000), None),
    "newton": (x, [*SIMPLEX, cp.sum(cp.entr(x)) >= 1.3], Y, WEIGHTS),
    "newton/full": (x, [cp.pnorm(x, 3) <= 1, cp.tv(x) <= 1], Y, FULL),
    "newton/matrix-free": (X, [cp.normNuc(X) <= 3], np.cos(np.arange(108.0) ** 2), None),
    "newton, then ties": (x, [*SIMPLEX, cp.tv(x) <= 1], Y, WEIGHTS * [1, 1, 0, 0, 1]),
}


def nudged(v, position, share=1e-7):
    return v + share * abs(v).max() * np.eye(1, len(v), position)[0]


FLAWS = {
    "x a little larger": lambda a, n: a._replace(u=nudged(a.u, abs(a.u[:n]).argmax())),
    "x a little smaller": lambda a, n: a._replace(u=nudged(a.u, abs(a.u[:n]).argmax(), -1e-7)),
    "x scaled": lambda a, n: a._replace(u=a.u * (1 - 1e-7)),
    "NaN in x": lambda a, n: a._replace(u=nudged(a.u, 0, np.nan)),
    "a multiplier a little larger": lambda a, n: a._replace(z=nudged(a.z, abs(a.z).argmax(), 1e-6)),
    "multipliers of the wrong sign": lambda a, n: a._replace(z=-a.z),
    "no multipliers": lambda a, n: a._replace(z=0 * a.z),
    "NaN in a multiplier": lambda a, n: a._replace(z=nudged(a.z, len(a.z) - 1, np.nan)),
}


def solved(name):
    variable, constraints, y, H, *regularizer = METHODS[name]
    projector = ca.ConvexSet(variable, constraints)._projector(*regularizer)
    projector.project(y, as_metric(H, variable.shape), float(len(regularizer)))
    solution, compiled, _ = projector.last
    return projector._dispatcher, compiled.form, solution


@pytest.mark.parametrize("name", METHODS)
def test_a_broken_answer_is_rejected(name):
    dispatcher, form, (answer, _, objective) = solved(name)
    assert answer.route == name.split("/")[0]
    assert dispatcher.accept(form, objective, answer)
    passed = [
        flaw
        for flaw, spoil in FLAWS.items()
        if dispatcher.accept(form, objective, spoil(answer, form.visible))
    ]
    assert not passed


@pytest.mark.parametrize("name", FAMILIES)
def test_the_projection_of_a_nearby_point_is_rejected(name):
    rng = np.random.default_rng(0)
    case = FAMILIES[name](rng, 1)
    y, H = definite_problem(rng, case, "diagonal", 10)
    geometry, metric = ca.ConvexSet(case.x, case.constraints)._geometry, as_metric(H, case.p.shape)
    dispatcher = geometry.dispatcher()
    right, other = (
        geometry.solve(dispatcher, y.ravel() * scale, metric) for scale in (1, 1 + 1e-7)
    )
    assert dispatcher.accept(geometry.form, right.objective, right.answer)
    assert not dispatcher.accept(geometry.form, right.objective, other.answer)


def test_a_multiplier_on_a_row_with_slack_is_rejected():
    geometry = ca.ConvexSet(x, [x <= 3])._geometry
    dispatcher = geometry.dispatcher()
    answer, _, objective = geometry.solve(dispatcher, Y, as_metric(None, (5,)))
    balanced = answer._replace(u=Y - 1e-6, z=np.full(5, 1e-6))
    assert not dispatcher.accept(geometry.form, objective, balanced)


@pytest.mark.parametrize("name", ["box", "simplex", "l1 ball", "ball", "dual newton"])
def test_the_general_route_takes_over_from_a_broken_method(name, monkeypatch):
    variable, constraints, y, H = METHODS[name]
    K = ca.ConvexSet(variable, constraints)
    right, (method,) = K.project(y, H), K._geometry.methods
    solve = method.solve
    monkeypatch.setattr(method, "solve", lambda *args: FLAWS["x scaled"](solve(*args), 0))
    result = K.explain(y, H)
    assert result.route == "newton"
    assert_allclose(result.x, right, atol=1e-11)


def without_newton(monkeypatch, *more):
    for attempts in ("_FIRST", "_AFRESH", *more):
        monkeypatch.setattr(_solver, attempts, ())


def test_clarabel_takes_over_from_a_newton_that_cannot_start(monkeypatch):
    variable, constraints, y, H = METHODS["newton"]
    right = ca.ConvexSet(variable, constraints).project(y, H)
    without_newton(monkeypatch)
    result = ca.ConvexSet(variable, constraints).explain(y, H)
    assert result.route == "clarabel+newton"
    assert_allclose(result.x, right, atol=1e-11)


@pytest.mark.parametrize("kind", ["diagonal", "full"])
@pytest.mark.parametrize("name", FAMILIES)
def test_the_interior_point_method_alone_finds_constructed_answers(monkeypatch, name, kind):
    rng = np.random.default_rng(0)
    case = FAMILIES[name](rng, 1)
    K = ca.ConvexSet(case.x, case.constraints)
    K._geometry.methods.clear()
    without_newton(monkeypatch, "_FROM_CLARABEL")
    result = K.explain(*definite_problem(rng, case, kind, 100))
    assert result.route == "interior point"
    assert_allclose(result.x, case.p, atol=1e-10)


def test_no_point_is_returned_if_every_answer_is_broken(monkeypatch):
    variable, constraints, y, H = METHODS["newton"]
    K, answers = ca.ConvexSet(variable, constraints), _solver.Solver.answers

    def broken(*arguments):
        return (answer and FLAWS["x scaled"](answer, 0) for answer in answers(*arguments))

    monkeypatch.setattr(_solver.Solver, "answers", broken)
    with pytest.raises(ca.ProjectionError, match=r"Newton, Clarabel.*interior-point.*likely cause"):
        K.project(y, H)


@pytest.mark.parametrize("solver", ["CLARABEL", "SCS"])
@pytest.mark.parametrize("name", ["newton", "newton/matrix-free"])
def test_a_named_solver_is_checked_without_another_solve(name, solver, monkeypatch):
    variable, constraints, y, H = METHODS[name]
    K, solve = ca.ConvexSet(variable, constraints, solver), NamedSolver.solve
    y = y.reshape(variable.shape)
    right = ca.ConvexSet(variable, constraints).project(y, H)
    monkeypatch.delattr(Dispatcher, "by_solver")
    assert_allclose(K.project(y, H), right, atol=1e-5)
    monkeypatch.setattr(NamedSolver, "solve", lambda *a: (0.99 * (found := solve(*a))[0], found[1]))
    with pytest.raises(ca.ProjectionError, match="reported success"):
        K.project(y, H)


def test_explain_reports_the_evidence_of_the_step_without_solving(monkeypatch):
    opt = ca.AdaGrad(ca.ConvexSet(*METHODS["newton"][:2]), 0.5)
    opt.step(Y)
    verdict = opt._projector.last[0].verdict
    monkeypatch.delattr(Geometry, "solve")
    monkeypatch.delattr(Dispatcher, "accept")
    result = opt.explain()
    assert result.residuals == verdict[1:4]
    assert result.binding == [False, True, True]
    assert result.multipliers[2] > 0


def test_verbose_prints_the_iterations_and_the_verdict(capsys):
    variable, constraints, y, H = METHODS["newton"]
    K = ca.ConvexSet(variable, constraints, verbose=True)
    capsys.readouterr()
    K.project(y, H)
    header, *steps, verdict = capsys.readouterr().out.splitlines()
    assert header.split() == ["newton", "residual", "mu", "step", "length"]
    assert [int(line.split()[0]) for line in steps] == list(range(1, len(steps) + 1))
    assert float(steps[-1].split()[1]) < 1e-13 < float(steps[0].split()[1])
    assert verdict.startswith("newton: passed")
