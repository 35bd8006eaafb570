"""A box cut by one linear row: simplices, capped simplices, budgets and halfspaces."""

import math

import numpy as np

from ..._arrays import EPS, Array, Mask, clip, norm
from ._base import Budget, Kernel, box_corner, box_support
from ._simplex import onto_simplex


class Slab(Kernel):
    """{lower <= x <= upper, least <= row @ x <= most}."""

    def __init__(self, lower: Array, upper: Array, row: Array, least: float, most: float) -> None:
        self.lower, self.upper, self.row, self.least, self.most = lower, upper, row, least, most
        self._length = norm(row)
        # On {x >= lower, sum(x) = total}, caps that the total implies do not count.
        level = [bound for bound in (least, most) if math.isfinite(bound)]
        self._floor = float(lower.sum())
        self._simplex = (
            math.isfinite(self._floor)
            and not np.count_nonzero(row != 1)
            and not np.count_nonzero(upper - lower < max(level, default=0) - self._floor)
        )
        self._shifted = bool(np.count_nonzero(lower))
        self.name = "simplex" if self._simplex else "box and row"

    def is_empty(self) -> bool:
        for sign, bound in ((-1, self.most), (1, -self.least)):
            corner = box_corner(sign * self.row, self.lower, self.upper)
            terms = sign * self.row * corner
            if math.isfinite(bound) and terms.sum() + bound < -8 * EPS * abs(terms).sum():
                return True
        return False

    def nearest(self, y: Array, weights: Array) -> Array:
        x = np.maximum(y, self.lower) if self._simplex else clip(y, self.lower, self.upper)
        value = self.row.dot(x)
        target = self.most if value > self.most else max(value, self.least)
        if abs(value - target) <= 4 * EPS * self._length * norm(x):
            return np.minimum(x, self.upper)
        if not self._simplex:
            return self._onto_plane(y, self.row / weights, target)
        if self._shifted:
            x = self.lower + onto_simplex(y - self.lower, 1 / weights, target - self._floor)
            return np.minimum(x, self.upper)
        return np.minimum(onto_simplex(y, 1 / weights, target), self.upper)

    def _onto_plane(self, y: Array, pull: Array, target: float, again: bool = True) -> Array:
        """Find the level at which clip(y - level * pull) meets the row.

        The row's value falls with the level, piecewise linearly. Newton's method finishes as soon
        as it reaches the right piece; where it leaves the bracket, the median kink replaces it.
        """
        rates, level, low, high, moved = self.row * pull, 0.0, -math.inf, math.inf, y
        while True:
            x = clip(moved, self.lower, self.upper)
            excess = self.row.dot(x) - target
            if abs(excess) <= 4 * EPS * self._length * norm(x):
                return x
            low, high = (level, high) if excess > 0 else (low, level)
            rate = rates.dot(x == moved)
            step = excess / rate if rate else math.inf
            if abs(step) <= 8 * EPS * abs(level):
                break
            level += step
            if not low < level < high:
                kinks = self._kinks(y, pull)
                kinks = kinks[(kinks > low) & (kinks < high)]
                level = float(np.median(kinks)) if len(kinks) else (low + high) / 2
                if not low < level < high or not (len(kinks) or rate or high - low < math.inf):
                    break
            moved = y - level * pull
        # The level has run out of digits, as y is far away. Start afresh from where it led.
        return self._onto_plane(moved, pull, target, False) if again else x

    def _kinks(self, y: Array, pull: Array) -> Array:
        """Levels just on the free side of those where a coordinate meets a bound."""
        used = pull != 0
        ends = np.sort([(y - bound)[used] / pull[used] for bound in (self.lower, self.upper)], 0)
        ends[0] *= 1 + 4 * EPS * np.sign(ends[0])
        ends[1] *= 1 - 4 * EPS * np.sign(ends[1])
        return ends.ravel()

    def tied(self, y: Array, weights: Array) -> Array:
        x = clip(y, self.lower, self.upper)
        value = self.row.dot(x)
        if self.least <= value <= self.most:
            return x
        row, most = (self.row, self.most) if value > self.most else (-self.row, -self.least)
        return _HalfSlab(self.lower, self.upper, row, -math.inf, most).tied(y, weights)

    def support(self, direction: Array) -> float:
        # By duality it is the least over t of a convex function that is piecewise linear, with
        # kinks where a coordinate of direction - t * row changes sign. Bisect on its slope.
        used = self.row != 0
        kinks = np.where(used, direction / np.where(used, self.row, 1.0), 0.0)
        candidates = np.unique(np.append(kinks, 0.0))
        low, high = 0, len(candidates)
        while low < high:
            t = candidates[middle := (low + high) // 2]
            ahead = np.where(kinks > t, self.row, -self.row)  # the signs just past t
            with np.errstate(invalid="ignore"):
                value = (self.row * box_corner(ahead, self.lower, self.upper)).sum()
            falling = value > (self.most if t >= 0 else self.least)
            low, high = (middle + 1, high) if falling else (low, middle)
        t = candidates[min(low, len(candidates) - 1)]
        rest = np.where(used, self.row * (kinks - t), direction)
        end = t * (self.most if t > 0 else self.least) if t else 0.0
        return float(end) + box_support(rest, self.lower, self.upper)

    def bounding_box(self) -> tuple[Array, Array]:
        lower, upper = self.lower, self.upper
        for row, most in ((self.row, self.most), (-self.row, -self.least)):
            if math.isfinite(most):
                # The others use the least that they can, and leave the rest to this coordinate.
                terms = row * box_corner(-row, self.lower, self.upper)
                others = np.append(0, terms[:-1].cumsum()) + np.append(
                    terms[:0:-1].cumsum()[::-1], 0
                )
                reach = (most - others) / np.where(row != 0, row, 1.0)
                upper = np.where(row > 0, np.minimum(upper, reach), upper)
                lower = np.where(row < 0, np.maximum(lower, reach), lower)
        return lower, np.maximum(upper, lower)


class _HalfSlab(Slab, Budget):
    """The side of a slab that a point has crossed."""

    tied = Budget.tied

    def given(self, x: Array, free: Mask) -> tuple[Budget, bool]:
        most = self.most - float(self.row[~free] @ x[~free])
        lower, upper, row = self.lower[free], self.upper[free], self.row[free]
        needed = -box_support(-row, lower, upper)
        return _HalfSlab(lower, upper, row, -math.inf, max(most, needed)), most >= needed

    def cheapest(self, y: Array) -> Array:
        corner = box_corner(-self.row, self.lower, self.upper)
        return np.where(self.row == 0, self.unbudgeted(y), corner)

    def unbudgeted(self, y: Array) -> Array:
        return clip(y, self.lower, self.upper)
