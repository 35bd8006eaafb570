"""Baselines for AdaGrad, on the same sets and projections."""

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
    """Online projected gradient descent, with the step size eta / sqrt(t).

    Round t takes the step::

        y = x - eta g / sqrt(t)
        x = argmin over K of |x - y|^2 / 2 + eta r(x) / sqrt(t)

    Without r, this is the method of Zinkevich (2003). The regret after T rounds is at most::

        D^2 sqrt(T) / (2 eta) + sum of eta |g|^2 / (2 sqrt(t))

    D is the diagonal of K's bounding box. The bound counts ``r(x_{t+1})`` in round t.

    Parameters
    ----------
    K : ConvexSet
        The feasible set.
    eta : float
        The first step size: positive, in the units of x divided by those of g.
    x0 : array_like, dict or list, optional
        The starting point, in K. The default is the point of K nearest the origin.
    regularizer : cvxpy.Expression, optional
        A convex scalar r(x) in any of K's variables.
    """

    __slots__ = ("_eta", "_euclidean", "_weighted_squares")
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
        self._euclidean, self._weighted_squares = Diagonal(np.ones(len(self._x))), 0.0
        if self._built_in:
            self._tally = None  # the closed-form bound holds, so no certificate is needed

    @property
    def eta(self) -> float:
        """The first step size. Round t uses eta / sqrt(t)."""
        return self._eta

    @property
    def H(self) -> Any:
        """The Euclidean metric, in the form that `ConvexSet.project` takes."""
        return self._euclidean.laid_out(self._space)

    def update(self, g: Array) -> Array:
        rate, H = self._eta / math.sqrt(self._t + 1), self._euclidean
        penalty = 0.0 if self._projector.regularizer is None else rate
        x = self._project(descended(self._x, rate, g, H), H, penalty)
        self._weighted_squares += rate * float(g.dot(g))
        return x

    def _step_size(self) -> float:
        return self._eta / math.sqrt(self._t or 1)

    def _bound_terms(self) -> tuple[float, float] | None:
        return (
            (math.sqrt(self._t) / (2 * self._eta), self._weighted_squares / 2)
            if self._built_in
            else None
        )

    def _saved(self) -> dict[str, Any]:
        return super()._saved() | {"eta": self._eta, "energy": self._weighted_squares}

    @classmethod
    def _restored(
        cls, K: ConvexSet, regularizer: cp.Expression | None, values: dict[str, Any]
    ) -> Self:
        learner = object.__new__(cls)
        OnlineGradientDescent.__init__(learner, K, values["eta"], None, regularizer)
        learner._weighted_squares = values["energy"]
        return learner


class OnlineNewtonStep(Learner):
    """The online Newton step of Hazan, Agarwal and Kale (2007), for exp-concave losses.

    With G the sum of g g' over the gradients so far, the newest included, a step is::

        A = eps^2 I + G
        y = x - eta inv(A) g
        x = argmin over K of (x - y)' A (x - y)

    The paper's gamma is 1 / eta, and its epsilon is eps^2.

    Parameters
    ----------
    K : ConvexSet
        The feasible set.
    eta : float
        The step size, which is positive.
    eps : float
        The root of A's initial diagonal: positive, in the units of g.
    x0 : array_like, dict or list, optional
        The starting point, in K. The default is the point of K nearest the origin.
    """

    __slots__ = ("_eta", "_history")
    _built_in, _family = True, "OnlineNewtonStep"

    def __init__(self, K: ConvexSet, eta: float, eps: float = 1.0, x0: Point | None = None) -> None:
        self._eta = as_number(eta, "eta")
        super().__init__(K, x0)
        self._history = FullHistory.empty(len(self._x), as_number(eps, "eps"))

    @property
    def eta(self) -> float:
        """The step size."""
        return self._eta

    @property
    def H(self) -> Any:
        """The metric A of the last step, in the form that `ConvexSet.project` takes."""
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
