"""A weighted l1 norm in a box, as a limit or as the regulariser."""

import math

import numpy as np

from ..._arrays import Array, Indices, peak
from ..._loops import fill
from ..._native import Callback, Index, Input, Struct, entry, index, jit
from .._bounds import Bounds, add_bound_multiplier
from .._form import ConicForm
from .._objective import Answer, Objective
from ._kernel import NormBall, Problem
from ._knapsack import solve_knapsack


class _L1Data(Struct):
    """Rows t >= +-stretch (x - centre) for some entries, and one budget row that sums the t's."""

    bounds: Bounds
    centre: Array
    slopes: Array  # stretch times t's coefficient in the budget, and 0 for the other entries
    stretch: Array
    column: Index  # of t
    above_row: Index  # the two rows, and one over the size of x's coefficient in each
    below_row: Index
    above_scale: Array
    below_scale: Array
    budget_row: int
    radius: float
    epigraph_weight: float  # minus the budget's coefficient of a regulariser's epigraph variable


class _L1Task(Struct):
    data: _L1Data
    problem: Problem


@Callback
def _whole(task: _L1Task, unused: float) -> None:
    p = task.problem
    fill(p.z, 0.0)
    p.multiplier = _project(
        task.data, p.y, p.weights, p.scale, p.last_cost, p.multiplier, p.u, p.z, p.work
    )


@Callback
def _partial(task: _L1Task, unused: float) -> None:
    p, n = task.problem, task.problem.count
    y, weights, x = p.y[:n], p.weights[:n], p.u[:n]
    p.multiplier = _shrink(
        task.data, p.at[:n], y, weights, p.scale, p.last_cost, p.multiplier, x, p.work
    )


class L1(NormBall):
    """sum(slopes * |x - centre|) <= radius, or the same sum as a cost."""

    scratch, whole, partial = 5, _whole, _partial

    def __init__(self, data: _L1Data) -> None:
        super().__init__(data.bounds, data.centre, data.slopes, data.radius, peak)
        self._data, cut = data, self.is_cut_by_bounds()
        self.has_extents = not (cut or data.epigraph_weight)
        self.name = (
            "soft-threshold" if data.epigraph_weight else "l1 ball and box" if cut else "l1 ball"
        )
        if ((data.bounds.lower <= data.centre) & (data.centre <= data.bounds.upper))[
            self._covered
        ].all():
            self.resting = np.where(self._covered, data.centre, np.nan)

    @classmethod
    def recognise(cls, form: ConicForm, bounds: Bounds, others: Indices) -> "L1 | None":
        A, size = form.A, form.visible
        hidden = A.where((A.column >= size) & (form.cost[A.column] == 0))
        floors, sums = hidden.where(hidden.value < 0), hidden.row[hidden.value > 0]
        if not len(sums) or sums[0] != sums[-1] or len(others) != len(floors.row) + 1:
            return None
        coefficients = A.take_rows(sums[:1]).dense()[0]
        order = floors.column.argsort(kind="stable")
        rows, columns, depths = floors.row[order], floors.column[order], -floors.value[order]
        if (
            coefficients[:size].any()
            or others[0] < form.cones.equalities
            or not np.array_equal(columns, (coefficients > 0).nonzero()[0].repeat(2))
            or (A.row_counts()[rows] != 2).any()
        ):
            return None
        firsts = A.row.searchsorted(rows)  # x comes before t in each row
        values, entries = A.value[firsts], A.column[firsts]
        stretch, offsets, covered = values / depths, form.b[rows] / depths, entries[::2]
        epigraph_weight = -float(coefficients @ (form.cost != 0))
        if (
            entries.max() >= size
            or (covered != entries[1::2]).any()
            or np.bincount(covered).max() > 1
            or ((stretch[::2] + stretch[1::2]).any() or (offsets[::2] + offsets[1::2]).any())
            or (epigraph_weight <= 0 if form.cost.any() else form.b[sums[0]] < 0)
        ):
            return None

        def spread(values: np.ndarray) -> np.ndarray:
            full = np.zeros(size, values.dtype)
            full[covered] = values
            return full

        above, below = (values > 0).nonzero()[0], (values < 0).nonzero()[0]
        data = _L1Data(
            bounds=bounds,
            centre=spread(offsets[above] / stretch[above]),
            slopes=spread(stretch[above] * coefficients[columns[above]]),
            stretch=spread(stretch[above]),
            column=index(spread(columns[above])),
            above_row=index(spread(rows[above])),
            below_row=index(spread(rows[below])),
            above_scale=spread(1 / values[above]),
            below_scale=spread(-1 / values[below]),
            budget_row=sums[0],
            radius=form.b[sums[0]],
            epigraph_weight=epigraph_weight,
        )
        return cls(data)

    def _unit_argmax(self, direction: Array) -> Array:
        return np.sign(direction) * (np.arange(len(direction)) == abs(direction).argmax())

    def task(self, problem: Problem) -> Struct:
        return _L1Task(data=self._data, problem=problem)

    def solve(
        self, form: ConicForm, objective: Objective, last: Answer | None, work: Array
    ) -> Answer | None:
        if not len(objective.weights):
            return None
        u, z = np.empty(len(form.cost)), np.zeros(len(form.b))
        guess, last_cost = last.z.item(self._data.budget_row) if last else 0.0, objective.cost[-1:]
        _project(
            self._data,
            objective.y,
            objective.weights,
            objective.scale,
            last_cost,
            guess,
            u,
            z,
            work,
        )
        return Answer(u, z, self.name)


@jit
def _shrink(
    data: _L1Data, at: Index, y: Input, weights: Input, scale: float, last_cost: Input,
    guess: float, x: Array, work: Array,
) -> float:  # fmt: skip
    """Find x, and the norm's multiplier. With `at`, all vectors run over just those entries.

    The answer lies in the orthant of y around the centre, where the norm is linear.
    """
    n, centre, slopes = len(y), data.centre, data.slopes
    lows, highs, most = data.bounds.lower, data.bounds.upper, data.radius
    row = work[2 * n : 3 * n]
    lower = work[3 * n : 4 * n]
    upper = work[4 * n : 5 * n]
    for k in range(n):
        j = at[k] if len(at) else np.uint32(k)
        # If the bounds exclude the centre, the distance to them is taken out of the budget.
        least, greatest, slope = lows[j], highs[j], slopes[j]
        nearest = min(max(centre[j], least), greatest)
        side = row[k] = math.copysign(slope, y[k] - nearest)
        lower[k], upper[k] = nearest if side > 0 else least, nearest if side < 0 else greatest
        most += side * nearest - slope * abs(nearest - centre[j])
    if not data.epigraph_weight:
        return solve_knapsack(y, weights, scale, row, lower, upper, most, guess, x, work)
    multiplier = last_cost[0] / data.epigraph_weight if len(last_cost) else 0.0
    for k in range(n):
        x[k] = min(max(y[k] - multiplier * row[k] * (scale / weights[k]), lower[k]), upper[k])
    return multiplier


@entry
def _project(
    data: _L1Data, y: Input, weights: Input, scale: float, last_cost: Input, guess: float, u: Array,
    z: Array, work: Array,
) -> float:  # fmt: skip
    n, bounds, centre, slopes = len(y), data.bounds, data.centre, data.slopes
    multiplier = _shrink(data, data.column[:0], y, weights, scale, last_cost, guess, u[:n], work)
    z[data.budget_row], total = multiplier, 0.0
    for j in range(n):
        descent = weights[j] / scale * (y[j] - u[j])
        limit = multiplier * slopes[j]
        offset = u[j] - centre[j]
        share = min(max(math.copysign(limit, offset) if offset else descent, -limit), limit)
        if slopes[j] > 0:
            u[data.column[j]] = data.stretch[j] * abs(offset)
            z[data.above_row[j]] = (limit + share) / 2 * data.above_scale[j]
            z[data.below_row[j]] = (limit - share) / 2 * data.below_scale[j]
            total += slopes[j] * abs(offset)
        add_bound_multiplier(bounds, j, u[j], descent - share, z)
    if data.epigraph_weight:
        u[len(u) - 1] = (total - data.radius) / data.epigraph_weight
    return multiplier
