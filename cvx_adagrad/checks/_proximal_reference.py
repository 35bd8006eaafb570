"""The answers that a check of a proximal map trusts, and the lengths on which the map bends."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from .._arrays import Array, generic_direction, peak
from ..errors import ProjectionError
from ..metrics import Metric
from ._reference import Reference
from ._regularized import Regularized

_SCANNED = 10.0 ** np.arange(-12, 13)  # multiples of the set's length
_RESOLVED = 1e-6  # the shortest step, relative to the point, whose slope is above noise
_LEAST_BEND = 1e-4  # a change in the map's slope, which is at most 1
_HEAVY = 10.0 ** np.arange(0, 17, 4)  # penalties that drive the answer to a minimiser of r


class ProximalReference(Reference):
    """Minimisers over K of |x - y|_H^2 / 2 + r(x). `project` is onto the part of K in r's domain.

    `centre` is a minimiser of r if there is one, as that is where kinks usually meet. An
    optimiser's points are judged on the scale of its `step`, if r's thresholds are longer.
    """

    def __init__(self, problem: Regularized, tol: float, step: float = math.inf) -> None:
        super().__init__(problem.domain._geometry, tol)
        self._step = step
        self.problem, self.centre = problem, self._least_point(problem)
        bends = self._bends(problem.prox)
        if problem.K.constraints:  # a narrow set hides thresholds that are far larger than it
            bends += [
                each for each in self._bends(problem.unconstrained) if each > max(bends, default=0)
            ]
        # A cone's length of 1 is only a stand-in.
        self.lengths = bends + self.lengths if self.geometry.form.b.any() else bends or self.lengths

    def minimiser(self, y: Array, metric: Metric) -> Array | None:
        return self.problem.prox(y, metric)

    def second_opinion(self, y: Array, metric: Metric, got: Array, x: Array) -> Array | None:
        geometry = self.problem.geometry
        warm = geometry.dispatcher()
        try:
            geometry.solve(warm, y + (got - x), metric, 1.0, general=True)
            return geometry.point(geometry.solve(warm, y, metric, 1.0, general=True))
        except ProjectionError:
            return None

    def excess(self, a: Array, b: Array, y: Array, metric: Metric) -> float:
        """NaN also where the rounding in r's two values hides the answer."""
        values = self.problem.value(a), self.problem.value(b)
        excess = super().excess(a, b, y, metric) + (values[0] - values[1])
        return excess if abs(excess) > 1e-12 * abs(values[1]) else math.nan

    def size(self, y: Array, metric: Metric, x: Array) -> float:
        """A set may be far wider than the thresholds of r, so its width is only a cap."""
        threshold = min(min(self.lengths) / max(metric.largest, 1.0), self._step)
        return min(self.width or math.inf, max(peak(y), peak(x), threshold))

    def _sensitivity(self, y: Array, metric: Metric, x: Array, data: float) -> float:
        """The pull of r, which grows as H shrinks, is rounded even where something cancels it."""
        pull = min(self.lengths) / metric.smallest
        return super()._sensitivity(y, metric, x, data) + pull

    def _least_point(self, problem: Regularized) -> Array:
        path = (problem.prox(self.centre, self.euclidean, penalty) for penalty in _HEAVY)
        points = [point for point in path if point is not None]
        for before, point in itertools.pairwise(points):
            if peak(point) <= _RESOLVED * peak(self.centre):
                return np.zeros(len(point))
            if peak(point - before) <= 1e-3 * peak(point - self.centre):
                return point
        return self.centre

    def _bends(self, prox: Callable[[Array, Metric], Array | None]) -> list[float]:
        """The distances from the centre at which the map's slope changes most, the chief first."""
        centre, direction = self.centre, generic_direction(len(self.centre))
        image = prox(centre, self.euclidean)
        offset = 0.0 if image is None else peak(image - centre)
        steps = _SCANNED * 10 ** np.round(np.log10(self.lengths[0]))
        steps = steps[steps >= min(_RESOLVED * (peak(centre) + offset), steps[-3])]
        bends = np.zeros(len(steps) - 2)
        for way in (direction / peak(direction), -direction / peak(direction)):
            points = (prox(centre + step * way, self.euclidean) for step in steps)
            images = np.array([np.full(len(way), np.nan) if x is None else x for x in points])
            slopes = np.diff(images, axis=0) / np.diff(steps)[:, None]
            bends = np.fmax(bends, abs(np.diff(slopes, axis=0)).max(axis=1))
        order = np.argsort(-bends, kind="stable")
        marked = bends[order] >= max(_LEAST_BEND, bends.max() / 5)
        lengths = steps[1:-1][order[marked]].tolist()
        return lengths + [offset] * (offset > _RESOLVED * max(peak(centre), *lengths, 0.0))
