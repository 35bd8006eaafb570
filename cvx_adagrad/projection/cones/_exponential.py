"""The exponential cone."""

from typing import Any

import clarabel
import numpy as np

from ..._arrays import Array, clip
from ._base import Cone, CurvedCone, Directions, Linearisation, Nonnegative, coordinates
from ._roots import increasing_root

_FAR = 1e18  # a ratio past which the boundary is flat to rounding
_NEXT, _LAST = np.array([1, 2, 0]), np.array([2, 0, 1])  # of a cross product


class Exponential(CurvedCone):
    """The closure of {(r, s, t): s exp(r / s) <= t, s > 0}."""

    def __init__(self, count: int) -> None:
        super().__init__(count, 3)

    def project(self, v: Array, roots: Array) -> tuple[Array, Linearisation]:
        r, s, t = v.T
        with np.errstate(all="ignore"):  # the masks discard what is undefined
            inside = (s > 0) & (t > 0) & (r <= s * np.log(t / s))
            polar = (r > 0) & (t < 0) & (s <= r * (1 + np.log(-t / r)))
            flat = (r <= 0) & (s <= 0)
            beside = (~(inside | polar | flat)).nonzero()[0]
            ratio = roots[beside] = _boundary_ratio(v[beside], roots[beside])
        ray, normal, bend = _frame(ratio)
        along = np.maximum(np.einsum("ij,ij->i", v[beside], ray), 0.0)
        # Where the projection is a clip, these coordinates become zero.
        zeroed = polar[:, None] | (flat[:, None] & (v * (0, 1, 1) <= (-1, 0, 0)))
        point = np.where(zeroed, 0.0, v)
        point[beside] = along[:, None] * ray

        def linearise() -> list[Directions]:
            at = self.positions()
            depth = np.maximum(np.einsum("ij,ij->i", v[beside], normal), 0.0)
            total = along + depth * bend
            slopes = np.divide(along, total, out=np.zeros(len(total)), where=total > 0)
            third = ray[:, _NEXT] * normal[:, _LAST] - ray[:, _LAST] * normal[:, _NEXT]
            return [
                coordinates(at[zeroed]),
                Directions(at[beside], normal, np.zeros(len(beside))),
                Directions(at[beside], third, slopes),
            ]

        return point, linearise

    def for_clarabel(self) -> list[Any]:
        return [clarabel.ExponentialConeT()] * self.count

    def loosening(self) -> Array:
        return np.array([-1.0, 0.0, 1.0])

    def row_scalings(self) -> Array:
        # Scaling t alone also needs the shear r += s log(scale), which the caller applies.
        return np.broadcast_to([[1.0, 0.0], [1.0, 0.0], [1.0, 1.0]], (self.count, 3, 2))

    def face(self, s: Array, z: Array, noise: float) -> tuple[Array, Cone]:
        if max(-z[0], z[2]) <= noise:
            return np.array([[-1.0, 0.0, 0.0], [0.0, 0.0, 1.0]]), Nonnegative(2)
        return super().face(s, z, noise)


def _boundary_ratio(v: Array, start: Array) -> Array:
    """The ratio p = r / s at the projection of each row of v (Friberg, 2023).

    There v = a (p, 1, e^p) + b (1, 1 - p, -e^-p) with a, b > 0. The first two coordinates give a
    and b, whose signs bracket p; the third is the equation to solve.
    """
    r, s, t = (v / abs(v).max(axis=1, keepdims=True)).T
    a_zero, b_zero = clip(1 - s / r, -_FAR, _FAR), clip(r / s, -_FAR, _FAR)
    low = np.where(r > 0, a_zero, np.minimum(b_zero, 0) - 1000)
    high = np.where(s > 0, b_zero, np.maximum(a_zero, 0) + 1000)

    def mismatch(p: Array) -> tuple[Array, Array]:
        # Multiplied by (p^2 - p + 1) e^-|p|, it cannot overflow and is nearly linear far out.
        decay = np.exp(-abs(p))
        up, down = np.where(p > 0, 1.0, decay * decay), np.where(p > 0, decay * decay, 1.0)
        a, b, height = ((p - 1) * r + s) * up, (r - p * s) * down, t * decay
        value = a - b - height * (p * p - p + 1)
        return value, r * up + a + s * down + b - height * (2 * p - 1) - np.sign(p) * value

    return increasing_root(mismatch, clip(start, low, high), low, high)


def _frame(p: Array) -> tuple[Array, Array, Array]:
    """The unit ray and outward normal at ratio p, and how much faster the normal turns."""
    decay = np.exp(-abs(p))
    up, down = np.where(p > 0, 1.0, decay), np.where(p > 0, decay, 1.0)
    ray, normal = np.array([p * down, down, up]), np.array([up, (1 - p) * up, -down])
    ray_length, normal_length = np.hypot.reduce(ray), np.hypot.reduce(normal)
    # Along the third direction, the normal turns e^p (|ray| / |normal|)^3 times as fast as the
    # ray, where the lengths are those of (p, 1, e^p) and (e^p, (1 - p) e^p, -1).
    bend = np.exp(np.minimum(p, 600)) * (ray_length / normal_length) ** 3
    return (ray / ray_length).T, (normal / normal_length).T, bend
