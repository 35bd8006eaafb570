"""The DPP problem under a solver that the user names."""

import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import cvx_adagrad as ca
from benchmarks.known_answers import FAMILIES, definite_problem

x = cp.Variable(3)
SIMPLEX = [x >= 0, cp.sum(x) == 1]
POLYHEDRA = ["box", "simplex", "polytope", "l1_ball", "turnover", "top_k"]


@pytest.mark.parametrize("kind", ["diagonal", "full"])
@pytest.mark.parametrize(
    ("solver", "name"),
    [(solver, name) for solver in ("OSQP", "HIGHS") for name in POLYHEDRA]
    + [("CLARABEL", name) for name in FAMILIES if name != "single_point"]
    + [("SCS", name) for name in ("ball", "entropy", "spectraplex")],
)
def test_meets_constructed_answers(solver, name, kind):
    rng = np.random.default_rng(0)
    case = FAMILIES[name](rng, 1)
    K = ca.ConvexSet(case.x, case.constraints, solver)
    y, H = definite_problem(rng, case, kind, 10)
    for scale in (1, 1e-10):
        result = K.explain(y, scale * H)
        assert_allclose(result.x, case.p, atol=1e-5)
        assert result.route == solver


@pytest.mark.parametrize("metric", ["diagonal", "full"])
@pytest.mark.parametrize("regularizer", [None, 0.3 * cp.norm(x - 0.2)])
def test_a_run_re_solves_one_problem(metric, regularizer):
    K = ca.ConvexSet(x, SIMPLEX, "clarabel")
    named, exact = (
        ca.AdaGrad(S, 0.5, metric, 0.1, None, regularizer) for S in (K, ca.ConvexSet(x, SIMPLEX))
    )
    problem = K.problem(metric)
    for g in np.random.default_rng(0).normal(size=(10, 3)):
        assert_allclose(named.step(g), exact.step(g), atol=1e-5)
    assert K.problem(metric) is problem
    assert problem.is_dpp()
    assert (problem.status is None) == (regularizer is not None)


def test_a_singular_metric_gives_some_minimiser():
    p = ca.ConvexSet(x, SIMPLEX, "OSQP").project([0.2, 3, -1], [1, 0, 0])
    assert_allclose([p[0], p.sum(), min(p.min(), 0)], [0.2, 1, 0], atol=1e-6)


def test_options_reach_the_solver():
    K = ca.ConvexSet(x, SIMPLEX, "OSQP", {"max_iter": 1})
    with pytest.raises(ca.ProjectionError, match="OSQP"):
        K.project([2, 1.5, -1])


def test_a_wrong_point_called_optimal_is_refused():
    K = ca.ConvexSet(x, SIMPLEX, "CLARABEL", dict.fromkeys(["tol_gap_abs", "tol_feas"], 1.0))
    with pytest.raises(ca.ProjectionError, match="reported success"):
        K.project([0.5, 0.4, -1])


@pytest.mark.parametrize(
    ("constraints", "arguments", "cause"),
    [
        ([cp.norm(x) <= 1], ["OSQP"], "OSQP cannot handle this set"),
        (SIMPLEX, ["NO_SUCH"], "`solver` must be one of .*CLARABEL"),
        (SIMPLEX, [None, {"max_iter": 5}], "Pass `solver` too"),
        ([x >= 1, cp.sum(x) <= 1], ["OSQP"], "empty"),
        (SIMPLEX, ["CLARABEL", {"no_such": 5}], "solver_options"),
    ],
)
def test_bad_choices(constraints, arguments, cause):
    with pytest.raises(ca.InputError, match=cause):
        ca.ConvexSet(x, constraints, *arguments).project([1, 2, 3])


@pytest.mark.parametrize("solver", ["CLARABEL", "OSQP"])
def test_large_and_shifted_data(solver):
    y, expected = np.array([0.75, -0.5, 0.125]), np.array([0.8125, 0, 0.1875])
    assert_allclose(ca.ConvexSet(x, SIMPLEX, solver).project(y + 1e3), expected, atol=1e-5)
    large = ca.ConvexSet(x, [x >= 0, cp.sum(x) == 1e5], solver)
    assert_allclose(large.project(1e5 * y) / 1e5, expected, atol=1e-5)


def test_osqp_prints_nothing_and_leaves_the_output_alone(capfd, monkeypatch):
    solve, stdout, seen = cp.Problem.solve, sys.stdout, []
    monkeypatch.setattr(
        cp.Problem, "solve", lambda *a, **k: seen.append(sys.stdout) or solve(*a, **k)
    )
    for constraints in ([], [cp.sum(x) <= 9]):  # nothing is active, so there is nothing to polish
        assert_allclose(ca.ConvexSet(x, constraints, "OSQP").project([1, 2, 3]), [1, 2, 3])
    assert seen == [stdout, stdout]
    assert capfd.readouterr() == ("", "")


def test_only_the_solving_threads_warnings_are_hidden(monkeypatch):
    solve = cp.Problem.solve

    def noisy(*args, **options):
        warnings.warn("ours", stacklevel=1)
        with ThreadPoolExecutor() as pool:
            pool.submit(warnings.warn, "theirs").result()
        return solve(*args, **options)

    monkeypatch.setattr(cp.Problem, "solve", noisy)
    with warnings.catch_warnings(record=True, action="always") as caught:
        before = list(warnings.filters)
        ca.ConvexSet(x, SIMPLEX, "CLARABEL").project([1, 2, 3])
        assert warnings.filters == before
    assert [str(warning.message) for warning in caught] == ["theirs"]
