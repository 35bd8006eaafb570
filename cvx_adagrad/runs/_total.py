"""The total loss of a run as a function of one fixed point.

The total is f + r: a smooth part f, and a CVXPY expression r that holds the regulariser and any
loss with kinks. The methods that minimise it take exact proximal steps onto K, in some metric H::

    new = argmin over K of |u - y|_H^2 / 2 + r(u),  with y = x - inv(H) grad f(x)

So H (y - new) is a subgradient of r on K at `new`.
"""

import contextlib
import math
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeVar

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from .._arrays import EPS, Array, Matrix, peak
from ..errors import InputError
from ..losses import Loss
from ..losses._models import _Model
from ..losses._regularizer import Regularizer
from ..losses._tape import Tape
from ..metrics import Diagonal, Metric
from ..sets import ConvexSet, Projection

ROUNDING = 16 * EPS  # a sum's rounding error, relative to the magnitudes of its terms
SLACK = 300  # a projection's error may be this multiple of that rounding error
_DRIFT = 100.0  # the gradient's terms are measured again when the losses change by this factor
_CHUNK = 2**15  # entries of a temporary array that stays in the cache

T = TypeVar("T")


class Step(NamedTuple):
    """The end of a proximal step."""

    x: Array
    subgradient: Array  # of r on K
    metric: Metric
    decrement: float  # the squared length of the step, in its metric
    estimate: Array | None = None  # the subgradient according to the preceding Newton step


class Total:
    """f + r on K. Given `conic`, a CVXPY lower bound on the loss, r includes it and f is 0.

    Attributes
    ----------
    weights : ndarray
        Positive scale factors, inverse to the coordinates' units as estimated from the loss.
    unit : float
        The size of the total at the start.
    size : float
        The size of a typical point, for use where the current point is too near 0 to give a scale.
    """

    def __init__(
        self,
        K: ConvexSet,
        loss: Loss,
        regularizer: Regularizer | None,
        conic: cp.Expression | None,
        start: Array,
        size: float,
    ) -> None:
        self.K, self.loss, self.regularizer, self._conic = K, loss, regularizer, conic
        self.f = loss if conic is None else None
        self._values, self._gradient = _memoised(loss.values), _memoised(loss.gradient)
        self._sums = _memoised(self._add_up)
        terms: list[Any] = [] if conic is None else [conic / len(loss)]
        terms += [] if regularizer is None else [regularizer.expression(K._unknowns)]
        # r is per round, so the total has `penalty` times r.
        self.r: cp.Expression | None = sum(terms[1:], terms[0]) if terms else None
        self.penalty = float(len(loss)) if terms else 0.0
        self._projector, self.size = K._projector(self.r), size
        self.unit = self.scale(start) or 1.0
        self._terms, self._measured_at = np.zeros(len(start)), math.nan
        self.weights = positive(
            column_norms(loss._matrix) if isinstance(loss, _Model) else self.gradient_terms(start)
        )
        if loss.form != "linear" and self.scale(start):
            # Under loose constraints, the iterates may have been far larger than the minimiser.
            slopes = self.gradient_terms(start)
            if slopes.any():
                self.size = min(size, self.scale(start) / slopes[slopes > 0].min())

    def values(self, x: Array) -> Array:
        """Each round's loss, with the regulariser."""
        return self._values(x) + (0.0 if self.regularizer is None else self.regularizer(x))

    def value(self, x: Array) -> float:
        """The total, which is not finite outside its domain."""
        return self._sums(x)[0]

    def gradient(self, x: Array) -> Array:
        """The gradient of the smooth part f."""
        return np.zeros(len(x)) if self.f is None else self._gradient(x)

    def scale(self, x: Array) -> float:
        """The sum of the losses' magnitudes."""
        return self._sums(x)[1]

    @np.errstate(over="ignore", invalid="ignore")
    def _add_up(self, x: Array) -> tuple[float, float]:
        values = self.values(x)
        value = float(values.sum())
        return value, float(
            abs(values if math.isfinite(value) else values[np.isfinite(values)]).sum()
        )

    def gradient_terms(self, x: Array) -> Array:
        """Roughly, the sum of the magnitudes of the losses' gradients."""
        scale, loss = self.scale(x), self.loss
        if not self._measured_at / _DRIFT <= scale <= self._measured_at * _DRIFT:
            self._measured_at = scale
            if isinstance(loss, _Model):
                with np.errstate(all="ignore"):
                    terms = _absolute_product(loss._slopes(x), loss._matrix)
                self._terms = np.where(np.isfinite(terms), terms, 0.0)
            else:
                with contextlib.suppress(InputError):  # outside the domain
                    self._terms = np.sqrt(len(loss) * loss.hessian(x, diagonal=True))
        return self._terms

    def rounding(self, x: Array) -> float:
        """How much the total may change by the rounding of x and of the arithmetic."""
        return ROUNDING * (self.scale(x) + float(self.gradient_terms(x) @ abs(x)))

    def length(self, x: Array, weights: Array) -> float:
        """The largest entry of weights * x, floored at its value for a typical point."""
        return max(peak(weights * x), float(weights.min()) * self.size)

    def admits(self, x: Array) -> bool:
        """Whether f has a value and a gradient at x."""
        with contextlib.suppress(InputError):
            defined = self.f is None or np.isfinite(self._values(x)).all()
            return bool(defined and np.isfinite(self.gradient(x)).all())
        return False

    def step(self, x: Array, H: Metric, trust: float) -> Step | None:
        """The proximal step; or None if f curves more on the way than `trust` times H does."""
        g = self.gradient(x)
        y = x - H.solve(g)
        new = self.project(y, H)
        decrement = float((new - x) @ H.apply(new - x))
        if not self.curvature_within(x, new, trust * decrement):
            return None
        # For a diagonal H, the first form is exactly 0 where no constraint or regulariser acts.
        subgradient = H.apply(y - new) if isinstance(H, Diagonal) else -g - H.apply(new - x)
        return Step(new, subgradient, H, decrement)

    def project(self, y: Array, H: Metric) -> Array:
        """The minimiser over K of |u - y|_H^2 / 2 + r(u)."""
        return self._projector.project(y, H, self.penalty)

    def last_projection(self) -> Projection:
        return self._projector.explain()

    def curvature_within(self, x: Array, new: Array, curvature: float) -> bool:
        """Whether f is defined at `new`, and at most curvature / 2 above its tangent at x."""
        if self.f is None:
            return True
        before, after = self._values(x), self._values(new)
        if not np.isfinite(after).all():
            return False
        rise = self.gradient(x) @ (new - x) + curvature / 2 + self.rounding(x)
        return bool((after - before).sum() <= rise) and self.admits(new)

    def rises(self, x: Array, new: Array) -> bool:
        """Whether the total is higher at `new` beyond rounding, which an exact step rules out."""
        return self.value(new) - self.value(x) > SLACK * self.rounding(x)

    def understatement(self, x: Array) -> float:
        """How far f + r is below the total at x, which adds to the gap. Infinite if undefined."""
        if not math.isfinite(self.value(x)):
            return math.inf
        if self._conic is None:
            return 0.0
        return abs(float(self._values(x).sum()) - self._conic_tape.value(x))

    def r_value(self, x: Array) -> float:
        """r(x), over all the rounds."""
        conic = 0.0 if self._conic is None else self._conic_tape.value(x)
        return conic + (0.0 if self.regularizer is None else self.penalty * self.regularizer(x))

    @cached_property
    def _conic_tape(self) -> Tape:
        assert self._conic is not None
        return Tape(self._conic, self.K._unknowns)


def column_norms(matrix: Matrix) -> Array:
    if sp.issparse(matrix):
        return np.sqrt((matrix * matrix).sum(axis=0))
    return np.sqrt(np.einsum("tj,tj->j", matrix, matrix))


def _absolute_product(v: Array, matrix: Matrix) -> Array:
    """|v| @ |matrix|."""
    if sp.issparse(matrix):
        return abs(v) @ abs(matrix)
    rows = _CHUNK // matrix.shape[1] + 1
    parts = (abs(v[t : t + rows]) @ abs(matrix[t : t + rows]) for t in range(0, len(v), rows))
    return sum(parts, np.zeros(matrix.shape[1]))


def positive(weights: Array) -> Array:
    """The weights, with each 0 replaced by the smallest positive one."""
    known = weights > 0
    return np.where(known, weights, weights[known].min() if known.any() else 1.0)


def _memoised(function: Callable[[Array], T]) -> Callable[[Array], T]:
    """Cache the last few calls, as each is a pass over all rounds and a step repeats them."""
    cached = lru_cache(maxsize=3)(lambda data: function(np.frombuffer(data)))
    return lambda x: cached(x.tobytes())
