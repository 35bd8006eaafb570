"""A box cut by one linear row: simplices, capped simplices, budgets and halfspaces."""

import math

import numpy as np

from ..._arrays import EPS, Array, Indices
from ..._loops import axpy, fill
from ..._native import Callback, Input, Struct, entry
from ...errors import EmptySetError, UnboundedSetError
from .. import _tolerances as tol
from .._bounds import Bounds, add_bound_multiplier, box_argmax, box_corner, box_support
from .._form import ConicForm
from .._objective import Answer, Objective
from ._kernel import Kernel, Problem
from ._knapsack import solve_knapsack


class _SlabData(Struct):
    """The slab. Each of its ends has a row of the form, which is `row` times that end's scale."""

    bounds: Bounds
    row: Array
    least: float
    most: float
    least_row: int
    most_row: int
    least_scale: float
    most_scale: float


class _SlabTask(Struct):
    data: _SlabData
    problem: Problem


@Callback
def _whole(task: _SlabTask, unused: float) -> None:
    p = task.problem
    fill(p.z, 0.0)
    p.multiplier = _project(task.data, p.y, p.weights, p.scale, p.multiplier, p.u, p.z, p.work)


class Slab(Kernel):
    """{lower <= x <= upper, least <= row @ x <= most}."""

    scratch, whole = 3, _whole

    def __init__(self, data: _SlabData) -> None:
        self._data, self.bounds = data, data.bounds
        self.row, self.least, self.most = data.row, data.least, data.most
        lower, upper = self.bounds.lower, self.bounds.upper
        for sign, bound in ((-1, self.most), (1, -self.least)):
            terms = sign * self.row * box_corner(sign * self.row, lower, upper)
            if math.isfinite(bound) and terms.sum() + bound < -8 * EPS * abs(terms).sum():
                raise EmptySetError.by(-(terms.sum() + bound) / (abs(terms).sum() + abs(bound)))
        # On {x >= lower, sum(x) = total}, caps that the total implies do not count.
        total = self.most if self.most < math.inf else self.least
        simplex = np.isfinite(lower).all() and (self.row == 1).all()
        simplex = simplex and (upper - lower >= total - lower.sum()).all()
        self.name = "simplex" if simplex else "box and row"

    @classmethod
    def recognise(cls, form: ConicForm, bounds: Bounds, rows: Indices) -> "Slab | None":
        """The kernel, if there is one row, or two that are multiples of each other."""
        if len(rows) > 2:
            return None
        dense = form.A.take_rows(rows).dense()
        scales = dense[:, abs(dense[0]).argmax()]
        if not scales.all() or not np.array_equal(
            row := dense[0] / scales[0], dense[-1] / scales[-1]
        ):
            return None
        ends, equal = form.b[rows] / scales, rows < form.cones.equalities
        lows = np.where(equal | (scales < 0), ends, -np.inf)
        highs = np.where(equal | (scales > 0), ends, np.inf)
        i, k = lows.argmax(), highs.argmin()
        # The ends are sums that the user computed, whose rounding can be far above their own size.
        if lows[i] - highs[k] > tol.RESIDUAL * abs(lows[i]):
            raise EmptySetError.by((lows[i] - highs[k]) / (abs(lows[i]) + abs(highs[k])))
        least = {"least": lows[i], "least_row": rows[i], "least_scale": scales[i]}
        most = {"most": max(lows[i], highs[k]), "most_row": rows[k], "most_scale": scales[k]}
        return cls(_SlabData(bounds=bounds, row=row, **least, **most))

    def task(self, problem: Problem) -> Struct:
        return _SlabTask(data=self._data, problem=problem)

    def solve(
        self, form: ConicForm, objective: Objective, last: Answer | None, work: Array
    ) -> Answer | None:
        if not len(objective.weights):
            return None
        x, z = np.empty(form.visible), np.zeros(len(form.b))
        data, guess = self._data, 0.0
        if last is not None:
            guess = abs(last.z.item(data.most_row) * data.most_scale)
            guess = guess or abs(last.z.item(data.least_row) * data.least_scale)
        _project(data, objective.y, objective.weights, objective.scale, guess, x, z, work)
        return Answer(x, z, self.name)

    def support(self, direction: Array) -> float:
        t, rest = self._support_multiplier(direction)
        end = t * (self.most if t > 0 else self.least) if t else 0.0
        return float(end) + box_support(rest, self.bounds.lower, self.bounds.upper)

    def argmax(self, direction: Array) -> Array:
        """Entries with a non-zero reduced cost are at a bound. The rest move to satisfy the row."""
        t, rest = self._support_multiplier(direction)
        lower = self.bounds.lower
        upper = self.bounds.upper
        if self.support(direction) == math.inf:
            raise UnboundedSetError
        x = box_argmax(rest, self.bounds)
        value = float(self.row @ x)
        target = self.most if t > 0 else self.least if t else min(max(value, self.least), self.most)
        sign = 1.0 if value > target else -1.0
        lower, upper = np.where(rest == 0, lower, x), np.where(rest == 0, upper, x)
        _knapsack(
            x.copy(),
            np.ones(len(x)),
            sign * self.row,
            lower,
            upper,
            sign * target,
            x,
            np.empty(2 * len(x)),
        )
        return x

    def _support_multiplier(self, direction: Array) -> tuple[float, Array]:
        """The row's multiplier t in the support problem, and the reduced costs direction - t * row.

        The support is the least over t of a convex function that is piecewise linear, with kinks
        where an entry of that difference changes sign. Bisect on its slope.
        """
        used = self.row != 0
        kinks = np.where(used, direction / np.where(used, self.row, 1.0), 0.0)
        # Merge kinks that differ by rounding, or a direction along the row would be unbounded.
        values, which = np.unique(np.append(kinks, 0.0), return_inverse=True)
        distinct = np.append(True, np.diff(values) > 4 * EPS * abs(values[1:]))
        candidates = values[distinct]
        kinks = candidates[distinct.cumsum()[which[:-1]] - 1]
        low, high = 0, len(candidates)
        while low < high:
            t = candidates[middle := (low + high) // 2]
            ahead = np.where(kinks > t, self.row, -self.row)  # the signs just past t
            with np.errstate(invalid="ignore"):
                value = (self.row * box_corner(ahead, self.bounds.lower, self.bounds.upper)).sum()
            falling = value > (self.most if t >= 0 else self.least)
            low, high = (middle + 1, high) if falling else (low, middle)
        t = candidates[min(low, len(candidates) - 1)]
        return t, np.where(used, self.row * (kinks - t), direction)

    def bounding_box(self) -> tuple[Array, Array]:
        lower, upper = self.bounds.lower, self.bounds.upper
        for row, most in ((self.row, self.most), (-self.row, -self.least)):
            if math.isfinite(most):
                # Each entry's extreme is where all the others minimise their terms of the row.
                terms = row * box_corner(-row, self.bounds.lower, self.bounds.upper)
                others = np.append(0, terms[:-1].cumsum()) + np.append(
                    terms[:0:-1].cumsum()[::-1], 0
                )
                reach = (most - others) / np.where(row != 0, row, 1.0)
                upper = np.where(row > 0, np.minimum(upper, reach), upper)
                lower = np.where(row < 0, np.maximum(lower, reach), lower)
        return lower, np.maximum(upper, lower)


@entry
def _knapsack(
    y: Input, weights: Input, row: Array, lower: Array, upper: Array, most: float, x: Array,
    work: Array,
) -> None:  # fmt: skip
    solve_knapsack(y, weights, 1.0, row, lower, upper, most, 0.0, x, work)


@entry
def _project(
    slab: _SlabData, y: Input, weights: Input, scale: float, guess: float, x: Array, z: Array,
    work: Array,
) -> float:  # fmt: skip
    """Project onto the end of the slab that clip(y) violates. Returns the row's multiplier."""
    bounds, row, value = slab.bounds, slab.row, 0.0
    for j in range(len(y)):
        value += row[j] * min(max(y[j], bounds.lower[j]), bounds.upper[j])
    end, at, multiple = slab.most, slab.most_row, slab.most_scale
    if value < slab.least:
        end, at, multiple = -slab.least, slab.least_row, -slab.least_scale
        row = work[2 * len(y) : 3 * len(y)]
        fill(row, 0.0)
        axpy(-1.0, slab.row, row)
    multiplier = solve_knapsack(
        y, weights, scale, row, bounds.lower, bounds.upper, end, guess, x, work
    )
    z[at] = multiplier / multiple
    for j in range(len(y)):
        add_bound_multiplier(
            bounds, j, x[j], weights[j] / scale * (y[j] - x[j]) - multiplier * row[j], z
        )
    return multiplier
