"""Large polyhedra in a diagonal metric, by Newton's method on the rows' multipliers.

Given multipliers m, the best point of the box is clip(y - A' m / weights). The dual function is
concave, and projected Newton steps (Bertsekas, 1982) with a line search maximise it from any start.
The steps come from conjugate gradients, so nothing is factored: rows that are linked at random
would cause heavy fill-in in the general solver's factors.
"""

import math

import numpy as np

from .._arrays import Array, Indices
from .._loops import axpy, copy, dot, fill, largest
from .._native import Index, Input, Struct, Table, entry, index, jit, jit_sum
from . import _tolerances as tol
from ._bounds import Bounds, add_bound_multiplier
from ._form import ConicForm, starts_of
from ._method import Method
from ._objective import Answer, Objective

_LEAST_ROWS = 200
_DENSITY = 1e-2  # the greatest share of the rows' entries that are not zero
_STEPS, _CG_STEPS = 300, 300
_FIRST_DAMPING, _LEAST_DAMPING = 1e-3, 1e-6  # times the error; it adapts as in Levenberg-Marquardt
_SUFFICIENT_INCREASE = 1e-2  # Armijo's constant


class _DualProblem(Struct):
    bounds: Bounds
    starts: Index
    columns: Index
    values: Array
    b: Array
    places: Index  # the indices of these rows in the form
    equalities: int


class _Work(Struct):
    """Each table has the iterate in its first row, and the trial in its second."""

    inverse_weights: Array
    unclipped: Table
    x: Table
    multipliers: Table
    residuals: Table  # A x - b, the gradient of the dual function
    curvature: Array  # diag(A H^-1 A'): the dual's curvature if no bound is active
    row_norms: Array
    step: Array
    active: Index  # the active rows; the next three hold their entries in the free columns
    starts: Index
    columns: Index
    values: Array
    krylov: Table
    scratch: Array
    damping: float
    error: float
    steps: int


class DualNewton(Method):
    name = "dual newton"

    def __init__(self, form: ConicForm, bounds: Bounds, rows: Indices) -> None:
        A = form.A.take_rows(rows)
        self._rows = _DualProblem(
            bounds=bounds,
            starts=index(starts_of(A.row_counts())),
            columns=index(A.column),
            values=A.value,
            b=form.b[rows],
            places=index(rows),
            equalities=rows.searchsorted(form.cones.equalities),
        )
        self._idle: list[_Work] = []

    @classmethod
    def recognise(cls, form: ConicForm, bounds: Bounds, rows: Indices) -> "DualNewton | None":
        """The method, if the form has many sparse linear rows on many more variables."""
        plain = not (form.lifted or form.cones.curved) and form.A.value.all()
        wide = _LEAST_ROWS <= len(rows) <= form.visible / 2
        sparse = len(form.A.row) < _DENSITY * len(rows) * form.visible + 2 * form.visible
        return cls(form, bounds, rows) if plain and wide and sparse else None

    def solve(
        self, form: ConicForm, objective: Objective, last: Answer | None, _: Array
    ) -> Answer | None:
        # Skip it after a failure. Such rows mostly form chains or networks, which factor sparsely.
        if (
            not len(objective.weights)
            or objective.singular
            or (last and last.moved and not last.route.startswith(self.name))
        ):
            return None
        try:
            work = self._idle.pop()
        except IndexError:
            work = self._workspace(form.visible)
        x, z, status = np.empty(form.visible), np.zeros(len(form.b)), 0
        work.steps, before = 0, z if last is None else last.z
        while not status:
            status = _ascend(
                self._rows, work, objective.y, objective.weights, objective.scale, before, x, z
            )
        self._idle.append(work)
        return Answer(x, z, self.name) if status > 0 else None

    def _workspace(self, n: int) -> _Work:
        m, entries = len(self._rows.b), len(self._rows.values)
        return _Work(
            **{name: np.zeros(n) for name in ("inverse_weights", "scratch")},
            **{name: np.empty((2, n)) for name in ("unclipped", "x")},
            **{name: np.empty((2, m)) for name in ("multipliers", "residuals")},
            **{name: np.empty(m) for name in ("curvature", "row_norms", "step")},
            **{name: np.empty(m + 1, np.uint32) for name in ("active", "starts")},
            columns=np.empty(entries, np.uint32),
            values=np.empty(entries),
            krylov=np.empty((5, m)),
        )


@entry
def _ascend(
    rows: _DualProblem,
    work: _Work,
    y: Input,
    weights: Input,
    scale: float,
    before: Input,
    x: Array,
    z: Array,
) -> int:
    """One step. Returns 0 to go on, 1 with the answer in x and z, or -1 on failure."""
    multipliers = work.multipliers[0]
    trial = work.multipliers[1]
    residuals = work.residuals[0]
    curvature = work.curvature
    if work.steps == 0:
        _start(rows, work, y, weights, scale, before)
    error, count = 0.0, 0
    for i in range(len(residuals)):
        active = i < rows.equalities or residuals[i] + curvature[i] * multipliers[i] > 0
        error = max(
            error,
            abs(residuals[i] if active else curvature[i] * multipliers[i]) / work.row_norms[i],
        )
        work.step[i], work.active[count] = -multipliers[i], i  # inactive multipliers go to 0
        count += active
    error /= max(largest(work.x[0]), tol.FLOOR * largest(y), tol.TINY)
    if error <= tol.CONVERGED or (error <= tol.UNMOVED and 2 * error > work.error):
        for i in range(len(residuals)):
            z[rows.places[i]] = multipliers[i]
        copy(work.x[0], x)
        for j in range(len(x)):
            add_bound_multiplier(
                rows.bounds, j, x[j], (work.unclipped[0, j] - x[j]) / work.inverse_weights[j], z
            )
        return 1
    work.error, work.steps = error, work.steps + 1
    if work.steps > _STEPS or not _find_step(rows, work, count, error):
        return -1

    length = 1.0
    for _ in range(tol.BACKTRACKS):
        for i in range(len(residuals)):
            trial[i] = multipliers[i] + length * work.step[i]
            trial[i] = trial[i] if i < rows.equalities else max(trial[i], 0.0)
        predicted, increase = _try(rows, work, y)
        # At so small an error, the increase is only rounding.
        if increase > _SUFFICIENT_INCREASE * abs(predicted) or error < tol.RESIDUAL:
            _keep(work)
            work.damping = (
                max(work.damping / 10, _LEAST_DAMPING) if length == 1 else work.damping * 10
            )
            return 0
        length *= 0.3
    return -1


@jit
def _start(
    rows: _DualProblem, work: _Work, y: Input, weights: Input, scale: float, before: Input
) -> None:
    """Start from the last multipliers, or from 0 if the dual function is higher there."""
    for j in range(len(y)):
        work.inverse_weights[j] = scale / weights[j]
    for i in range(len(rows.b)):
        curvature, width = tol.TINY, tol.TINY
        for p in range(rows.starts[i], rows.starts[i + 1]):
            curvature += rows.values[p] ** 2 * work.inverse_weights[rows.columns[p]]
            width += abs(rows.values[p])
        work.curvature[i], work.row_norms[i], work.multipliers[1, i] = curvature, width, 0.0
    _try(rows, work, y)
    _keep(work)
    for i in range(len(rows.b)):
        work.multipliers[1, i] = before[rows.places[i]]
    if _try(rows, work, y)[1] > 0:
        _keep(work)
    work.damping, work.error = _FIRST_DAMPING, math.inf


@jit
def _try(rows: _DualProblem, work: _Work, y: Input) -> tuple[float, float]:
    """Find x for the trial multipliers. Returns the dual's predicted and actual increase.

    Both are computed from differences, which avoids cancellation near the maximum.
    """
    starts, columns, values, trial = rows.starts, rows.columns, rows.values, work.multipliers[1]
    unclipped, x, last, inverse = work.unclipped[1], work.x[1], work.x[0], work.inverse_weights
    lower, upper, second_order, predicted = rows.bounds.lower, rows.bounds.upper, work.scratch, 0.0
    fill(unclipped, 0.0)
    for i in range(len(trial)):
        predicted += (trial[i] - work.multipliers[0, i]) * work.residuals[0, i]
        for p in range(starts[i], starts[i + 1] if trial[i] else starts[i]):
            unclipped[columns[p]] += trial[i] * values[p]
    for j in range(len(y)):
        unclipped[j] = y[j] - inverse[j] * unclipped[j]
    for j in range(len(y)):
        x[j] = min(max(unclipped[j], lower[j]), upper[j])
    for j in range(len(y)):
        second_order[j] = (x[j] - last[j]) / inverse[j] * ((x[j] + last[j]) / 2 - unclipped[j])
    for i in range(len(trial)):
        work.residuals[1, i] = _sparse_dot(values, columns, starts[i], starts[i + 1], x) - rows.b[i]
    return predicted, predicted + _total(second_order)


@jit
def _keep(work: _Work) -> None:
    """Make the trial the iterate."""
    copy(work.unclipped[1], work.unclipped[0])
    copy(work.x[1], work.x[0])
    copy(work.multipliers[1], work.multipliers[0])
    copy(work.residuals[1], work.residuals[0])


@jit
def _find_step(rows: _DualProblem, work: _Work, count: int, error: float) -> bool:
    """Solve (B B' + damping) step = residuals by diagonally preconditioned conjugate gradients.

    B is A H^(-1/2) on the active rows and free columns. Returns whether the iteration converged.
    """
    starts, columns, values, scratch, at = work.starts, work.columns, work.values, work.scratch, 0
    x, unclipped, k = work.x[0], work.unclipped[0], work.krylov
    step = k[0, :count]
    residual = k[1, :count]
    direction = k[2, :count]
    image = k[3, :count]
    diagonal = k[4]
    damping, starts[0] = work.damping * min(max(error, tol.MOST_REGULARIZATION), 1.0), 0
    for j in range(len(x)):
        scratch[j] = math.sqrt(work.inverse_weights[j]) if x[j] == unclipped[j] else 0.0
    for r in range(count):
        i = work.active[r]
        for p in range(rows.starts[i], rows.starts[i + 1]):
            columns[at], values[at] = rows.columns[p], rows.values[p] * scratch[rows.columns[p]]
            at += values[at] != 0
        row, starts[r + 1] = values[starts[r] : at], at
        diagonal[r] = dot(row, row) + damping * work.curvature[i]
        step[r], direction[r], residual[r] = 0.0, 0.0, work.residuals[0, i]

    share, product, target = min(max(error, tol.NOISE / error), tol.FORCING), 1.0, 0.0
    for iteration in range(_CG_STEPS):
        for r in range(count):
            image[r] = residual[r] / diagonal[r]
        product, last = dot(residual, image), product
        target = target if iteration else share * share * product
        if product <= target:
            for r in range(count):
                work.step[work.active[r]] = step[r]
            return True
        fill(scratch, 0.0)
        for r in range(count):
            direction[r] = image[r] + product / last * direction[r]
            for p in range(starts[r], starts[r + 1]):
                scratch[columns[p]] += direction[r] * values[p]
        for r in range(count):
            image[r] = _sparse_dot(values, columns, starts[r], starts[r + 1], scratch)
            image[r] += damping * work.curvature[work.active[r]] * direction[r]
        length = product / dot(direction, image)
        axpy(length, direction, step)
        axpy(-length, image, residual)
    return False


@jit
def _sparse_dot(values: Array, columns: Index, start: int, end: int, x: Array) -> float:
    total = 0.0
    for p in range(start, end):
        total += values[p] * x[columns[p]]
    return total


@jit_sum
def _total(x: Array) -> float:
    total = 0.0
    for i in range(len(x)):
        total += x[i]
    return total
