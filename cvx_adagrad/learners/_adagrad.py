"""AdaGrad with projections in its own metric."""

import copy
import math
import os
from typing import Any, Self

import cvxpy as cp

from .._arrays import Array, clip, peak
from .._inputs import as_choice, as_number_or_auto
from .._space import Point
from ..errors import CheckpointError, InputError
from ..metrics import HISTORIES, DiagonalHistory, History, Metric, sum_of
from ..sets import ConvexSet, Projection, as_set, describe
from . import _checkpoint
from ._learner import Learner, descended, diameter
from ._sparse import Clip, SparseGradient

_AUTO_EPS = 1e-4


class AdaGrad(Learner):
    """AdaGrad on a convex set (Duchi, Hazan and Singer, 2011).

    With G the sum of g g' over the gradients so far, the newest included, a step is::

        H = diag(sqrt(eps^2 + G_jj))   or   (eps^2 I + G)^(1/2)
        y = x - eta pinv(H) g
        x = argmin over K of (x - y)' H (x - y) / 2 + eta r(x)

    The regret is at most D^2 tr(H) / (2 eta) + eta tr(H at eps = 0). D is the largest side of K's
    bounding box for the diagonal metric, and the box's diagonal for the full one. With a
    regulariser, this bounds the regret in which round t is charged r(x_{t+1}), from the first
    non-zero gradient on if eps is "auto".

    A complex entry counts as two real ones. In the diagonal metric they share one weight, whose
    G_jj is the sum of |g_j|^2.

    Parameters
    ----------
    K : ConvexSet
    eta : float or "auto"
        The step size, in the units of x. "auto" is D / sqrt(2), which minimises `regret_bound`.
    metric : {"diagonal", "full"}
    eps : float or "auto"
        Squared under the root, like ``initial_accumulator_value=eps**2`` in PyTorch and Optax.
        "auto" is 1e-4 times the largest entry of the first non-zero gradient. With 0, H may be
        singular: ties go to the point nearest y, and K must be bounded or polyhedral.
    x0 : array_like, dict or list, optional
        A point of K. The default is the one nearest the origin.
    regularizer : cvxpy.Expression, optional
        A convex scalar r(x) in any of K's variables. It needs eps > 0.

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
        eta: float | str,
        metric: str = "diagonal",
        eps: float | str = "auto",
        x0: Point | None = None,
        regularizer: cp.Expression | None = None,
    ) -> None:
        self._metric = as_choice(metric, HISTORIES, "metric")
        fixed_eps = as_number_or_auto(eps, "eps", zero_ok=True)
        # On a single point, where D is 0, every step size does the same.
        eta = as_number_or_auto(eta, "eta") or diameter(K, metric) / math.sqrt(2) or 1.0
        super().__init__(K, eta, x0, regularizer)
        self._penalty = 0.0 if regularizer is None else eta
        if metric == "full":
            K.geometry.check_full_metric()
        if fixed_eps == 0:
            if regularizer is not None:
                raise InputError(
                    "A `regularizer` needs eps > 0: it would take infinite steps in the directions "
                    "that no gradient has touched."
                )
            K.geometry.check_singular_metric()
        self._history = None if fixed_eps is None else self._empty_history(fixed_eps)
        self._paired = metric == "diagonal" and K.space.complex
        local = metric == "diagonal" and not self._paired
        self._box = self._projector.fixed_box() if local else None
        # After a local update, the coordinates of y that it changed; x and H are then ours alone.
        self._patch: SparseGradient | None = None

    @property
    def metric(self) -> str:
        return self._metric

    @property
    def eps(self) -> float | str:
        """The eps in use. It reads "auto" until the first non-zero gradient has fixed it."""
        return "auto" if self._history is None else self._history.eps

    def _next_point(self, g: Array) -> Array:
        history = self._history
        if history is None:
            if not g.any():  # stay put, unless the set has moved
                return self._projector.without_regularizer(self._x)
            history = self._empty_history(_AUTO_EPS * peak(self._space.moduli(g)))
        history = history.including(self._space.moduli(g) if self._paired else g)
        H = history.metric
        x = self._descend(self._eta, g, H, self._penalty)
        self._history, self._patch = history, None
        return x

    @property
    def local(self) -> bool:
        return self._box is not None

    def update(self, g: Array | SparseGradient) -> None:
        history = self._history
        if not (
            isinstance(g, SparseGradient) and self._box and isinstance(history, DiagonalHistory)
        ):
            return super().update(g)
        # On a box the coordinates do not interact, so the step is that of a short vector.
        at, (lower, upper) = g.positions, self._box
        if self._patch is None:
            self._x = self._x.copy()
            history = self._history = DiagonalHistory(history.eps, history.metric.weights.copy())
        y = self._x[at]
        if len(at):
            H = DiagonalHistory(history.eps, history.metric.weights[at]).including(g.values).metric
            y = descended(y, self._eta, g.values, H)
            self._x[at], history.metric.weights[at] = clip(y, lower[at], upper[at]), H.weights
        self._patch = SparseGradient(at, y)
        self._t += 1

    def last_projection(self) -> Any:
        if self._patch is None:
            return self._projector.last
        assert isinstance(self._history, DiagonalHistory)
        weights = self._history.metric.weights[self._patch.positions]
        return Clip(*self._patch, weights, self._projector.compiled)

    def explain(self) -> Projection:
        if self._patch is None:
            return super().explain()
        y = self._x.copy()
        y[self._patch.positions] = self._patch.values
        return self._K.explain(self._space.unflatten(y), self.H)

    @property
    def diameter(self) -> float:
        return diameter(self._K, self._metric)

    def bound_terms(self) -> tuple[float, float]:
        history = self._history
        if history is None:
            return 0.0, 0.0
        return history.metric.trace / (2 * self._eta), self._eta * sum_of(history.roots)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint to exactly this path. An earlier one stays whole until replaced."""
        regularized = self.regularizer is not None
        state = (self._x, self._t, self._eta, self._metric, self._history, regularized)
        _checkpoint.write(_checkpoint.State(*state, self._coordinates.labels), self._space, path)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], K: ConvexSet, regularizer: cp.Expression | None = None
    ) -> Self:
        """Continue from a checkpoint, given the same set and regulariser again.

        Raises
        ------
        CheckpointError
            If the file is damaged or of a newer format, or does not go with these arguments.
        """
        state = _checkpoint.read(path, as_set(K).space)
        if state.regularized != (regularizer is not None):
            advice = "with one. Pass it again" if state.regularized else "without. Leave it out"
            raise CheckpointError(f"The `regularizer` does not match: {path} was saved {advice}.")
        # A set with parameters may have moved on since.
        if not K.parameters and not K.geometry.contains(state.x, 1e-3 if K.solver else 1e-6):
            raise CheckpointError(
                f"The point in {path} is outside `K`. Was it saved on another set?"
            )
        eps = "auto" if state.history is None else state.history.eps
        learner = cls(K, state.eta, state.metric, eps, None, regularizer)
        learner._x, learner._t, learner._history = state.x, state.t, state.history
        learner._coordinates.labels = state.labels
        return learner

    def _empty_history(self, eps: float) -> History:
        return HISTORIES[self._metric].empty(len(self._x), eps)

    def _current_metric(self) -> Metric:
        return (self._history or self._empty_history(0.0)).metric

    def _fields(self) -> dict[str, str]:
        fields = {
            "metric": self._metric,
            "eps": "auto" if self.eps == "auto" else f"{self.eps:.6g}",
        }
        if self.regularizer is not None:
            fields["regularizer"] = describe(self.regularizer)
        return fields | super()._fields()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._patch is not None:  # joblib may hand over read-only maps of what we write into
            self._x, self._history = self._x.copy(), copy.deepcopy(self._history)

    def __copy__(self) -> Any:
        twin = super().__copy__()
        twin._x, twin._history = self._x.copy(), copy.deepcopy(self._history)
        return twin
