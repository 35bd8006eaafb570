"""Euclidean balls, and ellipsoids along the axes."""

import math
from typing import Any

import numpy as np

from ... import _arrays
from ..._arrays import EPS, Array
from ..._lapack import PLAIN, TRANSPOSED, dgemv
from ..._loops import axpy, copy, fill, largest, norm
from ..._native import Callback, Index, Input, InputTable, Struct, entry, index, jit, jit_sum
from ...metrics import Spectral
from .. import _tolerances as tol
from .._bounds import Bounds, add_bound_multiplier
from .._form import ConicForm, add_up
from .._objective import Answer, Objective
from ..cones import Rotated, SecondOrder
from ._kernel import NormBall, Problem


class _BallData(Struct):
    """Balls of equal dimension in disjoint entries. Each is a block, with constant rows first."""

    bounds: Bounds
    centre: Array
    stretch: Array  # signed, and 0 for entries that only their bounds limit
    columns: Index  # the entry in each of the other rows, block after block
    radii: Array
    units: Array  # per block, the factor from `stretch` to the form's rows
    head: int  # the first block's first row
    heads: int  # constant rows in a block: 1, or 2 for a rotated cone


class _BallTask(Struct):
    data: _BallData
    problem: Problem


@Callback
def _whole(task: _BallTask, unused: float) -> None:
    p = task.problem
    fill(p.z, 0.0)
    _project(task.data, p.y, p.weights, p.scale, p.u, p.z, p.work)


class Ball(NormBall):
    """{|stretch * (x - centre)| <= radius}, or a product of such, as for the rows of a matrix."""

    name, scratch, whole = "ball", 6, _whole

    def __init__(self, data: _BallData) -> None:
        self._data, self.has_extents = data, len(data.radii) == 1
        radius: Any = data.radii.item(0)
        if not self.has_extents:  # but the bounding box holds with a radius for each entry
            each = data.radii.repeat(len(data.columns) // len(data.radii))
            radius = add_up(data.columns.astype(np.intp), each, len(data.centre))
        super().__init__(data.bounds, data.centre, data.stretch, radius, _arrays.norm)
        self.round = self.has_extents and bool((abs(data.stretch) == 1).all())

    @classmethod
    def recognise(cls, form: ConicForm, bounds: Bounds) -> "Ball | None":
        """The kernel, if each block has a constant head, and one entry of x in each other row."""
        (cone, *others), head, size = form.cones.curved, form.cones.linear, form.visible
        if others or not isinstance(cone, SecondOrder):
            return None
        heads, tail = 1 + isinstance(cone, Rotated), form.A.where(form.A.row >= head)
        blocks = np.arange(head, form.cones.size).reshape(cone.count, cone.dim)
        rows, tops = blocks[:, heads:].ravel(), form.b[blocks[:, :heads]]
        if not len(rows) or not np.array_equal(tail.row, rows) or tops.min() < 0:
            return None
        if np.bincount(tail.column).max() > 1 or np.ptp(tops, axis=1).any():
            return None  # presolve makes two constant heads equal
        units = abs(tail.value).reshape(cone.count, -1).max(axis=1)
        data = _BallData(
            bounds=bounds,
            centre=add_up(tail.column, form.b[rows] / tail.value, size),
            stretch=add_up(tail.column, tail.value / units.repeat(cone.dim - heads), size),
            columns=index(tail.column),
            radii=math.sqrt(heads) * tops[:, 0] / units,
            units=units,
            head=head,
            heads=heads,
        )
        ball = cls(data)
        return None if ball.is_cut_by_bounds() else ball

    def _unit_argmax(self, direction: Array) -> Array:
        return direction / _arrays.norm(direction)

    def task(self, problem: Problem) -> Struct:
        return _BallTask(data=self._data, problem=problem)

    def solve(
        self, form: ConicForm, objective: Objective, last: Answer | None, work: Array
    ) -> Answer | None:
        metric, size = objective.metric, form.visible
        x, z = np.empty(size), np.zeros(len(form.b))
        if len(objective.weights):
            _project(self._data, objective.y, objective.weights, objective.scale, x, z, work)
        elif self.round and isinstance(metric, Spectral) and self._radius:
            _project_in_basis(
                self._data, objective.y, metric.basis, metric.spectrum, metric.floor, x, z, work
            )
        else:
            return None
        return Answer(x, z, self.name)


@entry
def _project(
    ball: _BallData, y: Input, weights: Input, scale: float, x: Array, z: Array, work: Array
) -> None:
    n, bounds, stretch, centre = (
        len(ball.columns) // len(ball.radii),
        ball.bounds,
        ball.stretch,
        ball.centre,
    )
    offset, curvature, kept = work[:n], work[n : 2 * n], work[2 * n : 3 * n]
    for j in range(len(y) if len(ball.columns) < len(y) else 0):
        if stretch[j] == 0:
            x[j] = min(max(y[j], bounds.lower[j]), bounds.upper[j])
            add_bound_multiplier(bounds, j, x[j], weights[j] / scale * (y[j] - x[j]), z)
    for k in range(len(ball.radii)):
        columns, radius, rounding = ball.columns[k * n : (k + 1) * n], ball.radii[k], 0.0
        block, unit = z[ball.head + k * (ball.heads + n) :][: ball.heads + n], ball.units[k]
        for i in range(n):
            j = columns[i]
            offset[i] = stretch[j] * (y[j] - centre[j])
            curvature[i] = weights[j] / scale / (stretch[j] * stretch[j])
            rounding += abs(stretch[j] * centre[j])
        shift = _onto_sphere(offset, curvature, radius, rounding / math.sqrt(n), kept)
        tail = block[ball.heads :]
        for i in range(n):
            j = columns[i]
            x[j] = y[j] if kept[i] == offset[i] else centre[j] + kept[i] / stretch[j]
            tail[i] = (shift * kept[i] if radius else curvature[i] * offset[i]) / unit
        _set_heads(ball, block)


@entry
def _project_in_basis(
    ball: _BallData, y: Input, basis: InputTable, spectrum: Input, floor: float, x: Array, z: Array,
    work: Array,
) -> None:  # fmt: skip
    """Project onto a round ball in H's eigenbasis, in O(d r), as the ball is rotation invariant.

    The component outside the basis has a single weight, and so keeps its direction.
    """
    (rank, n), centre = basis.shape, ball.centre
    along = work[: rank + 1]
    curvature = work[rank + 1 : 2 * rank + 2]
    kept = work[2 * rank + 2 : 3 * rank + 3]
    for j in range(n):
        x[j] = y[j] - centre[j]
    dgemv(TRANSPOSED, n, rank, 1.0, basis, n, x, 1, 0.0, along, 1)
    along[rank], scale = 0.0, max(largest(spectrum), floor)
    if rank < n:
        dgemv(PLAIN, n, rank, -1.0, basis, n, along, 1, 1.0, x, 1)
        along[rank] = norm(x)
    for i in range(rank + 1):
        curvature[i] = (spectrum[i] if i < rank else floor) / scale
    shift = _onto_sphere(along, curvature, ball.radii[0], norm(centre), kept)
    if shift == 0 and kept[rank] == along[rank]:
        copy(y, x)
        return
    share = kept[rank] / along[rank] if along[rank] else 0.0
    for j in range(n):
        x[j] *= share
    dgemv(PLAIN, n, rank, 1.0, basis, n, kept, 1, 1.0, x, 1)
    for i in range(n):
        j = ball.columns[i]
        z[ball.head + ball.heads + i] = shift * x[j] * ball.stretch[j] / ball.units[0]
    axpy(1.0, centre, x)
    _set_heads(ball, z[ball.head :])


@jit
def _set_heads(ball: _BallData, block: Array) -> None:
    fill(block[: ball.heads], norm(block[ball.heads :]) / math.sqrt(ball.heads))


@jit
def _onto_sphere(p: Array, weights: Array, radius: float, rounding: float, x: Array) -> float:
    """Project p onto a ball at the origin. x is weights * p / (weights + shift); returns the shift.

    1 / length is concave in the shift and nearly linear, so Newton's method on this secular
    equation converges from 0 in a few steps (More and Sorensen, 1983). Entries of zero weight
    shrink first.
    """
    copy(p, x)
    # On the boundary, the roots below would turn rounding of 1e-16 into a move of 1e-8.
    if norm(p) <= radius + 4 * EPS * (radius + rounding):
        return 0.0
    for j in range(len(p)):
        x[j] = p[j] if weights[j] > tol.TINY and radius else 0.0
    length, shift = norm(x), 0.0
    if length <= radius:
        for j in range(len(p)):
            x[j] = p[j] - x[j]
        share = math.sqrt(radius - length) * math.sqrt(radius + length) / norm(x)
        for j in range(len(p)):
            x[j] = p[j] if x[j] == 0 else share * x[j]
        return 0.0
    for _ in range(tol.ROOT_STEPS):
        if not length > radius * (1 + 4 * EPS):
            break
        shift += (length / radius - 1) / _rate(x, weights, shift, 1 / length)
        for j in range(len(p)):
            x[j] = p[j] * (weights[j] / (weights[j] + shift))
        length = norm(x)
    return shift


@jit_sum
def _rate(x: Array, weights: Array, shift: float, unit: float) -> float:
    rate = 0.0
    for j in range(len(x)):
        rate += (x[j] * unit) ** 2 / (weights[j] + shift + tol.TINY)
    return rate
