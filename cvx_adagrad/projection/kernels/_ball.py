"""Euclidean balls, and ellipsoids along the axes."""

import math

import numpy as np

from ..._arrays import EPS, Array, Mask, norm
from ...metrics import Diagonal, Metric, Spectral
from .._route import Memory
from ._base import Budget


class Ball(Budget):
    """{|stretch * (x - centre)| <= radius}, with a positive stretch."""

    name = "ball"

    def __init__(self, centre: Array, stretch: Array, radius: float) -> None:
        self.centre, self.stretch, self.radius = centre, stretch, radius
        self.round = not np.count_nonzero(stretch != 1)
        self._roomy = radius + 4 * EPS * (radius + norm(stretch * centre))

    def project(self, y: Array, metric: Metric, penalty: float, memory: Memory) -> Array | None:
        if isinstance(metric, Diagonal):
            return super().project(y, metric, penalty, memory)
        return self._nearest_in_eigenbasis(y, metric) if self.round else None

    def nearest(self, y: Array, weights: Array) -> Array:
        offset = y - self.centre if self.round else self.stretch * (y - self.centre)
        if norm(offset) <= self._roomy:
            return y
        if self.round:
            return self.centre + _onto_sphere(offset, weights, self.radius)
        inside = _onto_sphere(offset, weights / self.stretch**2, self.radius)
        return self.centre + inside / self.stretch

    def _nearest_in_eigenbasis(self, y: Array, metric: Spectral) -> Array:
        """A ball looks the same in every orthonormal basis, so this takes O(d r)."""
        offset = y - self.centre
        if norm(offset) <= self._roomy:
            return y
        along = metric.basis.dot(offset)
        if not metric.thin:
            return self.centre + _onto_sphere(along, metric.spectrum, self.radius).dot(metric.basis)
        # What the basis does not span has one weight, and so keeps its direction.
        rest = offset - along.dot(metric.basis)
        rest -= metric.basis.dot(rest).dot(metric.basis)
        along, weights = np.append(along, norm(rest)), np.append(metric.spectrum, metric.floor)
        ball = Ball(np.zeros(len(along)), np.ones(len(along)), self.radius)
        x = (ball.tied if metric.singular else ball.nearest)(along, weights)
        return self.centre + x[:-1].dot(metric.basis) + rest * (x[-1] / (along[-1] or 1.0))

    def given(self, x: Array, free: Mask) -> tuple[Budget, bool]:
        used = norm((self.stretch * (x - self.centre))[~free])
        left = math.sqrt(max(self.radius - used, 0.0)) * math.sqrt(self.radius + used)
        return Ball(self.centre[free], self.stretch[free], left), used <= self.radius

    def tied(self, y: Array, weights: Array) -> Array:
        # On the boundary, the root in `given` would turn rounding of 1e-16 into a move of 1e-8.
        inside = norm(self.stretch * (y - self.centre)) <= self._roomy
        return y if inside else super().tied(y, weights)

    def cheapest(self, y: Array) -> Array:
        return self.centre

    def support(self, direction: Array) -> float:
        return float(direction @ self.centre) + self.radius * norm(direction / self.stretch)

    def bounding_box(self) -> tuple[Array, Array]:
        return self.centre - self.radius / self.stretch, self.centre + self.radius / self.stretch


def _onto_sphere(p: Array, weights: Array, radius: float) -> Array:
    """The point weights * p / (weights + shift) of length `radius`, for a longer p.

    1 / length is concave in the shift and nearly linear, so Newton's method rises to the root from
    0 in a few steps (More and Sorensen, 1983).
    """
    if radius == 0:
        return np.zeros(len(p))
    pull, x, shifted = weights * p, p, weights
    while (length := norm(x)) > radius * (1 + 4 * EPS):
        unit = x / length
        shifted = shifted + (length / radius - 1) / unit.dot(unit / shifted)
        x = pull / shifted
    return x
