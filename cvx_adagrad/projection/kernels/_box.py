"""Boxes."""

import numpy as np

from ..._arrays import Array
from ..._loops import fill
from ..._native import Callback, Input, Struct, entry
from .._bounds import Bounds, add_bound_multiplier, box_argmax, box_support
from .._form import ConicForm
from .._objective import Answer, Objective
from ._kernel import Kernel, Problem


class _BoxTask(Struct):
    data: Bounds
    problem: Problem
    alike: int  # this many leading entries have equal bounds; reading one saves cache misses


@Callback
def _whole(task: _BoxTask, unused: float) -> None:
    p = task.problem
    fill(p.z, 0.0)
    _clip(task.data, p.y, p.weights, p.scale, p.u, p.z)


@Callback
def _partial(task: _BoxTask, unused: float) -> None:
    p, lower, upper = task.problem, task.data.lower, task.data.upper
    x, y, at, alike = p.u, p.y, p.at, np.uint32(task.alike)
    for k in range(p.count):
        j = at[k] if at[k] >= alike else np.uint32(0)
        x[k] = min(max(y[k], lower[j]), upper[j])


class Box(Kernel):
    """{lower <= x <= upper}. The projection is the same under all weights."""

    name, whole, partial, resting = "box", _whole, _partial, np.empty(0)

    def __init__(self, bounds: Bounds) -> None:
        self.bounds = bounds

    def task(self, problem: Problem) -> Struct:
        lower, upper = self.bounding_box()
        alike = np.append((lower == lower[0]) & (upper == upper[0]), False).argmin()
        return _BoxTask(data=self.bounds, problem=problem, alike=alike)

    def solve(
        self, form: ConicForm, objective: Objective, last: Answer | None, work: Array
    ) -> Answer | None:
        if not len(objective.weights):
            return None
        x, z = np.empty(form.visible), np.zeros(len(form.b))
        _clip(self.bounds, objective.y, objective.weights, objective.scale, x, z)
        return Answer(x, z, self.name)

    def support(self, direction: Array) -> float:
        return box_support(direction, *self.bounding_box())

    def argmax(self, direction: Array) -> Array:
        return box_argmax(direction, self.bounds)

    def bounding_box(self) -> tuple[Array, Array]:
        return self.bounds.lower, self.bounds.upper


@entry
def _clip(bounds: Bounds, y: Input, weights: Input, scale: float, x: Array, z: Array) -> None:
    for j in range(len(y)):
        x[j] = min(max(y[j], bounds.lower[j]), bounds.upper[j])
    for j in range(len(y) if len(z) else 0):
        add_bound_multiplier(bounds, j, x[j], weights[j] / scale * (y[j] - x[j]), z)
