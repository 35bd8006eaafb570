"""Weighted l1 balls."""

import numpy as np

from ..._arrays import EPS, Array, Mask, clip, peak
from ...metrics import Diagonal, Metric
from .._route import Memory
from ._base import Budget
from ._simplex import onto_simplex
from ._slab import Slab


class L1Ball(Budget):
    """{sum(slopes * |x - centre|) <= radius}, with positive slopes."""

    name = "l1 ball"

    def __init__(self, centre: Array, slopes: Array, radius: float) -> None:
        self.centre, self.slopes, self.radius = centre, slopes, radius
        self._squares = slopes * slopes
        self._roomy = radius + 4 * EPS * (radius + slopes.dot(abs(centre)))

    def nearest(self, y: Array, weights: Array) -> Array:
        offset = y - self.centre
        distances = abs(offset)
        if self.slopes.dot(distances) <= self._roomy:
            return y
        shares = onto_simplex(self.slopes * distances, self._squares / weights, self.radius)
        return self.centre + np.copysign(shares / self.slopes, offset)

    def given(self, x: Array, free: Mask) -> tuple[Budget, bool]:
        left = self.radius - float(self.slopes[~free] @ abs(x - self.centre)[~free])
        return L1Ball(self.centre[free], self.slopes[free], max(left, 0.0)), left >= 0

    def cheapest(self, y: Array) -> Array:
        return self.centre

    def support(self, direction: Array) -> float:
        return float(direction @ self.centre) + self.radius * peak(direction / self.slopes)

    def bounding_box(self) -> tuple[Array, Array]:
        return self.centre - self.radius / self.slopes, self.centre + self.radius / self.slopes


class BoxedL1Ball:
    """An l1 ball cut by bounds. The answer lies in the orthant of y, where the set is a slab."""

    name = "l1 ball and box"

    def __init__(
        self, lower: Array, upper: Array, centre: Array, slopes: Array, radius: float
    ) -> None:
        # Where the bounds exclude the centre, the way to them is spent from the start.
        self.lower, self.upper, self.slopes = lower, upper, slopes
        self.centre = clip(centre, lower, upper)
        self.radius = radius - float(slopes @ abs(self.centre - centre))

    def project(self, y: Array, metric: Metric, penalty: float, memory: Memory) -> Array | None:
        if self.radius < 0 or not isinstance(metric, Diagonal):
            return None
        above, row = y > self.centre, np.where(y > self.centre, self.slopes, -self.slopes)
        lower = np.where(above, self.centre, self.lower)
        upper = np.where(above, self.upper, self.centre)
        slab = Slab(lower, upper, row, -np.inf, self.radius + float(row @ self.centre))
        return slab.project(y, metric, penalty, memory)
