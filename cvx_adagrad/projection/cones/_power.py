"""Power cones, of any dimension."""

from typing import Any, Self

import clarabel
import numpy as np
from scipy.special import expit

from ..._arrays import Array, Mask
from ._base import Cone, CurvedCone, Directions, Linearisation, Nonnegative, coordinates
from ._roots import increasing_root

_FLAT = 1e-30  # a relative height below which the projection is a clip


class Power(CurvedCone):
    """{(x, w): prod x_i^alpha_i >= |w|, x >= 0}, with one row of `alpha` for each block."""

    def __init__(self, alpha: Array) -> None:
        super().__init__(len(alpha), alpha.shape[1] + 1)
        self.alpha = alpha

    def select(self, blocks: Mask) -> Self:
        return type(self)(self.alpha[blocks])

    def project(self, v: Array, roots: Array) -> tuple[Array, Linearisation]:
        base, height, scale = v[:, :-1], abs(v[:, -1]), abs(v).max(axis=1)
        inside = (base >= 0).all(axis=1) & (self._mean(base) >= height)
        polar = ~inside & (base <= 0).all(axis=1) & (self._mean(-base / self.alpha) >= height)
        flat = ~(inside | polar) & (height <= _FLAT * scale)
        beside = (~(inside | polar | flat)).nonzero()[0]
        zeroed = (polar | flat)[:, None] & np.column_stack([base <= 0, ~inside])
        s = np.where(zeroed, 0.0, v)
        curve = _Curve(self.alpha[beside], v[beside] / scale[beside, None], roots[beside])
        roots[beside] = curve.split
        s[beside] = curve.point() * scale[beside, None]

        def linearise() -> list[Directions]:
            at = self.positions()
            slopes, vectors = np.linalg.eigh(curve.jacobian())
            # The largest slope, 1, belongs to the ray, and the smallest, 0, to the normal.
            slopes[:, 0] = 0
            rows = vectors.transpose(0, 2, 1)[:, :-1].reshape(-1, self.dim)
            columns = at[beside].repeat(self.dim - 1, axis=0)
            return [
                coordinates(at[zeroed]),
                Directions(columns, rows, slopes[:, :-1].clip(0, 1).ravel()),
            ]

        return s, linearise

    def for_clarabel(self) -> list[Any]:
        if self.dim == 3:
            return [clarabel.PowerConeT(first) for first in self.alpha[:, 0]]
        # Clarabel adds the exponents from the left, and wants 1 to within a few roundings.
        return [
            clarabel.GenPowerConeT([*row[:-1], 1 - row[:-1].cumsum()[-1]], 1) for row in self.alpha
        ]

    def loosening(self) -> Array:
        return np.append(np.ones(self.dim - 1), 0.0)

    def row_scalings(self) -> Array:
        k = self.dim - 1
        identity = np.broadcast_to(np.eye(k), (self.count, k, k))
        return np.concatenate([identity, self.alpha[:, None, :]], axis=1)

    def face(self, s: Array, z: Array, noise: float) -> tuple[Array, Cone]:
        if abs(z[-1]) <= noise:
            free = np.flatnonzero(z[:-1] <= noise)
            return np.eye(self.dim)[free], Nonnegative(len(free))
        return super().face(s, z, noise)

    def _mean(self, base: Array) -> Array:
        return (np.maximum(base, 0.0) ** self.alpha).prod(axis=1)


class _Curve:
    """The projection onto the curved part of the boundary (Hien, 2015).

    The height |w| splits into a part that is kept and a part that is cut. Each x_i then solves
    x_i (x_i - v_i) = alpha_i kept cut, and the split makes prod x_i^alpha_i = kept. The unknown is
    log(cut / kept), which keeps both parts accurate however small either is.
    """

    def __init__(self, alpha: Array, v: Array, start: Array) -> None:
        self.alpha, self.base = alpha, v[:, :-1]
        self.height, self.sign = abs(v[:, -1]), np.sign(v[:, -1])
        bound = np.full(len(v), 300.0)
        self._positive, self._square, self._size = self.base > 0, self.base**2, abs(self.base)
        self.split = increasing_root(self._move_to, start, -bound, bound)
        self._move_to(self.split)

    def _move_to(self, split: Array) -> tuple[Array, Array]:
        self.kept, self.cut = self.height * expit(-split), self.height * expit(split)
        product = self.alpha * (self.kept * self.cut)[:, None]
        self.root = np.sqrt(self._square + 4 * product)
        larger = (self.root + self._size) / 2
        smaller = product / larger
        self.x = np.where(self._positive, larger, smaller)
        self.share = np.vecdot(self.alpha, np.where(self._positive, smaller, larger) / self.root)
        rest = np.vecdot(self.alpha, self.x / self.root)  # 1 - share
        self.rate = self.cut * rest + self.kept * self.share
        value = np.vecdot(self.alpha, np.log(self.x)) - np.log(self.kept)
        return value, self.rate / self.height

    def point(self) -> Array:
        return np.column_stack([self.x, self.sign * self.kept])

    def jacobian(self) -> Array:
        """By implicit differentiation of the two conditions above."""
        count, k = self.alpha.shape
        pull = self.alpha / self.root
        gain = self.kept * self.cut / self.rate
        J = np.empty((count, k + 1, k + 1))
        J[:, :k, :k] = ((self.cut - self.kept) * gain)[:, None, None] * pull[:, :, None]
        J[:, :k, :k] *= pull[:, None, :]
        J[:, range(k), range(k)] += self.x / self.root
        J[:, k, :k] = J[:, :k, k] = (self.sign * gain)[:, None] * pull
        J[:, k, k] = self.share * self.kept / self.rate
        return J
