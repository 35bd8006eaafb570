"""AdaGrad with projections in its own metric."""

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Array, peak
from .._inputs import as_choice, as_number
from ..errors import InputError
from ..metrics import HISTORIES, Diagonal, History
from ..sets import ConvexSet
from ._learner import Learner

_AUTO_EPS = 1e-4


class AdaGrad(Learner):
    """AdaGrad on a convex set (Duchi, Hazan and Singer, 2011).

    With G the sum of g g' over the gradients so far, the newest included, a step is::

        H = diag(sqrt(eps^2 + G_jj))   or   (eps^2 I + G)^(1/2)
        y = x - eta pinv(H) g
        x = argmin over K of (x - y)' H (x - y) / 2 + eta r(x)

    Parameters
    ----------
    K : ConvexSet
    eta : float
        The step size, in the units of x.
    metric : {"diagonal", "full"}
    eps : float or "auto"
        Squared under the root, like ``initial_accumulator_value=eps**2`` in PyTorch and Optax.
        "auto" is 1e-4 times the largest entry of the first non-zero gradient. With 0, H may be
        singular: ties go to the point nearest y, and K must be bounded or polyhedral.
    x0 : array_like, optional
        A point of K. The default is the one nearest the origin.
    regularizer : cvxpy.Expression, optional
        A convex scalar r(x) in K's variable. It needs eps > 0.

    Examples
    --------
    >>> x = cp.Variable(2)
    >>> opt = AdaGrad(ConvexSet(x, [cp.abs(x) <= 1]), eta=0.25, eps=0)
    >>> opt.step([2, 0])
    array([-0.25,  0.  ])
    """

    def __init__(
        self,
        K: ConvexSet,
        eta: float,
        metric: str = "diagonal",
        eps: float | str = "auto",
        x0: ArrayLike | None = None,
        regularizer: cp.Expression | None = None,
    ) -> None:
        self._eta = as_number(eta, "eta")
        self._metric = as_choice(metric, HISTORIES, "metric")
        if isinstance(eps, str) and eps != "auto":
            raise InputError(f"`eps` must be 'auto' or a number >= 0, not {eps!r}.")
        fixed_eps = None if isinstance(eps, str) else as_number(eps, "eps", zero_ok=True)
        super().__init__(K, x0, regularizer)
        self._regularizer = regularizer
        self._penalty = 0.0 if regularizer is None else self._eta
        if fixed_eps == 0:
            if regularizer is not None:
                raise InputError(
                    "A `regularizer` needs eps > 0: it would take infinite steps in the directions "
                    "that no gradient has touched."
                )
            K.geometry.check_singular_metric()
        self._history = None if fixed_eps is None else self._empty_history(fixed_eps)

    @property
    def eta(self) -> float:
        return self._eta

    @property
    def metric(self) -> str:
        return self._metric

    @property
    def eps(self) -> float | str:
        """The eps in use. It reads "auto" until the first non-zero gradient has fixed it."""
        return "auto" if self._history is None else self._history.eps

    @property
    def regularizer(self) -> cp.Expression | None:
        return self._regularizer

    def _next_point(self, g: Array) -> Array:
        history = self._history
        if history is None:
            if not g.any():  # stay put, unless the set has moved
                return self._descend(g, Diagonal(np.ones(len(g))))
            history = self._empty_history(_AUTO_EPS * peak(g))
        history = history.including(g)
        H = history.metric
        x = self._descend(self._eta * H.solve(g), H, self._penalty)
        self._history = history
        return x

    def _empty_history(self, eps: float) -> History:
        return HISTORIES[self._metric].empty(len(self._x), eps)
