"""Each cone's smoothed projection, its derivatives and its scalings."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from cvx_adagrad.projection.cones import (
    Exponential,
    MatrixNorm,
    Power,
    Product,
    Rotated,
    SecondOrder,
    Semidefinite,
    batch_of,
    call,
)

COUNT = 200
ALPHA = {k: np.random.default_rng(k).dirichlet(np.full(k, 2), COUNT) for k in (2, 4)}


def semidefinite(side):
    def lowest_eigenvalue(s):
        M, (j, i) = np.zeros((len(s), side, side)), np.tril_indices(side)
        M[:, j, i] = s / np.where(i == j, 1, np.sqrt(2))
        return np.linalg.eigvalsh(M)[:, 0]

    return Semidefinite(COUNT, side), lowest_eigenvalue, lowest_eigenvalue


def power(k):
    def margin(s, scale=1):
        return ((s[:, :-1].clip(0) / scale) ** ALPHA[k]).prod(axis=1) - abs(s[:, -1])

    return Power(ALPHA[k]), margin, lambda z: margin(z, ALPHA[k])


def exponential_margin(s):
    return s[:, 1] * np.log(s[:, 2] / s[:, 1]) - s[:, 0]


def norm_margin(order, shape):
    return lambda s: s[:, 0] - np.linalg.norm(s[:, 1:].reshape(-1, *shape), order, (1, 2))


def rotated_margin(s):
    return np.sqrt(2 * s[:, 0] * s[:, 1]) - np.hypot.reduce(s[:, 2:], 1)


# Each cone with functions that are non-negative on it and on its dual.
CONES = {
    "second order": (SecondOrder(COUNT, 4), *[norm_margin("fro", (3, 1))] * 2),
    "rotated": (Rotated(COUNT, 4), rotated_margin, rotated_margin),
    "small semidefinite": semidefinite(3),
    "large semidefinite": semidefinite(13),
    "exponential": (
        Exponential(COUNT),
        exponential_margin,
        lambda z: exponential_margin(np.column_stack([z[:, 0] - z[:, 1], -z[:, 0], z[:, 2]])),
    ),
    "power": power(2),
    "generalised power": power(4),
    "spectral": (MatrixNorm(COUNT, (3, 5), False), *(norm_margin(p, (3, 5)) for p in (2, "nuc"))),
    "nuclear": (MatrixNorm(COUNT, (4, 4), True), *(norm_margin(p, (4, 4)) for p in ("nuc", 2))),
}
every_cone = pytest.mark.parametrize("name", CONES)


def split(cone, v, mu):
    listed = cone.pattern()[0]
    newton = {
        "directions": np.ones(COUNT * len(listed)),
        "weights": np.ones(COUNT * (listed[-1] + 1)),
        "extra": np.zeros(COUNT),
        "vector": np.zeros(cone.size),
    }
    batch = batch_of(cone, v.flatten(), *np.zeros((2, cone.size)), **newton)
    call(batch.split, batch, mu)
    return batch


@pytest.mark.parametrize("orders_of_magnitude", [0, 12])
@every_cone
def test_moreau_decomposition(name, orders_of_magnitude):
    (cone, margin, dual_margin), rng = CONES[name], np.random.default_rng(0)
    shape = (COUNT, cone.dim)
    v = rng.normal(size=shape) * 10 ** rng.uniform(-orders_of_magnitude, 0, shape)
    v /= abs(v).max(axis=1, keepdims=True)
    batch = split(cone, v, 1e-30)
    s, z = batch.s, batch.z
    assert_allclose(s - z, v, rtol=0, atol=2e-14)
    assert_allclose(Product(0, 0, [cone]).project(v.ravel()), s.ravel(), rtol=0, atol=2e-14)
    # A nudge of rounding size into the interior, where the margins are defined.
    inward = 1e-13 * cone.loosening()
    if name == "exponential":
        inward = 1e-13 * np.array([-100, 1, 1])
    assert margin(s + inward).min() >= 0
    dual_inward = 1e-13 * np.array([-1, 100, 1]) if name == "exponential" else inward
    assert dual_margin(z + dual_inward).min() >= 0
    assert abs((s * z).sum(axis=1)).max() <= 2e-14


@pytest.mark.parametrize("mu", [0.3, 0.01])
@every_cone
def test_the_derivatives_match_finite_differences(name, mu):
    # The smaller mu is, the more finely a cone solves its own equation.
    cone, h, mu = CONES[name][0], 1e-14, 1e-9 * mu
    v, dv = np.random.default_rng(1).normal(size=(2, COUNT, cone.dim)) * [[[1e-9]], [[1]]]
    ds = (split(cone, v + h * dv, mu).s - split(cone, v - h * dv, mu).s) / (2 * h)
    batch = split(cone, v, mu)
    if cone.matrix_free:
        batch.vector[:] = dv
        call(batch.multiply, batch, mu)
        assert_allclose(batch.vector, ds, atol=1e-3)
        return
    call(batch.linearize, batch, mu)
    q = np.zeros((COUNT, batch.weights.shape[1], cone.dim + 1))
    q[:, *cone.pattern()] = batch.directions
    M = np.einsum("kri,kr,krj->kij", q, batch.weights, q)
    if cone.has_extra_variable:
        whole = np.hstack([batch.s, batch.extra])
        assert_allclose(np.einsum("kij,kj->ki", M, whole)[:, -1], 0, atol=1e-14)
        M -= M[:, :, -1:] * M[:, -1:] / M[:, -1:, -1:]
    # dz = -M ds, and dv = ds - dz.
    predicted = np.linalg.solve(np.eye(cone.dim) + M[:, :-1, :-1], dv[..., None])[..., 0]
    assert_allclose(predicted, ds, atol=1e-3)


@every_cone
def test_balancing_keeps_the_cone(name):
    cone, rng = CONES[name][0], np.random.default_rng(2)
    s = split(cone, rng.normal(size=(COUNT, cone.dim)), 1e-30).s
    batch = split(cone, s, 1.0)
    batch.s[:] = 10 ** rng.uniform(-1, 1, s.shape) * (rng.random(s.shape) < 0.8)
    batch.s[:, 0] += 0.1
    call(batch.balance, batch, 0.0)
    batch.v[:] = s / batch.s
    if cone.sheared:
        batch.v[:, 0] += batch.parameters[:, 0] * batch.v[:, 1]
    call(batch.split, batch, 1e-30)
    assert abs(batch.z).max() <= 1e-13 * abs(batch.v).max()
