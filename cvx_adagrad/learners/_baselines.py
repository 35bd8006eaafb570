"""The usual rivals of AdaGrad, on the same sets and projections."""

import math
from typing import Any, Self

import cvxpy as cp
import numpy as np

from .._arrays import Array
from .._inputs import as_number
from .._space import Point
from ..metrics import Diagonal, FullHistory
from ..sets import ConvexSet
from ._learner import Learner, descended


class OnlineGradientDescent(Learner):
    """x <- the minimiser over K of |x' - x|^2 / 2 + eta (<g, x'> + r(x')) / sqrt(t).

    Without r, this is the method of Zinkevich (2003). The regret is at most
    D^2 sqrt(T) / (2 eta) + sum of eta |g|^2 / (2 sqrt(t)), where D is the diagonal of K's bounding
    box, and round t is charged r(x_{t+1}).

    Parameters
    ----------
    K : ConvexSet
    eta : float
        In the units of x over those of g.
    x0 : array_like, dict or list, optional
    regularizer : cvxpy.Expression, optional
        A convex scalar r(x) in any of K's variables.
    """

    __slots__ = ("_energy", "_eta", "_euclidean")
    _built_in, _family = True, "OnlineGradientDescent"

    def __init__(
        self,
        K: ConvexSet,
        eta: float,
        x0: Point | None = None,
        regularizer: cp.Expression | None = None,
    ) -> None:
        self._eta, self._t = as_number(eta, "eta"), 0
        super().__init__(K, x0, regularizer)
        self._euclidean, self._energy = Diagonal(np.ones(len(self._x))), 0.0
        if self._built_in:
            self._tally = None  # the formula is proved

    @property
    def eta(self) -> float:
        return self._eta

    @property
    def H(self) -> Any:
        """The Euclidean metric, in the form that `ConvexSet.project` takes."""
        return self._euclidean.laid_out(self._space)

    def update(self, g: Array) -> Array:
        rate, H = self._eta / math.sqrt(self._t + 1), self._euclidean
        penalty = 0.0 if self._projector.regularizer is None else rate
        x = self._project(descended(self._x, rate, g, H), H, penalty)
        self._energy += rate * float(g.dot(g))
        return x

    def _step_size(self) -> float:
        return self._eta / math.sqrt(self._t or 1)

    def _bound_terms(self) -> tuple[float, float] | None:
        return (math.sqrt(self._t) / (2 * self._eta), self._energy / 2) if self._built_in else None

    def _saved(self) -> dict[str, Any]:
        return super()._saved() | {"eta": self._eta, "energy": self._energy}

    @classmethod
    def _restored(
        cls, K: ConvexSet, regularizer: cp.Expression | None, values: dict[str, Any]
    ) -> Self:
        learner = object.__new__(cls)
        OnlineGradientDescent.__init__(learner, K, values["eta"], None, regularizer)
        learner._energy = values["energy"]
        return learner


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

    __slots__ = ("_eta", "_history")
    _built_in, _family = True, "OnlineNewtonStep"

    def __init__(self, K: ConvexSet, eta: float, eps: float = 1.0, x0: Point | None = None) -> None:
        self._eta = as_number(eta, "eta")
        super().__init__(K, x0)
        self._history = FullHistory.empty(len(self._x), as_number(eps, "eps"))

    @property
    def eta(self) -> float:
        return self._eta

    @property
    def H(self) -> Any:
        """A, in the form that `ConvexSet.project` takes."""
        return self._history.metric.squared().laid_out(self._space)

    def update(self, g: Array) -> Array:
        history = self._history.including(g)
        A = history.metric.squared()
        x = self._project(descended(self._x, self._eta, g, A), A)
        self._history = history
        return x

    def _saved(self) -> dict[str, Any]:
        return super()._saved() | {"eta": self._eta} | self._history.saved()

    @classmethod
    def _restored(
        cls, K: ConvexSet, regularizer: cp.Expression | None, values: dict[str, Any]
    ) -> Self:
        learner = object.__new__(cls)
        OnlineNewtonStep.__init__(learner, K, values["eta"], values["eps"])
        learner._history = learner._history.restored(values)
        return learner
