"""Sets that are empty, nearly so, without interior, or unbounded."""

import cvxpy as cp
import numpy as np
import pytest
import qdldl
from numpy.testing import assert_allclose

import cvx_adagrad as ca
from cvx_adagrad.projection.solver._workspace import Workspace
from tests.spies import spy_on

S = ca.ConvexSet
x, z = cp.Variable(3), cp.Variable(2)


@pytest.mark.parametrize("bound", [1e6, 1e15, 1e20])
def test_loose_rows_do_not_hide_a_conflict(bound):
    loose = np.random.default_rng(0).normal(size=(3, 3)) @ x <= bound
    with pytest.raises(ca.EmptySetError):
        S(x, [x[0] + x[1] >= 2, x[0] + x[1] <= 1, loose])


@pytest.mark.parametrize("seed", range(10))
def test_a_reused_set_whose_limit_falls_to_zero(seed):
    rng, q = np.random.default_rng(seed), cp.Parameter(nonneg=True, value=100.0)
    K = S(x, [cp.sum(cp.abs(rng.normal(size=(5, 3)) @ x + rng.normal(size=5)) ** 3) <= q])
    K.project(10 * rng.normal(size=3))
    q.value = 0.0
    with pytest.raises(ca.EmptySetError):
        K.project(rng.normal(size=3))


@pytest.mark.parametrize("margin", [1e-3, 1e-6, 1e-9])
def test_a_variance_limit_near_the_least_variance(margin):
    covariance = np.array([[2.0, 0.3, 0.1], [0.3, 1, -0.2], [0.1, -0.2, 1.5]])
    best = np.linalg.solve(covariance, np.ones(3))
    least = 1 / best.sum()

    def limited(level):
        return S(x, [x >= 0, cp.sum(x) == 1, cp.quad_form(x, covariance) <= level])

    with pytest.raises(ca.EmptySetError):
        limited(least * (1 - margin))
    p = limited(least * (1 + margin)).project([1, 0, 0])
    assert p @ covariance @ p / least - 1 == pytest.approx(margin, rel=1e-4)
    assert_allclose(limited(least).project([1, 0, 0]), best * least, atol=1e-10)


def test_a_set_that_is_empty_only_by_rounding_says_by_how_much():
    rng, X = np.random.default_rng(0), cp.Variable((5, 7))
    a, b = (rng.dirichlet(np.ones(n)).astype(np.float32).astype(float) for n in X.shape)
    assert 1e-9 < abs(a.sum() - b.sum()) < 1e-7
    with pytest.raises(ca.EmptySetError, match=r"\de-(08|09).*float32"):
        S(X, [X >= 0, cp.sum(X, axis=1) == a, cp.sum(X, axis=0) == b])


def clipped(Y):
    values, vectors = np.linalg.eigh(Y)
    return vectors * values.clip(0) @ vectors.T


@pytest.mark.parametrize("side", [3, 6, 14])
def test_a_semidefinite_matrix_with_a_zero_on_its_diagonal(side):
    X, Y = (
        cp.Variable((side, side), symmetric=True),
        np.random.default_rng(0).normal(size=(side,) * 2),
    )
    K, Y = S(X, [X >> 0, X[0, 0] == 0]), Y + Y.T
    got = K.project(Y)
    assert_allclose(got, np.pad(clipped(Y[1:, 1:]), (1, 0)), atol=1e-11)
    assert got in K


@pytest.mark.parametrize("side", [4, 12])
@pytest.mark.parametrize("spelling", [lambda X, v: X @ v == 0, lambda X, v: v @ X @ v <= 0])
def test_a_semidefinite_matrix_with_a_known_null_vector(side, spelling):
    rng, X = np.random.default_rng(0), cp.Variable((side, side), symmetric=True)
    v, Y = rng.normal(size=side), rng.normal(size=(side, side))
    P = np.eye(side) - np.outer(v, v) / (v @ v)
    got = S(X, [X >> 0, spelling(X, v)]).project(Y + Y.T)
    assert_allclose(got, clipped(P @ (Y + Y.T) @ P), atol=1e-11)


TOUCHING = {
    "two balls": ([cp.norm(x - [1, 0, 0]) <= 1, cp.norm(x - [-2, 0, 0]) <= 2], [0, 0, 0]),
    "ball and plane": ([cp.sum_squares(x) <= 3, cp.sum(x) == 3], [1, 1, 1]),
    "greatest entropy": ([cp.sum(cp.entr(x)) >= np.log(3), cp.sum(x) == 1], [1 / 3] * 3),
    "equal means": ([cp.geo_mean(x) >= 1, cp.sum(x) <= 3], [1, 1, 1]),
    "no residual": ([cp.sum_squares(x[:2] - 1) + cp.abs(x[1] - 1) <= 0], [1, 1, 0.7]),
    "a cylinder's edge": ([cp.norm(x[:2]) <= 5, 3 * x[0] + 4 * x[1] >= 25], [3, 4, 0.7]),
}


@pytest.mark.parametrize("name", TOUCHING)
def test_constraints_that_only_touch(name):
    constraints, expected = TOUCHING[name]
    K = S(x, constraints)
    for H in None, [1, 5, 2]:
        assert_allclose(got := K.project([2, -1, 0.7], H), expected, atol=1e-10)
    assert got in K
    assert K.support([1, 2, 0]) == pytest.approx(expected[0] + 2 * expected[1], abs=1e-10)


@pytest.mark.parametrize("size", [cp.normNuc, cp.sigma_max])
def test_a_large_matrix_norm_can_be_found_empty(size):
    X = cp.Variable((12, 12))
    with pytest.raises(ca.EmptySetError):
        S(X, [size(X) <= 1, cp.trace(X) >= 13])


def test_a_large_semidefinite_block_can_be_found_empty():
    X = cp.Variable((85, 85), symmetric=True)
    with pytest.raises(ca.EmptySetError):
        S(X, [X >> 0, cp.diag(X) == 1, X[0, 1] >= 1.1])


SUPREMA = {
    "across a parabola": ([z[1] >= cp.square(z[0])], [1, 0], np.inf),
    "along a hyperbola": ([z[1] >= cp.inv_pos(z[0]) + 2], [0, -1], -2),
    "along an exponential": ([z[1] >= cp.exp(z[0]) - 3], [0, -1], 3),
    "along a logarithm": ([z[1] <= cp.log(z[0])], [0, 1], np.inf),
    "along a root": ([z[1] <= cp.power(z[0], 0.1)], [0, 1], np.inf),
    "along an asymptote": ([z[1] >= cp.norm(cp.hstack([z[0], 1]))], [1, -1], 0),
}


@pytest.mark.parametrize("name", SUPREMA)
def test_a_supremum_that_no_point_or_ray_shows(name):
    constraints, direction, expected = SUPREMA[name]
    K = S(z, constraints)
    assert K.support(direction) == pytest.approx(expected, abs=1e-10)
    assert not K.is_bounded()


@pytest.mark.parametrize("name", SUPREMA)
def test_such_a_supremum_has_no_support_point(name):
    constraints, direction, _ = SUPREMA[name]
    with pytest.raises(ca.UnboundedSetError):
        S(z, constraints).argmax(direction)


def test_a_direction_along_a_slab_up_to_rounding():
    v, row = cp.Variable(4), np.array([1.0, -2, 0, 3])
    K = S(v, [row @ v <= 2, row @ v >= 1])
    assert K.support(0.3 * row) == pytest.approx(0.6)
    assert row @ K.argmax(0.3 * row) == pytest.approx(2)


def test_a_set_whose_parameter_takes_its_interior_away():
    gap = cp.Parameter()
    K = S(x, [cp.norm(x) <= 1, x[0] >= 1 - gap])
    for gap.value in (0.2, 0.0, 0.0, 0.4, 0.0):
        height = np.sqrt(1 - (1 - gap.value) ** 2)
        assert_allclose(K.project([0, 5, 0]), [1 - gap.value, height, 0], atol=1e-11)


def test_a_long_ray_is_proved_without_the_interior_point_method(monkeypatch):
    x, rng = cp.Variable(600), np.random.default_rng(0)
    K, calls = ca.ConvexSet(x, [cp.tv(x) <= 7]), spy_on(monkeypatch, Workspace, "follow_path")
    direction = rng.normal(size=600)
    assert K.support(direction) == np.inf and not calls
    direction -= direction.mean()
    assert K.support(direction) == pytest.approx(7 * abs(direction.cumsum()).max(), rel=1e-9)


def test_a_dense_row_in_a_proof_of_emptiness_is_not_squared(monkeypatch):
    sizes, solver = [], qdldl.Solver
    monkeypatch.setattr(qdldl, "Solver", lambda M, **k: sizes.append(M.nnz) or solver(M, **k))
    x = cp.Variable(600)
    with pytest.raises(ca.EmptySetError) as caught:
        ca.ConvexSet(x, [cp.norm(x) <= 0.5, cp.tv(x) <= 7, cp.sum(x) >= 600])
    assert caught.value.conflict == [0, 2] and max(sizes) < 600**2 / 4
