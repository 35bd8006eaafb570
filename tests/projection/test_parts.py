"""Parts of a set that share no constraint are solved apart in a diagonal metric."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import cvx_adagrad as ca

w, v, b = cp.Variable(5), cp.Variable(4), cp.Variable(2)
P = cp.Variable((3, 3), symmetric=True)
VARIABLES = {"w": w, "v": v, "P": P, "b": b}
LIMITS = {
    "w": [w >= 0, cp.sum(w) == 1],
    "v": [cp.norm(v) <= 1],
    "P": [P >> 0, cp.trace(P) <= 1],
    "b": [cp.abs(b) <= 0.1],
}


def draw(seed):
    rng = np.random.default_rng(seed)
    return (
        {name: 2 * rng.normal(size=x.shape) for name, x in VARIABLES.items()},
        {name: rng.uniform(0.1, 3, x.shape) for name, x in VARIABLES.items()},
    )


def alone(name):
    return ca.ConvexSet(VARIABLES[name], LIMITS[name])


@pytest.mark.parametrize("seed", range(3))
def test_each_part_takes_its_own_route(seed):
    y, H = draw(seed)
    result = ca.ConvexSet(VARIABLES, LIMITS).explain(y, H)
    assert set(result.route.split(" + ")) == {"simplex", "ball", "newton", "box"}
    for name in VARIABLES:
        own = alone(name).explain(y[name], H[name])
        assert_allclose(result.x[name], own.x, atol=1e-12)
        for ours, theirs in zip(result.multipliers[name], own.multipliers, strict=True):
            assert_allclose(ours, theirs, atol=1e-10)


def test_zero_weights_in_some_parts():
    y, H = draw(0)
    H["v"][:], H["w"][:2], H["P"][0] = 0, 0, 0
    got = ca.ConvexSet(VARIABLES, LIMITS).project(y, H)
    for name in VARIABLES:
        assert_allclose(got[name], alone(name).project(y[name], H[name]), atol=1e-9)


def test_a_huge_part_does_not_blur_a_tiny_one():
    K = ca.ConvexSet([v, b], [cp.pnorm(v, 3) <= 1e-9, cp.diff(b) >= 0])
    small, large = K.project([[2e-9, 2e-9, 0, 0], [3e9, 1e9]])
    assert_allclose(small * 1e9, [2 ** (-1 / 3)] * 2 + [0, 0], atol=1e-12)
    assert_allclose(large, 2e9)


def test_a_full_metric_ties_the_parts():
    K, H = ca.ConvexSet([v, b], [cp.norm(v) <= 1, b >= 0]), np.eye(6) + 0.5
    p, normal = np.array([0.6, 0.8, 0, 0, 0, 1]), np.array([0.6, 0.8, 0, 0, -1, 0])
    y = p + np.linalg.solve(H, normal)
    result = K.explain([y[:4], y[4:]], H)
    assert result.route == "newton"
    assert_allclose(np.concatenate(result.x), p, atol=1e-12)


def test_a_parameter_and_a_regulariser_in_one_part():
    radius = cp.Parameter(nonneg=True)
    K = ca.ConvexSet([w, v, b], [*LIMITS["w"], cp.norm(v) <= radius])
    for radius.value in (1.0, 2.0, 0.5):
        result = K.explain([[1, 1, 0, 0, 0], [3, 4, 0, 0], [2, -0.5]], regularizer=cp.norm1(b))
        assert {"simplex", "soft-threshold"} <= set(result.route.split(" + "))
        expected = [0.5, 0.5, 0, 0, 0, 0.6 * radius.value, 0.8 * radius.value, 0, 0, 1, 0]
        assert_allclose(np.concatenate(result.x), expected, atol=1e-12)


def test_many_small_parts_are_solved_together():
    X, Y = cp.Variable((40, 3)), np.random.default_rng(0).normal(size=(40, 3))
    assert ca.ConvexSet(X, [cp.norm(X, axis=1) <= 1]).explain(Y).route == "ball"
    result = ca.ConvexSet(X, [cp.norm(X, axis=1) <= 1, cp.sum(X, axis=1) <= 9]).explain(Y)
    assert result.route == "newton"
    assert_allclose(result.x, Y / np.maximum(np.linalg.norm(Y, axis=1), 1)[:, None], atol=1e-12)
