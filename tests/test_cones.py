"""Projections onto the cones, and their Jacobians."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from cvx_adagrad.projection.cones import Exponential, Power, Product, SecondOrder, Semidefinite

COUNT = 60
ALPHA = {k: np.random.default_rng(k).dirichlet(np.ones(k), COUNT) for k in (2, 4)}


def lowest_eigenvalue(s):
    M = np.zeros((len(s), 3, 3))
    M[:, *np.tril_indices(3)] = s / np.sqrt([1, 2, 1, 2, 2, 1])
    return np.linalg.eigvalsh(M)[:, 0]


def power(k):
    def margin(s, scale=1):
        return ((s[:, :-1].clip(0) / scale) ** ALPHA[k]).prod(axis=1) - abs(s[:, -1])

    return Power(ALPHA[k]), margin, lambda z: margin(z, ALPHA[k])


def exponential_margin(s):
    return s[:, 1] * np.log(s[:, 2] / s[:, 1]) - s[:, 0]


# Each cone with functions that are non-negative on it and on its dual.
CONES = {
    "second order": (
        SecondOrder(COUNT, 4),
        *[lambda s: s[:, 0] - np.hypot.reduce(s[:, 1:], 1)] * 2,
    ),
    "semidefinite": (Semidefinite(COUNT, 3), lowest_eigenvalue, lowest_eigenvalue),
    "exponential": (
        Exponential(COUNT),
        exponential_margin,
        lambda z: exponential_margin(np.column_stack([z[:, 0] - z[:, 1], -z[:, 0], z[:, 2]])),
    ),
    "power": power(2),
    "generalised power": power(4),
}


@pytest.mark.parametrize("orders_of_magnitude", [0, 12])
@pytest.mark.parametrize("name", CONES)
def test_moreau_decomposition(name, orders_of_magnitude):
    (cone, margin, dual_margin), rng = CONES[name], np.random.default_rng(0)
    shape = (COUNT, cone.dim)
    v = rng.normal(size=shape) * 10 ** rng.uniform(-orders_of_magnitude, 0, shape)
    v /= abs(v).max(axis=1, keepdims=True)
    s, _ = cone.project(v, np.zeros(COUNT))
    # A nudge of rounding size into the interior, where the margins are defined.
    inward = 1e-13 * cone.loosening()
    if name == "exponential":
        inward = 1e-13 * np.array([-100, 1, 1])
    assert margin(s + inward).min() >= 0
    dual_inward = 1e-13 * np.array([-1, 100, 1]) if name == "exponential" else inward
    assert dual_margin(s - v + dual_inward).min() >= 0
    assert abs((s * (s - v)).sum(axis=1)).max() <= 1e-14


@pytest.mark.parametrize("dense", [True, False])
@pytest.mark.parametrize("name", CONES)
def test_the_jacobian_matches_finite_differences(name, dense):
    cones = Product(2, 5, [CONES[name][0]])
    v, direction = np.random.default_rng(1).normal(size=(2, cones.size))
    rows, slopes, signs = cones.project(v)[1](dense)
    ahead, behind = (cones.project(v + h * direction)[0] for h in (1e-7, -1e-7))
    predicted = direction - (signs * (1 - slopes) * (rows @ direction)) @ rows
    assert_allclose(predicted, (ahead - behind) / 2e-7, atol=1e-6)
