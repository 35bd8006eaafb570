"""What a method is asked to minimise, and what it gives back."""

from typing import NamedTuple

import numpy as np

from .._arrays import Array
from ..metrics import Diagonal, Metric
from . import _tolerances as tol
from ._form import ConicForm, Entries, add_up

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
    those of the user's objective. `rcond` is 1 / cond(H), and `scaled_rcond` is the same after H is
    scaled to a unit diagonal. For a full H, `diagonal` is set only if its entries differ widely.
    Without a metric the objective is linear, and y only hints at the size of x.
    """

    __slots__ = (
        "cost",
        "diagonal",
        "least_cost",
        "metric",
        "rcond",
        "scale",
        "scaled_rcond",
        "singular",
        "unit",
        "weights",
        "y",
    )  # fmt: skip

    def __init__(self, y: Array, metric: Metric | _Dense | None, cost: Array = NONE) -> None:
        self.y, self.metric, self.cost = y, metric, cost
        if metric is None:
            self.weights, self.scale, self.singular = np.zeros(len(y)), 1.0, True
            self.rcond, self.least_cost = 0.0, float(np.quantile(abs(cost[cost != 0]), 0.1))
        else:
            self.weights = metric.weights if type(metric) is Diagonal else NONE
            self.scale, self.singular = metric.largest, metric.singular
            self.rcond, self.least_cost = metric.smallest / self.scale, 0.0
        self.unit, self.diagonal, self.scaled_rcond = self.scale, self.weights, 1.0
        if self.weights is NONE:
            self.scaled_rcond = self.rcond
            if self.rcond < tol.NEAR and metric and not getattr(metric, "thin", self.singular):
                self._equilibrate(metric.array())

    def _equilibrate(self, matrix: Array) -> None:
        """A full metric may be ill-conditioned only because its entries have different units."""
        diagonal = matrix.diagonal()
        if diagonal.max() > tol.UNEVEN * diagonal.min() > 0:
            roots = np.sqrt(diagonal)
            values = np.linalg.eigvalsh(matrix / roots / roots[:, None])
            self.diagonal = diagonal.copy()
            self.scaled_rcond = max(values[0] / values[-1], self.rcond)

    def hessian(self, size: int) -> Entries:
        """H / scale, padded with zeros."""
        if self.weights is NONE and self.metric:
            return Entries.of(self.metric.array() / self.scale)._replace(shape=(size, size))
        each = np.arange(len(self.y))
        return Entries(each, each, self.weights / self.scale, (size, size))

    def with_cost(self, cost: Array) -> "Objective":
        return Objective(self.y, self.metric, cost)

    @classmethod
    def of(cls, form: ConicForm, y: Array, metric: Metric, penalty: float) -> "Objective":
        """The objective of a projection, given y and H over the user's entries."""
        largest = metric.largest
        if metric.smallest < tol.LEAST_RCOND * largest and type(metric) is Diagonal:
            metric = _narrowed(metric)
        if not tol.SAFE < largest < 1 / tol.SAFE:
            objective = cls.of(form, y, metric.normalised(), penalty / largest)
            objective.unit *= largest
            return objective
        if form.visible == len(y):
            return cls(y, metric, form.cost * (penalty / metric.largest) if penalty else NONE)
        objective = cls(*_merged(form, y, metric.normalised(), penalty / metric.largest))
        objective.unit *= metric.largest
        return objective


def _narrowed(metric: Diagonal) -> Diagonal:
    """The metric with each ratio of consecutive weights capped at 2^WIDEST_GAP, about 1e60.

    A larger ratio would not change the projection in floating point.
    """
    fractions, exponents = np.frexp(metric.weights)
    exponents[fractions == 0] = exponents[metric.weights.argmax()]
    levels, level = np.unique(exponents, return_inverse=True)
    excess = np.maximum(np.diff(levels) - tol.WIDEST_GAP, 0)
    lifts = np.append(excess[::-1].cumsum()[::-1], 0)
    return Diagonal(np.ldexp(fractions, exponents + lifts[level]))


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


def cold_start(form: ConicForm, x: Array) -> Answer:
    """At x, with no multipliers and the auxiliary variables at 0."""
    u = np.append(x, np.zeros(len(form.cost) - form.visible))
    return Answer(u, np.zeros(len(form.b)), "")
