"""Reference solutions for checking a proximal map, and the length scales of its kinks."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from .._arrays import Array, generic_direction, peak
from ..errors import ProjectionError
from ..metrics import Metric
from ._reference import Reference
from ._regularized import Regularized

_SCAN_STEPS = 10.0 ** np.arange(-12, 13)  # multiples of the set's length
_MIN_RELATIVE_STEP = 1e-6  # of the point's size; shorter finite differences are noise
_MIN_SLOPE_CHANGE = 1e-4  # that counts as a kink; the slope itself is at most 1
_LARGE_PENALTIES = 10.0 ** np.arange(0, 17, 4)  # which drive the answer to a minimiser of r


class ProximalReference(Reference):
    """Minimisers over K of |x - y|_H^2 / 2 + r(x). `project` is onto the part of K in r's domain.

    `centre` is a minimiser of r if there is one, as that is where kinks usually meet. When an
    optimiser is checked, its `step` size caps the threshold that `size` uses as a floor.
    """

    def __init__(self, problem: Regularized, tol: float, step: float = math.inf) -> None:
        super().__init__(problem.domain._geometry, tol)
        self._step = step
        self.problem, self.centre = problem, self._minimiser_of_r(problem)
        scales = self._length_scales(problem.prox)
        if problem.K.constraints:  # a narrow set hides thresholds that are far larger than it
            scales += [
                each
                for each in self._length_scales(problem.unconstrained)
                if each > max(scales, default=0)
            ]
        # A cone has no scale: its length of 1 is only a fallback.
        self.lengths = (
            scales + self.lengths if self.geometry.form.b.any() else scales or self.lengths
        )

    def minimiser(self, y: Array, metric: Metric) -> Array | None:
        return self.problem.prox(y, metric)

    def solve_again(self, y: Array, metric: Metric, got: Array, x: Array) -> Array | None:
        geometry = self.problem.geometry
        warm = geometry.dispatcher()
        try:
            geometry.solve(warm, y + (got - x), metric, 1.0, general=True)
            return geometry.point(geometry.solve(warm, y, metric, 1.0, general=True))
        except ProjectionError:
            return None

    def excess(self, a: Array, b: Array, y: Array, metric: Metric) -> float:
        """The objective at a minus that at b. NaN if r is unknown, or its rounding dominates."""
        values = self.problem.value(a), self.problem.value(b)
        excess = super().excess(a, b, y, metric) + (values[0] - values[1])
        return excess if abs(excess) > 1e-12 * abs(values[1]) else math.nan

    def size(self, y: Array, metric: Metric, x: Array) -> float:
        """The length to which `tol` is relative: that of the data, or of r's least threshold.

        A set may be far wider than the thresholds of r, so its width is only a cap.
        """
        threshold = min(min(self.lengths) / max(metric.largest, 1.0), self._step)
        return min(self.width or math.inf, max(peak(y), peak(x), threshold))

    def _sensitivity(self, y: Array, metric: Metric, x: Array, data: float) -> float:
        """Adds the shift due to r, which grows as H shrinks and is rounded even if it cancels."""
        shift = min(self.lengths) / metric.smallest
        return super()._sensitivity(y, metric, x, data) + shift

    def _minimiser_of_r(self, problem: Regularized) -> Array:
        """The limit of the centre's prox as the penalty grows; the centre if there is no limit."""
        path = (problem.prox(self.centre, self.euclidean, penalty) for penalty in _LARGE_PENALTIES)
        points = [point for point in path if point is not None]
        for before, point in itertools.pairwise(points):
            if peak(point) <= _MIN_RELATIVE_STEP * peak(self.centre):
                return np.zeros(len(point))
            if peak(point - before) <= 1e-3 * peak(point - self.centre):
                return point
        return self.centre

    def _length_scales(self, prox: Callable[[Array, Metric], Array | None]) -> list[float]:
        """The distances from the centre at which the map's slope changes most, strongest first.

        The distance by which the map moves the centre is appended, unless it is negligible.
        """
        centre, direction = self.centre, generic_direction(len(self.centre))
        image = prox(centre, self.euclidean)
        offset = 0.0 if image is None else peak(image - centre)
        steps = _SCAN_STEPS * 10 ** np.round(np.log10(self.lengths[0]))
        steps = steps[steps >= min(_MIN_RELATIVE_STEP * (peak(centre) + offset), steps[-3])]
        slope_changes = np.zeros(len(steps) - 2)
        for ray in (direction / peak(direction), -direction / peak(direction)):
            points = (prox(centre + step * ray, self.euclidean) for step in steps)
            images = np.array([np.full(len(ray), np.nan) if x is None else x for x in points])
            slopes = np.diff(images, axis=0) / np.diff(steps)[:, None]
            slope_changes = np.fmax(slope_changes, abs(np.diff(slopes, axis=0)).max(axis=1))
        order = np.argsort(-slope_changes, kind="stable")
        marked = slope_changes[order] >= max(_MIN_SLOPE_CHANGE, slope_changes.max() / 5)
        lengths = steps[1:-1][order[marked]].tolist()
        return lengths + [offset] * (offset > _MIN_RELATIVE_STEP * max(peak(centre), *lengths, 0.0))
