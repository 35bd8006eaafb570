"""The general solver's linear algebra, its reuse of a pattern, and its compiled code."""

import os
import signal
import subprocess
import sys
import threading

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import cvx_adagrad as ca
from benchmarks.known_answers import orthogonal
from cvx_adagrad.metrics._rank_one import append_row
from cvx_adagrad.projection import Dispatcher
from cvx_adagrad.projection.solver import _workspace
from tests.spies import spy_on


def krylov_steps(K):
    solvers = K._idle[0]._dispatcher._solvers.values()
    return sum(krylov.steps for solver in solvers for krylov in solver.work._state.krylov)


def metric_and_move(rng, normal, full):
    if not full:
        weights = 10 ** rng.uniform(-2, 0, normal.shape)
        return weights, normal / weights
    U, spectrum = orthogonal(rng, normal.size), 10 ** rng.uniform(-2, 0, normal.size)
    return (U * spectrum) @ U.T, (U @ (normal.ravel() @ U / spectrum)).reshape(normal.shape)


@pytest.mark.parametrize(("side", "full"), [(12, True), (12, False), (90, False)])
def test_large_correlation_matrices(side, full):
    rng, X = np.random.default_rng(side), cp.Variable((side, side), symmetric=True)
    V = rng.normal(size=(side, side // 3))
    V /= np.linalg.norm(V, axis=1, keepdims=True)
    normal = V @ np.linalg.pinv(V) - np.eye(side) + np.diag(rng.normal(size=side))
    K, (H, move) = ca.ConvexSet(X, [X >> 0, cp.diag(X) == 1]), metric_and_move(rng, normal, full)
    assert_allclose(K.project(V @ V.T + move / 30, H), V @ V.T, atol=1e-10)
    assert krylov_steps(K) > 0


@pytest.mark.parametrize("nuclear", [True, False])
@pytest.mark.parametrize(("shape", "full"), [((5, 8), True), ((64, 10), False), ((50, 70), False)])
def test_large_matrix_norm_balls(shape, full, nuclear):
    rng, X, k = np.random.default_rng(0), cp.Variable(shape), min(shape)
    U, V = (orthogonal(rng, side)[:, :k] for side in shape)
    sparse, clipped = rng.uniform(0.2, 1, (2, k))
    sparse[k // 2 :], clipped[: k // 2] = 0, 1
    p, normal = ((U * values) @ V.T for values in (sparse, clipped)[:: 1 if nuclear else -1])
    K = ca.ConvexSet(X, [cp.normNuc(X) <= sparse.sum() if nuclear else cp.sigma_max(X) <= 1])
    H, move = metric_and_move(rng, normal, full)
    result = K.explain(p + move / 30, H)
    assert_allclose(result.x, p, atol=1e-10)
    assert result.multipliers[0] == pytest.approx((1 if nuclear else sparse.sum()) / 30)
    assert krylov_steps(K) > 0
    assert K.support(normal) == pytest.approx((normal * p).sum(), abs=1e-9)


def test_matrix_norms_beside_other_cones_and_as_a_regulariser():
    rng, X = np.random.default_rng(1), cp.Variable((7, 9))
    Y, limits = (
        rng.normal(size=X.shape),
        [cp.norm(X[0]) <= 99, cp.sigma_max(X) <= 2, cp.norm(X[:, 1]) <= 99],
    )
    U, values, V = np.linalg.svd(Y, full_matrices=False)
    opt = ca.AdaGrad(ca.ConvexSet(X, limits), 1e9, eps=1e9, regularizer=1.5 * cp.normNuc(X))
    assert_allclose(opt.step(-Y), (U * (values - 1.5).clip(0, 2)) @ V, atol=1e-10)


def test_ties_on_a_large_nuclear_ball():
    X, Y, weights = cp.Variable((6, 7)), np.zeros((6, 7)), np.ones((6, 7))
    Y[0, 0], Y[1, 1], Y[2, 2], weights[1:] = 0.5, 3, 2.75, 0
    assert_allclose(
        ca.ConvexSet(X, [cp.normNuc(X) <= 1]).project(Y, weights).diagonal()[:3],
        [0.5, 0.375, 0.125],
        atol=1e-9,
    )


@pytest.mark.parametrize("metric", ["diagonal", "full"])
def test_changing_parameters_keep_the_analysis(monkeypatch, metric):
    rng, x = np.random.default_rng(0), cp.Variable(6)
    held, L, risk = cp.Parameter(6, value=np.full(6, 1 / 6)), cp.Parameter((3, 6)), cp.Parameter()

    def limits(held, L, risk):
        return [x >= 0, cp.sum(x) == 1, cp.norm1(x - held) <= 0.3, cp.sum_squares(L @ x) <= risk]

    L.value, risk.value = np.eye(3, 6), 1
    opt, runs = ca.AdaGrad(ca.ConvexSet(x, limits(held, L, risk)), 0.3, metric, 0.1), []
    opt.step(np.ones(6))
    analyses = spy_on(monkeypatch, _workspace, "analyse")
    for g in rng.normal(size=(10, 6)):
        held.value, L.value = opt.x, rng.normal(size=(3, 6)) * (rng.random((3, 6)) < 0.7)
        risk.value = np.square(L.value @ opt.x).sum() + 0.01
        after, H = opt.step(g), opt.H
        y = held.value - 0.3 * (g / H if H.ndim == 1 else np.linalg.solve(H, g))
        runs.append((limits(held.value, L.value, risk.value), y, H, after))
    assert not analyses
    for constraints, y, H, after in runs:
        assert_allclose(after, ca.ConvexSet(x, constraints).project(y, H), atol=1e-11)


def test_the_bounding_box_of_transport_plans_takes_few_solves(monkeypatch):
    X, (supply, demand) = (
        cp.Variable((12, 12)),
        np.random.default_rng(0).dirichlet(np.full(12, 5), 2),
    )
    K = ca.ConvexSet(X, [X >= 0, cp.sum(X, axis=1) == supply, cp.sum(X, axis=0) == demand])
    solves = spy_on(monkeypatch, Dispatcher, "by_solver")
    assert_allclose(
        K.bounding_box(), [np.zeros(X.shape), np.minimum.outer(supply, demand)], atol=1e-12
    )
    assert len(solves) < X.size / 2


def test_the_bounding_box_solves_independent_parts_together(monkeypatch):
    X, L = cp.Variable((10, 3)), np.random.default_rng(0).normal(size=(3, 3))
    K = ca.ConvexSet(X, [cp.norm(X @ L, axis=1) <= np.arange(1, 11)])
    solves, half = (
        spy_on(monkeypatch, Dispatcher, "by_solver"),
        np.linalg.norm(np.linalg.inv(L), axis=0),
    )
    assert_allclose(K.bounding_box()[1], np.outer(np.arange(1, 11), half), rtol=1e-10)
    assert len(solves) < 12


def test_a_long_solve_can_be_interrupted(monkeypatch, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    rng, X = np.random.default_rng(0), cp.Variable((100, 100))
    opt, g = ca.AdaGrad(ca.ConvexSet(X, [cp.normNuc(X) <= 1]), 1.0), rng.normal(size=X.shape)
    iterate, calls = _workspace.iterate, []

    def interrupted(*args):
        calls.append(threading.Thread(target=os.kill, args=(os.getpid(), signal.SIGINT)))
        calls[-1].start()
        iterate(*args)
        calls[-1].join()

    with monkeypatch.context() as patch:
        patch.setattr(_workspace, "iterate", interrupted)
        with pytest.raises(KeyboardInterrupt):
            opt.step(g)
    (solver,) = opt._projector._dispatcher._solvers.values()
    assert solver.work._state.steps <= 1  # compiled code gave way after a step at most
    assert (opt.t, opt.x.any()) == (0, False)
    assert np.linalg.norm(opt.step(g), "nuc") == pytest.approx(1)


@given(st.integers(1, 30), st.integers(0, 15), st.integers(-12, 6), st.integers(0, 1000))
def test_a_rank_one_update_matches_the_svd(size, spread, magnitude, seed):
    rng = np.random.default_rng(seed)
    values = np.sort(10 ** rng.uniform(-spread, 0, size))
    row = rng.normal(size=size) * 10 ** rng.uniform(magnitude - spread, magnitude, size)
    new_values, basis, _ = append_row(values, row, np.eye(size))
    stacked = np.vstack([row, np.diag(values)])
    expected = np.linalg.svd(stacked, compute_uv=False)[::-1]
    assert_allclose(new_values, expected, rtol=0, atol=2e-14 * expected[-1])
    assert_allclose(basis @ basis.T, np.eye(size), atol=1e-14)
    assert_allclose(
        (basis.T * new_values**2) @ basis, stacked.T @ stacked, atol=2e-14 * expected[-1] ** 2
    )


SCRIPT = """
import cvxpy as cp, cvx_adagrad as ca
x = cp.Variable(2)
print(ca.ConvexSet(x, [x <= 1]).project([3, 0.5]))
"""


@pytest.mark.parametrize("writable", [True, False])
def test_workers_may_compile_at_once_with_or_without_a_cache(tmp_path, writable):
    (tmp_path / "file").touch()
    cache = tmp_path / ("cache" if writable else "file/cache")
    settings = {
        "NUMBA_CACHE_DIR": str(cache),
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
    }
    workers = [
        subprocess.Popen(
            [sys.executable, "-c", SCRIPT], env=os.environ | settings, stdout=subprocess.PIPE
        )
        for _ in range(2)
    ]
    assert [worker.communicate()[0].strip() for worker in workers] == [b"[1.  0.5]"] * 2
    assert any(tmp_path.rglob("*.nbi")) == writable
