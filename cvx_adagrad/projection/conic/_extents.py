"""How far a conic form reaches in each direction."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..._arrays import Array, generic_direction, peak
from ...errors import ProjectionError, UnboundedSetError
from ...metrics import Diagonal
from .._form import ConicForm
from ._solver import ConicSolver


class Extents:
    """With no metric to respect, it measures each entry of x in a unit that suits the data."""

    def __init__(self, form: ConicForm) -> None:
        units = _natural_units(form)
        rescaled = form.A._replace(value=form.A.value * units[form.A.column])
        self._solver, self._units = ConicSolver(replace(form, A=rescaled)), units[form.at]
        self._size = len(form.at)
        self._euclidean = Diagonal(np.ones(self._size))
        self._anchor = self._solver.project(np.zeros(self._size), self._euclidean)

    def support(self, direction: Array) -> float:
        """The supremum of direction @ x."""
        direction = direction * self._units
        try:
            return self._maximum(direction, patient=False)
        except ProjectionError:
            limit = None if self.bounded else self._limit(direction)
        try:
            return math.inf if limit == math.inf else self._maximum(direction, patient=True)
        except ProjectionError:
            if limit is None:
                raise
            return limit

    def bounding_box(self) -> tuple[Array, Array]:
        _, first, copies = np.unique(self._solver.form.at, return_index=True, return_inverse=True)
        axes = (np.eye(1, self._size, entry)[0] for entry in first)
        lower, upper = np.array([(-self.support(-axis), self.support(axis)) for axis in axes]).T
        return lower[copies], upper[copies]

    @cached_property
    def bounded(self) -> bool:
        # A generic direction or its opposite gains along any ray in the set.
        undecided = []
        for direction in (sign * generic_direction(self._size) for sign in (1, -1)):
            try:
                if self._maximum(direction, patient=False) == math.inf:
                    return False
            except ProjectionError:
                undecided.append(direction)
        if any(self._limit(direction) == math.inf for direction in undecided):
            return False
        return all(self._maximum(direction, patient=True) < math.inf for direction in undecided)

    def _maximum(self, direction: Array, patient: bool) -> float:
        """A supremum that is attained, or that a ray shows to be infinite."""
        if not direction.any():
            return 0.0
        try:
            return float(direction @ self._solver.minimise(-direction, self._anchor, patient).x)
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


def _natural_units(form: ConicForm) -> Array:
    """Powers of two that bring the columns of x to the same size, if they differ greatly."""
    A, cones = form.A, form.cones
    A = A.where((A.column < form.visible) & ((A.row_counts() > 1)[A.row] | (A.row >= cones.linear)))
    peaks, units = np.zeros(A.shape[1]), np.ones(A.shape[1])
    np.maximum.at(peaks, A.column, abs(A.value) / cones.block_peaks(A.row_peaks())[A.row])
    faint = (peaks > 0) & (peaks < 1e-2)
    units[faint] = np.exp2(-np.round(np.log2(peaks[faint])))
    return units
