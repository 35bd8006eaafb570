"""How far a conic form reaches in each direction."""

import math
from functools import cached_property

import numpy as np

from ..._arrays import Array, peak
from ...errors import ProjectionError, UnboundedSetError
from ...metrics import Diagonal
from ._solver import ConicSolver


class Extents:
    def __init__(self, solver: ConicSolver) -> None:
        self._solver, self._size = solver, len(solver.form.at)
        self._euclidean = Diagonal(np.ones(self._size))
        self._anchor = solver.project(np.zeros(self._size), self._euclidean)

    def support(self, direction: Array) -> float:
        """The supremum of direction @ x."""
        try:
            return self._maximum(direction)
        except ProjectionError:
            if self.bounded or (limit := self._limit(direction)) is None:
                raise
            return limit

    def bounding_box(self) -> tuple[Array, Array]:
        _, first, copies = np.unique(self._solver.form.at, return_index=True, return_inverse=True)
        axes = (np.eye(1, self._size, entry)[0] for entry in first)
        lower, upper = np.array([(-self.support(-axis), self.support(axis)) for axis in axes]).T
        return lower[copies], upper[copies]

    @cached_property
    def bounded(self) -> bool:
        # Almost surely, a random direction or its opposite gains along any ray in the set.
        direction = np.random.default_rng(0).standard_normal(self._size)
        try:
            ahead = self._maximum(direction)
        except ProjectionError:
            if math.isfinite(self._maximum(-direction)):
                raise
            return False
        return math.isfinite(ahead) and math.isfinite(self._maximum(-direction))

    def _maximum(self, direction: Array) -> float:
        """A supremum that is attained, or that a ray shows to be infinite."""
        if not direction.any():
            return 0.0
        try:
            return float(direction @ self._solver.minimise(-direction, self._anchor).x)
        except UnboundedSetError:
            return math.inf

    def _limit(self, direction: Array) -> float | None:
        """An estimate of a supremum that is neither, as across a parabola or along a hyperbola.

        The projections of ever farther points approach it. Their gains either die out or keep up.
        """
        start, values = self._anchor.x, []
        unit = peak(self._anchor.solution.s) or peak(start) or 1.0
        for reach in unit * np.logspace(2, 8, 7) / peak(direction):
            try:
                far = self._solver.project(start + reach * direction, self._euclidean)
            except ProjectionError:
                break
            values.append(direction @ far.x)
        gains, negligible = np.diff(values), 1e-5 * unit * peak(direction)
        if len(gains) < 3:
            return None
        if gains[-1] > max(0.9 * gains[-2], negligible):
            return math.inf
        ratios = np.clip(gains[-2:] / np.maximum(gains[-3:-1], 1e-9 * negligible), 0, 0.9)
        rest = gains[-1] * ratios / (1 - ratios)  # of a geometric series
        return float(values[-1] + rest[1]) if abs(rest[1] - rest[0]) <= negligible else None
