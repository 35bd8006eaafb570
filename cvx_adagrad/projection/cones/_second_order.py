"""Second-order cones."""

import math
from typing import Any

import clarabel
import numpy as np

from ..._arrays import Array
from ._base import Cone, CurvedCone, Directions, Linearisation, coordinates


class SecondOrder(CurvedCone):
    """{(t, w): |w| <= t}."""

    def project(self, v: Array, roots: Array) -> tuple[Array, Linearisation]:
        head, tail = v[:, 0], v[:, 1:]
        length = np.sqrt(np.vecdot(tail, tail))
        beside = (length > abs(head)).nonzero()[0]  # in neither the cone nor its polar
        inside, radius, w = length <= head, length[beside], tail[beside]
        shrink = (1 + head[beside] / radius) / 2
        s = v * inside[:, None]
        s[beside, 0], s[beside, 1:] = shrink * radius, shrink[:, None] * w

        def linearise() -> list[Directions]:
            # J is 1 along the ray through s, 0 along the normal, and `shrink` on the rest.
            at, listed = self.positions(), []
            if np.count_nonzero(inside) + len(beside) < self.count:
                listed.append(coordinates(at[~inside & (length <= -head)].ravel()))
            if len(beside):
                at, unit = at[beside], w / radius[:, None]
                normal = np.full(at.shape, -math.sqrt(0.5))
                normal[:, 1:] *= -unit
                listed.append(Directions(at, normal, np.zeros(len(beside))))
                if self.dim == 3:
                    listed.append(Directions(at[:, 1:], unit[:, ::-1] * (1, -1), shrink))
                else:
                    listed.append(coordinates(at[:, 1:].ravel(), shrink.repeat(self.dim - 1)))
                    listed.append(Directions(at[:, 1:], unit, shrink, sign=-1.0))
            return listed

        return s, linearise

    def for_clarabel(self) -> list[Any]:
        return [clarabel.SecondOrderConeT(self.dim)] * self.count

    def loosening(self) -> Array:
        return np.eye(1, self.dim)[0]

    def face(self, s: Array, z: Array, noise: float) -> tuple[Array, Cone]:
        if s[0] <= noise and z[0] - np.linalg.norm(z[1:]) <= 1e-9 * z[0]:
            s = np.append(z[0], -z[1:])  # z is on the boundary, so it exposes the opposite ray
        return super().face(s, z, noise)


class Rotated(CurvedCone):
    """{(a, b, w): |w|^2 <= a b, with a, b >= 0}.

    CVXPY writes |w|^2 <= t as the second-order cone (1 + t, 1 - t, 2 w), in which a small t is
    lost to rounding. The factors are kept apart until scaling has made them alike; only then does
    the block become a `SecondOrder` one.
    """

    def loosening(self) -> Array:
        return (np.arange(self.dim) < 2).astype(float)

    def row_scalings(self) -> Array:
        basis = np.zeros((self.count, self.dim, 2))
        basis[:, :, 0], basis[:, :2, 1] = 1, (1, -1)
        return basis
