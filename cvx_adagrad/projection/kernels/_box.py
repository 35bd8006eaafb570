"""Boxes, with or without an l1 regulariser."""

import numpy as np

from ..._arrays import Array, clip
from ...metrics import Diagonal, Metric
from .._route import Memory
from ._base import Kernel, box_support


class Box(Kernel):
    """{lower <= x <= upper}. The projection is the same under all weights."""

    name = "box"

    def __init__(self, lower: Array, upper: Array) -> None:
        self.lower, self.upper = lower, upper

    def project(self, y: Array, metric: Metric, penalty: float, memory: Memory) -> Array | None:
        x = clip(y, self.lower, self.upper)
        return x if type(metric) is Diagonal or not np.count_nonzero(x != y) else None

    def support(self, direction: Array) -> float:
        return box_support(direction, self.lower, self.upper)

    def bounding_box(self) -> tuple[Array, Array]:
        return self.lower, self.upper


class SoftThreshold:
    """A box with the regulariser sum(slopes * |x - centre|), one coordinate at a time."""

    name = "soft-threshold"

    def __init__(self, lower: Array, upper: Array, centre: Array, slopes: Array) -> None:
        self.lower, self.upper, self.centre, self.slopes = lower, upper, centre, slopes

    def project(self, y: Array, metric: Metric, penalty: float, memory: Memory) -> Array | None:
        if type(metric) is not Diagonal:
            return None
        reach = self.slopes * penalty / metric.weights
        return clip(clip(self.centre, y - reach, y + reach), self.lower, self.upper)
