"""AdaGrad with projections in its own metric, and its variants."""

import copy
import math
from typing import Any, NamedTuple, Self

import cvxpy as cp
import numpy as np

from .._arrays import Array, peak
from .._inputs import as_choice, as_count, as_number, as_number_or_auto
from .._space import Point
from ..errors import CheckpointError, InputError, ProjectionError
from ..metrics import Diagonal, DiagonalHistory, FullHistory, History, Metric
from ..sets import CompiledSet, Compiler, ConvexSet, Projection
from . import _step_size, _stepper
from ._bounds import Tally, diameter
from ._learner import Learner, descended
from ._sparse import LEAST_SHARED, Gradient, Snapshots, SparseGradient
from ._step_size import ETA, REACH
from ._stepper import Stepper

AUTO_EPS = 1e-4  # eps="auto", relative to the largest entry of the first non-zero gradient


class Variant(NamedTuple):
    """The options that select a variant of AdaGrad. The defaults are the plain method."""

    metric: str = "diagonal"
    update: str = "mirror"
    decay: float = 1.0
    rank: int | None = None


class AdaGrad(Learner):
    """AdaGrad on a convex set (Duchi, Hazan and Singer, 2011).

    With G the sum of g g' over the gradients so far, the newest included, a step is::

        H = diag(sqrt(eps^2 + G_jj))   or   (eps^2 I + G)^(1/2)
        y = x - eta pinv(H) g
        x = argmin over K of (x - y)' H (x - y) / 2 + eta r(x)

    With a fixed eta and none of the variants, the regret is at most::

        D^2 tr(H) / (2 eta) + eta tr(H at eps = 0)

    D is the largest side of K's bounding box for the diagonal metric, and the box's diagonal for
    the full one. With a regulariser, this bound counts ``r(x_{t+1})`` in round t, from the first
    non-zero gradient on if eps or eta is "auto".

    A complex entry counts as two real ones. In the diagonal metric they share one weight, whose
    ``G_jj`` is the sum of ``|g_j|^2``.

    Parameters
    ----------
    K : ConvexSet
        The feasible set.
    eta : "auto", float or "worst-case"
        The step size: a positive number, in the units of x. "auto" starts tiny and grows with the
        distance travelled. "worst-case" is D / sqrt(2), which minimises the bound above.
    metric : {"diagonal", "full", "sketch"}
        "diagonal" is the first H above, and "full" the second. "sketch" is the full metric with G
        replaced by a frequent-directions sketch, plus the sketch's total shrinkage times I. It
        equals "full" while the gradients' rank is below `rank`.
    eps : float or "auto"
        Added under the square root, like ``initial_accumulator_value=eps**2`` in PyTorch and Optax.
        "auto" is 1e-4 times the largest entry of the first non-zero gradient. With 0, H may be
        singular: ties go to the point nearest y, and K must be bounded or polyhedral.
    x0 : array_like, dict or list, optional
        The starting point, in K. The default is the point of K nearest the origin. If mixed units
        keep that projection from being verified, distance is measured in the set's own units.
    regularizer : cvxpy.Expression, optional
        A convex scalar r(x) in any of K's variables, added to every step. It needs eps > 0.
    update : {"mirror", "dual"}
        "mirror" is the mirror descent step above. "dual" is dual averaging, in which
        ``y = x_1 - eta pinv(H) (g_1 + ... + g_t)`` and r is multiplied by t.
    decay : float
        In (0, 1]. G is multiplied by it before each gradient is added, as in RMSProp. It must be
        1 with ``update="dual"``.
    rank : int, optional
        The rank of the sketch, which takes O(d rank) memory for d coordinates.

    Examples
    --------
    >>> x = cp.Variable(2)
    >>> opt = AdaGrad(ConvexSet(x, [cp.abs(x) <= 1]), eta=0.25, eps=0)
    >>> opt.step([2, 0])
    array([-0.25,  0.  ])
    """

    __slots__ = (
        "_dual_sums", "_eta", "_history", "_may_compile", "_paired", "_rule", "_snapshots",
        "_start", "_stepper", "_target", "_variant",
    )  # fmt: skip
    _built_in, _family = True, "AdaGrad"

    def __init__(
        self,
        K: ConvexSet,
        eta: float | str = "auto",
        metric: str = "diagonal",
        eps: float | str = "auto",
        x0: Point | None = None,
        regularizer: cp.Expression | None = None,
        *,
        update: str = "mirror",
        decay: float = 1.0,
        rank: int | None = None,
    ) -> None:
        variant = self._variant = _as_variant(metric, update, decay, rank)
        fixed_eps = as_number_or_auto(eps, "eps", zero_ok=True)
        self._eta, self._rule = _as_eta(eta, K, metric), np.empty(0)
        # Dual averaging's sums of eta g and of eta.
        self._dual_sums: tuple[Array, float] | None = None
        super().__init__(K, x0, regularizer)
        if metric == "full" or (metric == "sketch" and fixed_eps == 0):
            K._geometry.check_full_metric()
        if fixed_eps == 0:
            if regularizer is not None:
                raise InputError(
                    "A `regularizer` needs eps > 0: it would take infinite steps in the directions "
                    "that no gradient has touched."
                )
            K._geometry.check_singular_metric()
        self._history = None if fixed_eps is None else self._empty_history(fixed_eps)
        self._start = self._x
        if update == "dual":
            self._dual_sums = np.zeros(len(self._x)), 0.0
        if self._eta and self._built_in and variant[1:] == Variant()[1:]:
            self._tally = None  # the closed-form bound holds, so no certificate is needed
        self._paired = metric == "diagonal" and K._space.complex
        self._may_compile = self._built_in and variant[:2] == Variant()[:2] and not self._paired
        # While a stepper exists, it owns the point, the weights and the sums, and counts rounds.
        self._stepper: Stepper | None = None
        self._snapshots: Snapshots | None = None
        self._target: Array | None = None  # the y of the last step, if a stepper took it

    @property
    def t(self) -> int:
        """The number of rounds done."""
        return self._t if self._stepper is None else self._t + self._stepper.rounds

    @property
    def eta(self) -> float | str:
        """The last step size. An adaptive one is "auto" until the first non-zero gradient."""
        return self._eta or (self._rule.item(ETA) if len(self._rule) else "auto")

    @property
    def metric(self) -> str:
        """The kind of metric, which is "diagonal", "full" or "sketch"."""
        return self._variant.metric

    @property
    def eps(self) -> float | str:
        """The eps in use. It reads "auto" until the first non-zero gradient has fixed it."""
        return "auto" if self._history is None else self._history.eps

    @property
    def H(self) -> Any:
        """The metric of the last step, in the form that `ConvexSet.project` takes."""
        return (self._history or self._empty_history(0.0)).metric.laid_out(self._space)

    def update(self, g: Array) -> Array:
        """Return the next point, given the gradient at `point`. Both are flat.

        It accumulates the metric, steps and projects, and changes the learner's state only once all
        three have succeeded. Call `step` rather than this method.
        """
        history, rule, dual_sums = self._history, self._rule, self._dual_sums
        if (history is None or not (self._eta or len(rule))) and not g.any():
            x = self._projector.without_regularizer(self._x)  # stay put, unless the set has moved
            self._dual_sums = dual_sums and (dual_sums[0], dual_sums[1] + self._eta)
            return x
        if history is None:
            history = self._empty_history(AUTO_EPS * peak(self._space.moduli(g)))
        decay = self._variant.decay
        history = history.including(self._space.moduli(g) if self._paired else g, decay)
        if self._eta:
            return self._move(g, history, self._eta, rule)
        rule = rule if len(rule) else self._first_rule(g, history.metric)
        while True:
            next_rule = rule.copy()
            eta = _step_size.update_eta(
                next_rule, g, self._x, self._start, history.metric.largest, decay
            )
            try:
                return self._move(g, history, eta, next_rule)
            except ProjectionError:
                if (longer := _step_size.lengthened(rule, self._K._geometry)) is None:
                    raise
                rule = longer

    def _move(self, g: Array, history: History, eta: float, rule: Array) -> Array:
        """Take the step and project. On success, store the new history, rule and sums."""
        x, H, dual_sums = self._x, history.metric, self._dual_sums
        if dual_sums is None:
            y, penalty = descended(x, eta, g, H), eta
        else:
            y, dual_sums = _dual_averaging_step(self._start, dual_sums, eta, g, history)
            penalty = dual_sums[1]
        new = self._project(y, H, 0.0 if self._projector.regularizer is None else penalty)
        if len(rule):
            distance = H.squared_distance(new, self._start, rule.item(REACH))
            _step_size.record_move(
                rule, H.squared_distance(new, x, eta), distance, H.relative_trace()
            )
        self._history, self._rule, self._dual_sums, self._target = history, rule, dual_sums, None
        return new

    def _first_rule(self, g: Array, H: Metric) -> Array:
        self._start = self._x  # a parameter change may have moved the point since x0
        return _step_size.first_rule(self._K._geometry, self._start, g, H)

    def explain(self) -> Projection:
        """Return the last step's `Projection`, with its route, residuals and multipliers."""
        self._project_again()
        return super().explain()

    def _advance(self, g: Gradient) -> None:
        if (stepper := self._stepper or self._compiled()) is not None:
            values, partial = _stepper.load(stepper, g)
            if _stepper.step(stepper, values, partial):
                if partial and isinstance(g, SparseGradient) and len(self._x) >= LEAST_SHARED:
                    if self._snapshots is None or self._snapshots.t != self.t - 1:
                        self._snapshots = Snapshots(self.t - 1)
                    self._snapshots.advance(g.positions)
                return
            self.__setstate__(self.__getstate__())
        super()._advance(g)

    def _compiled(self) -> Stepper | None:
        history, rule = self._history, self._rule
        started = isinstance(history, DiagonalHistory) and (self._eta or len(rule)) and self._t
        if self._stepper is None and self._may_compile and history and started:
            if (projection := self._projector.prepared()) is None:
                self._may_compile = False
                return None
            stepper = _stepper.stepper_for(
                projection, self._x, history.metric.array(), self._start, rule, self._tally,
                self._step_size(), history.eps, self._variant.decay,
            )  # fmt: skip
            self._x, self._rule = stepper.x, stepper.rule
            self._history, self._stepper = DiagonalHistory(history.eps, stepper.weights), stepper
        return self._stepper

    def _user_point(self) -> Point:
        if self._snapshots is None or self._snapshots.t != self.t or self._shape is None:
            return super()._user_point()
        return self._snapshots.of(self._x).reshape(self._shape)

    def _current_tally(self) -> Tally:
        if (stepper := self._stepper) is None:
            return super()._current_tally()
        return Tally(stepper.gradient_sum, stepper.inner, stepper.magnitude)

    def _multipliers(self) -> tuple[Array, float, CompiledSet, Compiler] | None:
        stepper, compiler = self._stepper, self._projector.compiler
        if stepper is None or not stepper.rounds or stepper.target_count >= 0:
            self._project_again()
            return super()._multipliers()
        return stepper.projection.problem.z.copy(), stepper.largest, compiler.current(), compiler

    def _last_target(self) -> Array | None:
        """The point y that the last step projected, if a stepper took that step; else None."""
        if (stepper := self._stepper) is None or not stepper.rounds:
            return self._target
        if (count := stepper.target_count) < 0:
            return stepper.target.copy()
        y = stepper.x.copy()
        y[stepper.target_at[:count]] = stepper.target[:count]
        return y

    def _project_again(self) -> None:
        """Repeat the stepper's last projection, which is cheap, to get residuals for `explain`."""
        if (y := self._last_target()) is not None and self._history is not None:
            H = Diagonal(self._history.metric.array().copy())
            self._projector.project(y, H, 0.0 if self.regularizer is None else self._step_size())

    def _reach(self) -> float:
        """The adaptive step size's estimate of the distance travelled; 0 if there is none."""
        return self._rule.item(REACH) if len(self._rule) else 0.0

    def _step_size(self) -> float:
        if self._dual_sums and self._dual_sums[1]:
            # In dual averaging, the multipliers scale with the sum of the etas.
            return self._dual_sums[1]
        return eta if isinstance(eta := self.eta, float) else 1.0

    def _diameter(self) -> float:
        return diameter(self._K, self.metric)

    def _bound_terms(self) -> tuple[float, float] | None:
        if self._tally is not None:
            return None
        if (history := self._history) is None:
            return 0.0, 0.0
        trace, trace_without_eps = history.traces()
        return trace / (2 * self._eta), self._eta * trace_without_eps

    def _empty_history(self, eps: float) -> History:
        if self.metric == "diagonal":
            return DiagonalHistory.empty(len(self._x), eps)
        return FullHistory.empty(len(self._x), eps, self._variant.rank or 0)

    def _saved(self) -> dict[str, Any]:
        history, values = self._history, super()._saved() | self._options()
        values |= {"metric": self.metric, "eta": self._eta or "auto"}
        values |= {"eps": math.nan} if history is None else history.saved()
        if self._dual_sums or not self._eta:
            values |= {"start": self._start, "rule": self._rule}
        return values | (
            {"pull": self._dual_sums[0], "penalty": self._dual_sums[1]} if self._dual_sums else {}
        )

    @classmethod
    def _restored(
        cls, K: ConvexSet, regularizer: cp.Expression | None, values: dict[str, Any]
    ) -> Self:
        eps = "auto" if math.isnan(values["eps"]) else values["eps"]
        options = {name: values[name] for name in Variant._fields[1:] if name in values}
        settings = values["eta"], values["metric"], eps, None, regularizer
        AdaGrad.__init__(learner := object.__new__(cls), K, *settings, **options)
        if eps != "auto":
            learner._history = learner._empty_history(values["eps"]).restored(values)
        if "start" in values:
            if values["rule"].shape not in ((0,), (_step_size.SIZE,)):
                raise CheckpointError("The checkpoint's rule for the step size is damaged.")
            learner._start, learner._rule = values["start"], values["rule"]
        if learner._dual_sums:
            learner._dual_sums = values["pull"], values["penalty"]
        return learner

    def _options(self) -> dict[str, Any]:
        """The values of `update`, `decay` and `rank` that differ from their defaults."""
        settings = zip(Variant._fields[1:], self._variant[1:], Variant()[1:], strict=True)
        return {name: value for name, value, usual in settings if value != usual}

    def _settings(self) -> dict[str, str]:
        eta, eps = (
            each if isinstance(each, str) else f"{each:.6g}" for each in (self.eta, self.eps)
        )
        adapts = "auto, now " * (not self._eta and eta != "auto")
        options = {name: str(value) for name, value in self._options().items()}
        return {"metric": self.metric, **options, "eta": adapts + eta, "eps": eps}

    def _title(self) -> str:
        options = (f"{name} {value}" for name, value in self._options().items())
        eta = f"eta {self._eta:.3g}" if self._eta else "eta auto"
        return ", ".join([type(self).__name__, self.metric, *options, eta])

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, Any]]:
        attributes, slots = super().__getstate__()
        slots |= {"_stepper": None, "_snapshots": None}
        if self._stepper is not None and self._history is not None:
            history = DiagonalHistory(self._history.eps, self._stepper.weights.copy())
            slots |= {"_x": self._x.copy(), "_history": history, "_rule": self._rule.copy()}
            slots |= {"_t": self.t, "_target": self._last_target()}
            slots["_tally"] = self._tally and copy.deepcopy(self._current_tally())
        return attributes, slots


@np.errstate(over="ignore", invalid="ignore")
def _dual_averaging_step(
    start: Array, dual_sums: tuple[Array, float], eta: float, g: Array, history: History
) -> tuple[Array, tuple[Array, float]]:
    """Dual averaging's y, and the new sums of eta g and of eta. Each g keeps its round's eta."""
    total = dual_sums[0] + eta * g
    if not peak(y := start - history.solve(total)) < math.inf:
        raise InputError("The sum of the steps overflows. Use a smaller `eta`, or rescale `g`.")
    return y, (total, dual_sums[1] + eta)


def _as_eta(eta: Any, K: ConvexSet, metric: str) -> float:
    """The validated step size, or 0 for "auto"."""
    if not isinstance(eta, str):
        return as_number(eta, "eta")
    if eta not in ("auto", "worst-case"):
        raise InputError(f"`eta` must be 'auto', 'worst-case' or a number, not {eta!r}.")
    # On a single point, where D is 0, every step size does the same.
    return 0.0 if eta == "auto" else diameter(K, metric) / math.sqrt(2) or 1.0


def _as_variant(metric: Any, update: Any, decay: Any, rank: Any) -> Variant:
    as_choice(metric, ("diagonal", "full", "sketch"), "metric")
    as_choice(update, ("mirror", "dual"), "update")
    if (decay := as_number(decay, "decay")) > 1:
        raise InputError(f"`decay` must be at most 1, not {decay!r}: it is the share of G to keep.")
    if metric == "sketch" and rank is None:
        raise InputError("metric='sketch' needs a `rank`, such as 10.")
    if metric != "sketch" and rank is not None:
        raise InputError(f"`rank` goes with metric='sketch', not with metric={metric!r}.")
    if update == "dual" and decay < 1:
        raise InputError(
            "`decay` does not go with update='dual': the sum of the gradients would keep growing "
            "under a metric that does not."
        )
    return Variant(metric, update, decay, None if rank is None else as_count(rank, "rank"))
