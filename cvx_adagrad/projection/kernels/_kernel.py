"""What the kernels share."""

from collections.abc import Callable

import numpy as np

from ..._arrays import Array
from ..._native import Callback, Index, Struct
from .._bounds import Bounds, box_argmax, box_support
from .._method import Method


class Problem(Struct):
    """A projection that a compiled caller has set up, and its answer."""

    y: Array
    weights: Array
    scale: float
    last_cost: Array  # the cost of the last column, if there is a regulariser
    at: Index  # a partial projection runs over the first `count` of these entries
    count: int
    u: Array
    z: Array
    multiplier: float  # the last multiplier of the row over all entries, as a warm start
    work: Array


class Kernel(Method):
    """A set onto which the projection in a diagonal metric has a closed form."""

    bounds: Bounds
    has_extents = True  # whether the methods below have closed forms too
    # For compiled callers: functions of the `task`, to project a whole point or a part of one.
    whole: Callback
    partial: Callback
    # For partial projections: per entry, the value at which it can be left out. NaN means any
    # value, and an empty array means any value for every entry. None if they are not supported.
    resting: Array | None = None

    def task(self, problem: Problem) -> Struct:
        raise NotImplementedError

    def support(self, direction: Array) -> float:
        raise NotImplementedError

    def argmax(self, direction: Array) -> Array:
        raise NotImplementedError

    def bounding_box(self) -> tuple[Array, Array]:
        raise NotImplementedError


class NormBall(Kernel):
    """{|slopes * (x - centre)| <= radius}. Entries without a slope have only their bounds."""

    def __init__(
        self, bounds: Bounds, centre: Array, slopes: Array, radius: float,
        dual_norm: Callable[[Array], float],
    ) -> None:  # fmt: skip
        self.bounds, self._centre, self._slopes, self._radius = bounds, centre, slopes, radius
        self._dual_norm, self._covered = dual_norm, slopes != 0

    def support(self, direction: Array) -> float:
        covered = self._covered
        ball = self._radius * self._dual_norm(direction[covered] / self._slopes[covered])
        rest = box_support(direction * ~covered, self.bounds.lower, self.bounds.upper)
        return float(direction @ self._centre) + ball + rest

    def argmax(self, direction: Array) -> Array:
        x, covered = box_argmax(direction * ~self._covered, self.bounds), self._covered
        scaled = direction[covered] / self._slopes[covered]
        x[covered] = self._centre[covered]
        if scaled.any():
            x[covered] += self._radius * self._unit_argmax(scaled) / self._slopes[covered]
        return x

    def _unit_argmax(self, direction: Array) -> Array:
        """A maximiser of direction @ x on the norm's unit ball, for a non-zero direction."""
        raise NotImplementedError

    def bounding_box(self) -> tuple[Array, Array]:
        covered = self._covered
        reach = self._radius / np.where(covered, abs(self._slopes), 1.0)
        lower = np.where(covered, self._centre - reach, self.bounds.lower)
        return lower, np.where(covered, self._centre + reach, self.bounds.upper)

    def is_cut_by_bounds(self) -> bool:
        lower, upper = self.bounding_box()
        return bool((lower < self.bounds.lower).any() or (upper > self.bounds.upper).any())
