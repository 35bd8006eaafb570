"""Constraints by name, and the conflicts that make a set empty."""

import copy
import itertools
import pickle

import cvxpy as cp
import numpy as np
import pytest

import cvx_adagrad as ca
from cvx_adagrad.sets._conflicts import minimal_conflict

CLONES = [lambda a: a, copy.copy, copy.deepcopy, lambda a: pickle.loads(pickle.dumps(a))]
x = cp.Variable(3, name="x")


def limits():
    return {"budget": cp.sum(x) == 1, "box": [x >= 0, x <= 0.6], "loose": x[0] <= 9}


def error_of(variable, constraints):
    with pytest.raises(ca.EmptySetError) as caught:
        ca.ConvexSet(variable, constraints)
    return caught.value


@pytest.mark.parametrize("clone", CLONES)
@pytest.mark.parametrize("solver", [None, "CLARABEL"])
def test_results_come_by_name(clone, solver):
    K = clone(ca.ConvexSet(x, limits(), solver))
    result = K.explain([2, 0.5, -1])
    assert result.binding == {"budget": True, "box": True, "loose": False}
    assert result.multipliers["budget"] == pytest.approx(0.1, abs=1e-6)
    np.testing.assert_allclose(result.multipliers["box"], [[0, 0, 1.1], [1.3, 0, 0]], atol=1e-6)
    assert "constraint 'box'[1]" in repr(K)
    trace = clone(ca.run(ca.AdaGrad(K, 1), ca.losses.Linear([[-1, 0, 1]] * 2), explain=True))
    assert {k: v.tolist() for k, v in trace.binding.items()}["loose"] == [False, False]
    for named in (
        trace.multipliers,
        trace.hindsight().multipliers,
        trace.learner.explain().binding,
    ):
        assert list(named) == list(limits())


def test_the_constraints_are_a_tuple_that_takes_names():
    K = ca.ConvexSet(x, declared := limits())
    assert K.constraints["budget"] is declared["budget"] is next(iter(K.constraints))
    assert len(K.constraints) == 4 and list(dict(K.constraints)) == list(declared)
    assert list(ca.ConvexSet(K.variable, K.constraints).explain([0, 0, 0]).binding) == [*declared]
    assert "box" in K.constraints and dict(K.constraints.items()) == declared
    with pytest.raises(KeyError, match="budget"):
        K.constraints["risk"]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (cp.norm(x) >= 1, "constraint 'odd' is not convex"),
        ([x >= 0, cp.FiniteSet(x, [0, 1])], r"constraint 'odd'\[1\] is a FiniteSet"),
        (x <= np.array([1, np.nan, 1]), "NaN in constraint 'odd'"),
        (x <= cp.Variable(integer=True), "in constraint 'odd' is integer"),
        (x, "Item 'odd' of `constraints`"),
        (False, "constraint 'odd' is False"),
    ],
)
def test_errors_use_the_names(bad, message):
    with pytest.raises(ca.CvxAdaGradError, match=message):
        ca.ConvexSet(x, {"fine": x <= 5, "odd": bad})


def test_the_checker_takes_a_named_set():
    K = ca.ConvexSet(x, {"box": [x >= 0, x <= 1]})
    ca.assert_projection(lambda y: y.clip(0, 1), K)


def test_a_bad_start_is_told_by_name():
    with pytest.raises(ca.InputError, match="see constraint 'budget'"):
        ca.AdaGrad(ca.ConvexSet(x, limits()), 1, x0=[0.5, 0.5, 0.5])


def conflicts():
    t, M, z = cp.Variable(), cp.Variable((13, 13)), cp.Variable(2, complex=True)
    rho, plus = cp.Variable((2, 2), hermitian=True), cp.Variable(3, nonneg=True)
    shared, ball = cp.log(x[0]), cp.norm(x) <= 1
    cones = [cp.ExpCone(*x), cp.PowCone3D(x[1], x[2], x[0] * 0, 0.3), x[0] >= 1, x[1] == 1]
    state = [rho >> 0, cp.real(rho[0, 0]) <= 3, cp.trace(rho) == 1]
    return {
        "rows": (x, [x >= 0, x[0] <= 7, cp.sum(x) == 1, x <= 0.3], [2, 3]),
        "curved": (x, [x >= -5, ball, x[1] == 0, x[0] >= 2], [1, 3]),
        "alone": (x, [x >= 0, cp.sum_squares(x) <= -1], [1]),
        "domain": (x, [cp.sqrt(x[1]) >= -1, cp.log(x[0]) >= -9, x[0] <= -1], [1, 2]),
        "bare domain": (x, [x[1] ** 6 <= 9, x[0] <= 1, x[1] <= -1], [0, 2]),
        "shared atom": (x, [shared >= -9, shared >= 1, x[1] >= 0, x[0] <= 2], [1, 3]),
        "auxiliary": (x, [x <= t, ball, t <= -0.1, x[2] >= 0], [0, 2, 3]),
        "attribute": (plus, [plus <= 4, cp.sum(plus) == -1], [1]),
        "infinite": (x, [x <= np.inf, x >= np.inf, ball], [1]),
        "constant": (x, [ball, cp.Constant(1) <= 0], [1]),
        "false": (x, [ball, False], [1]),
        "cones": (x, [*cones, x[2] <= 2], [0, 2, 4]),
        "matrix norm": (M, [cp.norm(M[0]) <= 9, cp.sigma_max(M) <= 1, M[1, 2] == 2], [1, 2]),
        "several": ([x, t], {"a": ball, "b": [t >= 2, x[0] >= t], "c": t <= 5}, ["a", "b"]),
        "complex": (z, [cp.abs(z) <= 1, cp.real(z[0]) >= 0, z[1] == 2j], [0, 2]),
        "hermitian": (rho, [*state, rho[0, 1] == 1j], [0, 2, 3]),
    }  # fmt: skip


@pytest.mark.parametrize("name", conflicts())
def test_the_conflict_is_the_only_minimal_one(name):
    variable, constraints, expected = conflicts()[name]
    error = error_of(variable, constraints)
    assert (error.conflict, error.minimal) == (expected, True)
    assert all(f"constraint {key!r}" in str(error) for key in expected)


@pytest.mark.parametrize("seed", range(8))
def test_random_conflicts_against_cvxpy(seed):
    rng = np.random.default_rng(seed)
    constraints = [rng.normal(size=3) @ x <= rng.normal() - 0.3 for _ in range(14)]
    constraints += [cp.norm(x - rng.normal(size=3), p) <= 2 for p in (1, 2, 3)]
    found = [constraints[k] for k in error_of(x, constraints).conflict]

    def status(some):
        problem = cp.Problem(cp.Minimize(0), list(some))
        problem.solve(cp.CLARABEL)
        return problem.status

    assert status(found) == cp.INFEASIBLE
    assert set(map(status, itertools.combinations(found, len(found) - 1))) == {cp.OPTIMAL}


def test_many_constraints_are_compiled_twice_in_all(monkeypatch):
    calls, original = [], cp.Problem.get_problem_data
    monkeypatch.setattr(
        cp.Problem, "get_problem_data", lambda *a, **k: calls.append(1) or original(*a, **k)
    )
    v = cp.Variable(200)
    constraints = [v[k] <= v[k + 1] for k in range(199)] + [v[120] <= v[100] - 1]
    assert error_of(v, constraints).conflict == [*range(100, 120), 199]
    assert len(calls) == 2


def test_the_filter_is_frugal_and_claims_only_what_it_was_shown():
    asked = []
    found = minimal_conflict([*range(4096)], lambda s: asked.append(1) or {7, 3000} <= set(s))
    assert found == ([7, 3000], True) and len(asked) < 70

    def unsure(some):
        return {1, 2, 5} <= set(some) or (None if {1, 2} <= set(some) else False)

    assert minimal_conflict([*range(8)], unsure) == ([1, 2, 5], False)


CALLS = {
    "project": lambda K, opt: K.project([0, 0, 0]),
    "explain": lambda K, opt: K.explain([0, 0, 0]),
    "proximal": lambda K, opt: K.project([0, 0, 0], regularizer=cp.norm1(x)),
    "contains": lambda K, opt: K.contains([0, 0, 0]),
    "support": lambda K, opt: K.support([0, 0, 0]),
    "argmax": lambda K, opt: K.argmax([1, 0, 0]),
    "box": lambda K, opt: K.bounding_box(),
    "bounded": lambda K, opt: K.is_bounded(),
    "learner": lambda K, opt: ca.AdaGrad(K),
    "step": lambda K, opt: opt.step([1, 0, 0]),
    "run": lambda K, opt: ca.run(opt, ca.losses.Linear([[1, 0, 0]])),
}


@pytest.mark.parametrize("solver", [None, "CLARABEL"])
@pytest.mark.parametrize("call", CALLS)
def test_a_set_that_becomes_empty(call, solver):
    cap = cp.Parameter(name="cap", value=1.0)
    K = ca.ConvexSet(x, {"sign": x >= 0, "budget": cp.sum(x) == 1, "cap": x <= cap}, solver)
    opt, cap.value = ca.AdaGrad(K, 1), 0.25
    with pytest.raises(ca.EmptySetError) as caught:
        CALLS[call](K, opt)
    cap.value = 1.0
    for error in (clone(caught.value) for clone in CLONES):
        assert error.conflict == ["budget", "cap"] and error.minimal and error.miss > 1e-3
        assert str(error).count("cap = 0.25") == 1 and "sign" not in str(error)


def test_the_rounding_hint_stays():
    error = error_of(x, {"total": cp.sum(x) == 1, "caps": x <= 0.3333333})
    assert error.conflict == ["total", "caps"] and error.miss < 1e-6 and "float32" in str(error)


def test_what_is_given_is_told():
    K = ca.ConvexSet(x, {"low": x[0] <= -1, "other": x[1] <= 1})
    with pytest.raises(ca.EmptySetError, match="domain of `regularizer`") as caught:
        K.project([0, 0, 0], regularizer=-cp.log(x[0]))
    assert caught.value.conflict == ["low"]
    low = cp.Parameter(name="low", value=2.0)
    v = cp.Variable(name="v", bounds=[low, 1])
    with pytest.raises(ca.EmptySetError, match=r"(?s)v is declared with bounds.*low = 2") as caught:
        ca.ConvexSet(v, [v <= 5]).project(0)
    assert caught.value.conflict == []


def test_broadcast_numbers_are_shown_as_they_were_written():
    X = cp.Variable((2, 2), symmetric=True, name="X")
    shown = repr(ca.ConvexSet(X, [X >> 0, 2 * X <= 1]))
    assert "X >> 0" in shown and "2.0 * X <= 1.0" in shown
