"""Reference solutions for the checks, and the errors that are allowed against them."""

import math

import numpy as np

from .._arrays import Array, norm, peak
from ..errors import ProjectionError
from ..metrics import Diagonal, Metric
from ..projection import Dispatcher, Geometry
from ._calls import ROUNDOFF

_ROUNDOFF_UNITS = 16  # units of roundoff that a stable method may lose
_SOLVER_ERROR = 1e-13  # of the general solver, relative to the data
_TANGENT_ERROR = 1e-5  # its error where constraints are tangent: the root of its residuals
_LOOSE_BOUND = 1e6  # a bound this many times larger than the data counts as infinite
_POINT_WIDTH = 1e-12  # a set this narrow, relative to its distance from 0, is a point


class Reference:
    """Projections by the general solver, which shares no code with the kernels.

    Attributes
    ----------
    lower, upper : ndarray
        The bounding box. It is infinite if the set is unbounded.
    width : float
        The box's largest side, or 0 if the set is unbounded or a point.
    centre : ndarray
        The box's midpoint, or else the member nearest the origin.
    lengths : list of float
        The set's length scales, the main one first. If it has a width, that is the only one.
    """

    def __init__(self, geometry: Geometry, tol: float) -> None:
        self.geometry, self.tol = geometry, tol
        self.euclidean = Diagonal(np.ones(geometry.size))
        self.lower, self.upper = np.outer([-np.inf, np.inf], np.ones(geometry.size))
        touching = False
        try:
            if geometry.bounded:
                self.lower, self.upper = geometry.bounding_box
        except ProjectionError:  # no multiplier exists where constraints only touch
            touching = True
        width = peak(self.upper - self.lower)
        # Without offsets the set is a cone, and any finite width is rounding.
        if geometry.form.b.any() and _POINT_WIDTH * peak(self.upper) < width < math.inf:
            self.width, self.lengths = width, [width]
            self.centre = self.lower / 2 + self.upper / 2
        else:
            self.width, self.lengths = 0.0, [*_offsets(geometry), 1.0]
            self.centre = np.zeros(geometry.size)
            nearest = self.project(self.centre, self.euclidean)
            if nearest is not None and peak(nearest) > _SOLVER_ERROR * min(self.lengths):
                self.centre, self.lengths = nearest, [peak(nearest), *self.lengths]
        self._noise = _TANGENT_ERROR * self.lengths[0] if touching else 0.0

    def project(self, y: Array, metric: Metric, warm: Dispatcher | None = None) -> Array | None:
        """The projection, from a cold start unless `warm` is given. None if it is not verified."""
        try:
            if warm is None:
                return self.geometry.project(y, metric, general=True)
            return self.geometry.point(self.geometry.solve(warm, y, metric, general=True))
        except ProjectionError:
            return None

    def minimiser(self, y: Array, metric: Metric) -> Array | None:
        """What the function under test should return. None if it is not verified."""
        return self.project(y, metric)

    def solve_again(self, y: Array, metric: Metric, got: Array, x: Array) -> Array | None:
        """Recompute the minimiser x, warm-started from the function's differing answer `got`."""
        warm = self.geometry.dispatcher()
        self.project(got, self.euclidean, warm)
        return self.project(y, metric, warm)

    def excess(self, a: Array, b: Array, y: Array, metric: Metric) -> float:
        """The objective at a minus that at b, factored to avoid cancellation."""
        return float(metric.apply(a - b) @ ((a - y) + (b - y))) / 2

    def size(self, y: Array, metric: Metric, x: Array) -> float:
        """The length to which `tol` is relative, where y projects to x."""
        data, length = max(peak(y), peak(x)), min(self.lengths)
        return self.width or (data if data > 10 * _SOLVER_ERROR * length else length)

    def allowance(self, y: Array, metric: Metric, x: Array, precision: str) -> float:
        """The largest error in an entry of x that `tol` and rounding explain."""
        data = max(norm(y), norm(x), min(self.lengths))
        rounding = _ROUNDOFF_UNITS * ROUNDOFF[precision] * self._sensitivity(y, metric, x, data)
        return self.tol * self.size(y, metric, x) + rounding + _SOLVER_ERROR * data + self._noise

    def _sensitivity(self, y: Array, metric: Metric, x: Array, data: float) -> float:
        """The error in x for each unit of relative error in the input.

        A projection is nonexpansive in the norm of H, so an error in y grows by at most
        sqrt(cond H), as does a relative error in each weight. An error in a full matrix is relative
        to its largest eigenvalue, and moves x by up to cond(H) |y - x| times as much.
        """
        condition = metric.largest / metric.smallest if metric.largest else 1.0
        # The set's own numbers enter the arithmetic too, as c does in c + (y - c).
        sensitivity = math.sqrt(condition) * max(data, min(self.lengths[0], _LOOSE_BOUND * data))
        if not isinstance(metric, Diagonal):
            sensitivity += condition * norm(y - x)
        return sensitivity

    def is_vacuous(self, allowance: float, y: Array, metric: Metric, x: Array) -> bool:
        """Whether the allowance for rounding is as large as the set, so any answer would pass."""
        return allowance >= (1 + self.tol) * self.size(y, metric, x)


def conclusive(checked: int, skipped: int) -> bool:
    """Whether enough was verified for a pass to mean something."""
    return checked > skipped


def _offsets(geometry: Geometry) -> list[float]:
    """Roughly how far from the origin the constraints lie: the median, least and greatest."""
    form = geometry.form
    slopes, offsets = form.cones.block_peaks(form.A.row_peaks()), abs(form.b)
    rows = (slopes > 0) & (offsets > 0)
    if not rows.any():
        return []
    return np.quantile(offsets[rows] / slopes[rows], [0.5, 0, 1], method="lower").tolist()
