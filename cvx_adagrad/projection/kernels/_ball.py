"""Euclidean balls, and ellipsoids along the axes."""

import math

import numpy as np

from ... import _arrays
from ..._arrays import EPS, Array
from ..._lapack import PLAIN, TRANSPOSED, dgemv
from ..._loops import axpy, copy, fill, largest, norm
from ..._native import Callback, Index, Input, InputTable, Struct, entry, index, jit
from ...metrics import Spectral
from .. import _tolerances as tol
from .._bounds import Bounds, hold
from .._form import ConicForm, add_up
from .._objective import Answer, Objective
from ..cones import Rotated, SecondOrder
from ._kernel import NormBall, Problem


class _Data(Struct):
    bounds: Bounds
    centre: Array
    stretch: Array  # signed, and 0 for entries that only their bounds limit
    radius: float
    row: Index  # of each entry in the block
    head: int  # the block's first row, and how many constant rows it starts with
    heads: int
    unit: float  # the block's multiple of our rows


class _Task(Struct):
    data: _Data
    problem: Problem


@Callback
def _whole(task: _Task, unused: float) -> None:
    p = task.problem
    fill(p.z, 0.0)
    _project(task.data, p.y, p.weights, p.scale, p.u, p.z, p.work)


class Ball(NormBall):
    """{|stretch * (x - centre)| <= radius}."""

    name, scratch, whole = "ball", 6, _whole

    def __init__(self, data: _Data) -> None:
        super().__init__(data.bounds, data.centre, data.stretch, data.radius, _arrays.norm)
        self._data = data
        self.round = bool((abs(data.stretch) == 1).all())

    @classmethod
    def recognise(cls, form: ConicForm, bounds: Bounds) -> "Ball | None":
        """One block with a constant head, whose other rows have one entry of x each."""
        (cone, *others), head, size = form.cones.curved, form.cones.linear, form.visible
        if others or cone.count > 1 or not isinstance(cone, SecondOrder):
            return None
        heads, tail = 1 + isinstance(cone, Rotated), form.A.where(form.A.row >= head)
        rows = np.arange(head + heads, form.cones.size)
        if not len(rows) or not np.array_equal(tail.row, rows) or form.b[head] < 0:
            return None
        if np.bincount(tail.column).max() > 1:
            return None
        unit = abs(tail.value).max()
        data = _Data(
            bounds=bounds,
            centre=add_up(tail.column, form.b[rows] / tail.value, size),
            stretch=add_up(tail.column, tail.value / unit, size),
            radius=math.sqrt(heads) * form.b[head] / unit,  # presolve has made two heads equal
            row=index(add_up(tail.column, rows, size)),
            head=head,
            heads=heads,
            unit=unit,
        )
        ball = cls(data)
        return None if ball.is_cut_by_bounds() else ball

    def _unit_argmax(self, direction: Array) -> Array:
        return direction / _arrays.norm(direction)

    def task(self, problem: Problem) -> Struct:
        return _Task(data=self._data, problem=problem)

    def solve(
        self, form: ConicForm, objective: Objective, last: Answer | None, work: Array
    ) -> Answer | None:
        metric, size = objective.metric, form.visible
        x, z = np.empty(size), np.zeros(len(form.b))
        if len(objective.weights):
            _project(self._data, objective.y, objective.weights, objective.scale, x, z, work)
        elif self.round and isinstance(metric, Spectral) and self._data.radius:
            _project_in_basis(
                self._data, objective.y, metric.basis, metric.spectrum, metric.floor, x, z, work
            )
        else:
            return None
        return Answer(x, z, self.name)


@entry
def _project(
    ball: _Data, y: Input, weights: Input, scale: float, x: Array, z: Array, work: Array
) -> None:
    n, bounds, stretch, centre = len(y), ball.bounds, ball.stretch, ball.centre
    offset, stiffness, kept, rounding = work[:n], work[n : 2 * n], work[2 * n : 3 * n], 0.0
    for j in range(n):
        offset[j] = stretch[j] * (y[j] - centre[j])
        stiffness[j] = weights[j] / scale / (stretch[j] * stretch[j]) if stretch[j] else 1.0
        rounding += abs(stretch[j] * centre[j])
    shift = _onto_sphere(offset, stiffness, ball.radius, rounding / math.sqrt(n), kept)
    for j in range(n):
        if stretch[j] == 0:
            x[j] = min(max(y[j], bounds.lower[j]), bounds.upper[j])
            hold(bounds, j, x[j], weights[j] / scale * (y[j] - x[j]), z)
        else:
            x[j] = y[j] if kept[j] == offset[j] else centre[j] + kept[j] / stretch[j]
            force = shift * kept[j] if ball.radius else stiffness[j] * offset[j]
            z[ball.row[j]] = force / ball.unit
    _set_heads(ball, z)


@entry
def _project_in_basis(
    ball: _Data, y: Input, basis: InputTable, spectrum: Input, floor: float, x: Array, z: Array,
    work: Array,
) -> None:  # fmt: skip
    """A round ball looks the same in every orthonormal basis, so this takes O(d r).

    What the basis does not span has one weight, and so keeps its direction.
    """
    (rank, n), centre = basis.shape, ball.centre
    along = work[: rank + 1]
    stiffness = work[rank + 1 : 2 * rank + 2]
    kept = work[2 * rank + 2 : 3 * rank + 3]
    for j in range(n):
        x[j] = y[j] - centre[j]
    dgemv(TRANSPOSED, n, rank, 1.0, basis, n, x, 1, 0.0, along, 1)
    along[rank], scale = 0.0, max(largest(spectrum), floor)
    if rank < n:
        dgemv(PLAIN, n, rank, -1.0, basis, n, along, 1, 1.0, x, 1)
        along[rank] = norm(x)
    for i in range(rank + 1):
        stiffness[i] = (spectrum[i] if i < rank else floor) / scale
    shift = _onto_sphere(along, stiffness, ball.radius, norm(centre), kept)
    if shift == 0 and kept[rank] == along[rank]:
        copy(y, x)
        return
    share = kept[rank] / along[rank] if along[rank] else 0.0
    for j in range(n):
        x[j] *= share
    dgemv(PLAIN, n, rank, 1.0, basis, n, kept, 1, 1.0, x, 1)
    for j in range(n):
        z[ball.row[j]] = shift * x[j] * ball.stretch[j] / ball.unit
    axpy(1.0, centre, x)
    _set_heads(ball, z)


@jit
def _set_heads(ball: _Data, z: Array) -> None:
    tail = ball.head + ball.heads
    fill(z[ball.head : tail], norm(z[tail:]) / math.sqrt(ball.heads))


@jit
def _onto_sphere(p: Array, weights: Array, radius: float, rounding: float, x: Array) -> float:
    """Project p onto a ball at the origin. x is weights * p / (weights + shift); returns the shift.

    1 / length is concave in the shift and nearly linear, so Newton's method rises to the root from
    0 in a few steps (More and Sorensen, 1983). Entries without weight give way first.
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
        unit, rate = 1 / length, 0.0
        for j in range(len(p)):
            rate += (x[j] * unit) ** 2 / (weights[j] + shift + tol.TINY)
        shift += (length / radius - 1) / rate
        for j in range(len(p)):
            x[j] = p[j] * (weights[j] / (weights[j] + shift))
        length = norm(x)
    return shift
