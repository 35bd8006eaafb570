"""Second-order cones."""

import math
from typing import Any

import clarabel
import numpy as np

from ..._arrays import Array, Indices
from ..._native import Callback
from .. import _tolerances as tol
from ._cone import Batch, Cone, balance_by_exponents, balance_evenly
from ._smoothing import smooth_parts

_HALF = math.sqrt(0.5)
_ROTATION = _HALF * np.array([[1.0, 1.0], [1.0, -1.0]])


@Callback
def _split(batch: Batch, mu: float) -> None:
    """Split each of the eigenvalues t + |w| and t - |w| of a block (t, w)."""
    v, s, z, state, rotated = batch.v, batch.s, batch.z, batch.state, batch.variant
    for k in range(len(v)):
        head, first = v[k, 0], v[k, 1]
        if rotated:
            head, first = _HALF * (head + first), _HALF * (head - first)
        squares = first * first + tol.TINY
        for i in range(2, v.shape[1]):
            squares += v[k, i] * v[k, i]
        radius = math.sqrt(squares)
        s1, z1 = smooth_parts(head + radius, mu * mu)
        s2, z2 = smooth_parts(head - radius, mu * mu)
        total = 1 / (s1 + s2 + z1 + z2)
        kept, cut = (s1 + s2) * total, (z1 + z2) * total
        for i in range(1, v.shape[1]):
            s[k, i], z[k, i] = kept * v[k, i], -cut * v[k, i]
        s0, z0 = (s1 + s2) / 2, (z1 + z2) / 2
        if rotated:
            s[k, 1], z[k, 1] = _HALF * (s0 - kept * first), _HALF * (z0 + cut * first)
            s0, z0 = _HALF * (s0 + kept * first), _HALF * (z0 - cut * first)
        s[k, 0], z[k, 0] = s0, z0
        state[k, 0], state[k, 1], state[k, 2], state[k, 3] = radius, z1 / s1, cut / kept, z2 / s2
        state[k, 4] = s1


@Callback
def _linearize(batch: Batch, mu: float) -> None:
    """The weight is `along` on the ray e = (1, w / |w|), `across` on the normal, else `middle`.

    As along <= middle, the ray's share is the least over a number t of
    middle |ds - t sqrt(1 - along / middle) e|^2 + along t^2.
    """
    v, q, weights, state, dim = batch.v, batch.directions, batch.weights, batch.state, batch.side
    for k in range(len(v)):
        radius, along, middle, across = state[k, 0], state[k, 1], state[k, 2], state[k, 3]
        lean, scale = -math.sqrt(max(1 - along / middle, 0.0)), _HALF / radius
        for i in range(1, dim):
            q[k, 2 * i + 1], q[k, 2 * dim + 1 + i] = lean * scale * v[k, i], -scale * v[k, i]
            weights[k, i] = middle
        ray = normal = _HALF
        if batch.variant:
            first = 0.5 * scale * (v[k, 0] - v[k, 1])
            ray, normal = 0.5 + first, 0.5 - first
            q[k, 3], q[k, 2 * dim + 2] = lean * normal, ray
        q[k, 1], q[k, 2 * dim + 1] = lean * ray, normal
        batch.extra[k, 0] = -lean * _HALF * state[k, 4]
        weights[k, 0], weights[k, dim], weights[k, dim + 1] = middle, along, across - middle


class SecondOrder(Cone):
    """{(t, w): |w| <= t}."""

    split, linearize, balance = _split, _linearize, balance_evenly
    state_size, has_extra_variable = 5, True

    def __init__(self, count: int, dim: int) -> None:
        super().__init__(count, dim)
        self.side = dim

    def pattern(self) -> tuple[Indices, Indices]:
        each, dim = np.arange(self.dim), self.dim
        pairs = np.column_stack([each, np.full(dim, dim)]).ravel()
        directions = np.concatenate([each.repeat(2), [dim], np.full(dim, dim + 1)])
        return directions, np.concatenate([pairs, [dim], each])

    def for_clarabel(self) -> list[Any]:
        return [clarabel.SecondOrderConeT(self.dim)] * self.count

    def opposite(self, z: Array) -> Array:
        return np.append(z[0], -z[1:])


class Rotated(SecondOrder):
    """{(a, b, w): |w|^2 <= 2 a b, with a, b >= 0}.

    CVXPY writes |w|^2 <= t as the second-order cone (1 + t, 1 - t, 2 w), in which a small t is
    lost to rounding. Here each factor keeps its own digits, and can have its own scale.
    """

    balance, variant, homogeneous = balance_by_exponents, 1, False

    def __init__(self, count: int, dim: int) -> None:
        super().__init__(count, dim)
        self.parameters = np.full((count, 2), 0.5)

    def loosening(self) -> Array:
        return (np.arange(self.dim) < 2).astype(float)

    def opposite(self, z: Array) -> Array:
        return np.append(z[1::-1], -z[2:])

    def mixing(self, parameters: Array) -> Array:
        return np.tile(_ROTATION, (self.count, 1, 1))
