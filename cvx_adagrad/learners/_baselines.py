"""The usual rivals of AdaGrad, on the same sets and projections."""

import math

import numpy as np

from .._arrays import Array
from .._inputs import as_number
from .._space import Point
from ..metrics import Diagonal, FullHistory, Metric
from ..sets import ConvexSet
from ._learner import Learner


class OnlineGradientDescent(Learner):
    """x <- the Euclidean projection of x - eta g / sqrt(t) (Zinkevich, 2003).

    The regret is at most D^2 sqrt(T) / (2 eta) + sum of eta |g|^2 / (2 sqrt(t)), where D is the
    diagonal of K's bounding box.

    Parameters
    ----------
    K : ConvexSet
    eta : float
        In the units of x over those of g.
    x0 : array_like, dict or list, optional
    """

    def __init__(self, K: ConvexSet, eta: float, x0: Point | None = None) -> None:
        super().__init__(K, as_number(eta, "eta"), x0)
        self._euclidean, self._energy = Diagonal(np.ones(len(self._x))), 0.0

    def _next_point(self, g: Array) -> Array:
        rate = self._eta / math.sqrt(self._t + 1)
        x = self._descend(rate, g, self._euclidean)
        self._energy += rate * g.dot(g)
        return x

    @property
    def step_size(self) -> float:
        return self._eta / math.sqrt(self._t or 1)

    def bound_terms(self) -> tuple[float, float]:
        return math.sqrt(self._t) / (2 * self._eta), float(self._energy) / 2


class OnlineNewtonStep(Learner):
    """With A = eps^2 I + sum of g g': x <- the projection of x - eta A^-1 g in the metric A.

    This is the method of Hazan, Agarwal and Kale (2007) for exp-concave losses. Their gamma is
    1 / eta, and their epsilon is eps^2.

    Parameters
    ----------
    K : ConvexSet
    eta : float
    eps : float
        Positive, in the units of g.
    x0 : array_like, dict or list, optional
    """

    def __init__(self, K: ConvexSet, eta: float, eps: float = 1.0, x0: Point | None = None) -> None:
        super().__init__(K, as_number(eta, "eta"), x0)
        self._history = FullHistory.empty(len(self._x), as_number(eps, "eps"))

    def _next_point(self, g: Array) -> Array:
        history = self._history.including(g)
        A = history.metric.squared()
        x = self._descend(self._eta, g, A)
        self._history = history
        return x

    def _current_metric(self) -> Metric:
        return self._history.metric.squared()
