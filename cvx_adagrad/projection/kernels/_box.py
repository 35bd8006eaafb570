"""Boxes."""

import numpy as np

from ..._arrays import Array
from ..._native import Input, entry
from .._bounds import Bounds, box_argmax, box_support, hold
from .._form import ConicForm
from .._objective import Answer, Objective
from ._kernel import Kernel


class Box(Kernel):
    """{lower <= x <= upper}. The projection is the same under all weights."""

    name = "box"

    def __init__(self, bounds: Bounds) -> None:
        self.bounds = bounds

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
        hold(bounds, j, x[j], weights[j] / scale * (y[j] - x[j]), z)
