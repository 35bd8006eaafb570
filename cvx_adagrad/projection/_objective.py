"""What a method is asked to minimise, and what it gives back."""

from typing import NamedTuple

import numpy as np

from .._arrays import Array
from ..metrics import Diagonal, Metric
from ._form import ConicForm, add_up

NONE = np.empty(0)  # in the place of a vector that an objective does not have


class Answer(NamedTuple):
    """A claim that u is the minimiser, with multipliers z for the rows of the form."""

    u: Array
    z: Array
    route: str
    step: float = 0.0  # an estimate of the error in x, relative to its size
    moved: bool = True  # False if x is known to be y


class _Dense(NamedTuple):
    """A metric that is known only as a matrix, and bounds on its eigenvalues."""

    matrix: Array
    smallest: float
    largest: float
    singular: bool

    def apply(self, v: Array) -> Array:
        return self.matrix.dot(v)

    def array(self) -> Array:
        return self.matrix


class Objective:
    """(x - y)' H (x - y) / (2 scale) + cost @ u, where x is the visible part of u.

    `scale` is H's largest eigenvalue, so that multipliers cannot overflow; times `unit`, they are
    those of the user's objective. Without a metric it is linear, and y only hints at x's size.
    """

    __slots__ = (
        "cost", "least_cost", "metric", "scale", "singular", "softness", "unit", "weights", "y",
    )  # fmt: skip

    def __init__(self, y: Array, metric: Metric | _Dense | None, cost: Array = NONE) -> None:
        self.y, self.metric, self.cost = y, metric, cost
        if metric is None:
            self.weights, self.scale, self.singular = np.zeros(len(y)), 1.0, True
            self.softness, self.least_cost = 0.0, float(np.quantile(abs(cost[cost != 0]), 0.1))
        else:
            self.weights = metric.weights if type(metric) is Diagonal else NONE
            self.scale, self.singular = metric.largest, metric.singular
            self.softness, self.least_cost = metric.smallest / self.scale, 0.0
        self.unit = self.scale

    def with_cost(self, cost: Array) -> "Objective":
        return Objective(self.y, self.metric, cost)

    @classmethod
    def of(cls, form: ConicForm, y: Array, metric: Metric, penalty: float) -> "Objective":
        """That of a projection, for y and H over the user's entries."""
        if (
            not 1e-150 < (largest := metric.largest) < 1e150
        ):  # products with H might leave the range
            objective = cls.of(form, y, metric.normalised(), penalty / largest)
            objective.unit *= largest
            return objective
        if form.visible == len(y):
            return cls(y, metric, form.cost * (penalty / metric.largest) if penalty else NONE)
        objective = cls(*_merged(form, y, metric.normalised(), penalty / metric.largest))
        objective.unit *= metric.largest
        return objective


def _merged(
    form: ConicForm, y: Array, metric: Metric, penalty: float
) -> tuple[Array, Diagonal | _Dense, Array]:
    """y, H and the cost over the visible columns, where some entries are one by declaration."""
    at, visible, cost = form.at, form.visible, form.cost * penalty
    mean, shares = np.empty(visible), np.ones(len(y))
    if isinstance(metric, Diagonal):
        weights = add_up(at, metric.weights, visible)
        shares = np.where(weights[at] > 0, metric.weights, 1.0)
    mean[at] = y
    mean += add_up(at, shares * (y - mean[at]), visible) / add_up(at, shares, visible)
    if isinstance(metric, Diagonal):
        return mean, Diagonal(weights), cost / weights.max() if penalty else NONE
    cost[:visible] += add_up(at, metric.apply(mean[at] - y), visible)
    pairs = (at[:, None] * visible + at).ravel()
    matrix = add_up(pairs, metric.array().ravel(), visible**2).reshape(visible, visible)
    return mean, _Dense(matrix, metric.smallest, 1.0, metric.singular), cost if cost.any() else NONE
