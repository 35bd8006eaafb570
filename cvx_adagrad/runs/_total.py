"""The total loss of a run as a function of one fixed point, and a certificate for its minimum.

The total is f + r: a smooth part f, and a CVXPY expression r that holds the regulariser and any
loss with kinks. The methods that minimise it take exact proximal steps onto K, in some metric H::

    new = argmin over K of <grad f(x), u> + |u - x|_H^2 / 2 + r(u)

So s = -grad f(x) - H (new - x) is a subgradient of r on K, and v = grad f(new) + s is one of the
total. By convexity, no point of K is better than `new` by more than <v, new> + support(-v).
"""

import contextlib
import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from .._arrays import EPS, Array, norm, peak
from ..errors import InputError, ProjectionError
from ..losses import Loss
from ..losses._regularizer import Regularizer
from ..losses._tape import Tape
from ..metrics import Metric
from ..sets import ConvexSet


class Certified(NamedTuple):
    """A point of K, and how much better another could be."""

    x: Array
    gap: float
    rounding: float  # how large the gap may be by rounding alone


class Total:
    """f + r on K.

    With `conic`, an expression that is nowhere above the loss, r holds that and f is 0.
    `size` is that of a typical point, and `scale` the sum of the losses' magnitudes.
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
        self._K, self._regularizer, self._conic = K, regularizer, conic
        self.f = loss if conic is None else None
        self._values, self._gradient = _remembering(loss.values), _remembering(loss.gradient)
        terms = [] if conic is None else [conic / len(loss)]
        terms += [] if regularizer is None else [regularizer.expression(K.variable)]
        self._projector = K.projector(sum(terms) if terms else None)
        self._penalty = float(len(loss)) if terms else 0.0
        self.size, self.scale = size, 0.0
        self._measure(start)

    def values(self, x: Array) -> Array:
        """Each round's loss, with the regulariser."""
        return self._values(x) + (0.0 if self._regularizer is None else self._regularizer(x))

    def gradient(self, x: Array) -> Array:
        """That of f."""
        return np.zeros(len(x)) if self.f is None else self._gradient(x)

    def admits(self, x: Array) -> bool:
        """Whether f has a value and a gradient at x."""
        with contextlib.suppress(InputError):
            defined = self.f is None or np.isfinite(self._values(x)).all()
            return bool(defined and np.isfinite(self.gradient(x)).all())
        return False

    def step(self, x: Array, H: Metric, trust: float) -> Array | None:
        """The proximal step; or None if f curves more on the way than `trust` times H does."""
        g = self.gradient(x)
        new = self._projector.project(x - H.solve(g), H, self._penalty)
        if self.f is None:
            return new
        move, before, after = new - x, self._values(x), self._values(new)
        if not np.isfinite(after).all():
            return None
        rounding = 16 * EPS * (abs(before).sum() + abs(g) @ abs(x))
        rise = g @ move + trust * (move @ H.apply(move)) / 2 + rounding
        return new if (after - before).sum() <= rise and self.admits(new) else None

    def certify(self, x: Array, H: Metric, new: Array, curvature: float) -> Certified:
        """For a step from x to `new`. `curvature` is the largest of f."""
        self._measure(new)
        slope, bounded = self.gradient(new), self._K.is_bounded()
        rounding = 4 * EPS * (curvature * peak(new) + peak(slope)) * self.size * len(x)
        # Without r, the gradient alone gives a certificate, which does not rest on the projection.
        if self._penalty or not bounded:
            slope = slope - self.gradient(x) - H.apply(new - x)
        gap = math.inf
        if bounded:
            with contextlib.suppress(ProjectionError):
                gap = max(float(slope @ new) + self._K.geometry.support(-slope), 0.0)
        elif peak(new - x) <= 1e-6 * self.size:  # on separable data, steps stay long as slopes fade
            gap = norm(slope) * max(norm(new), self.size)
        return Certified(new, gap, rounding)

    def understatement(self, x: Array) -> float:
        """How far f + r is below the total at x, which adds to the gap. NaN if undefined."""
        if self._conic is None:
            return 0.0 if np.isfinite(self.values(x)).all() else math.nan
        return abs(math.fsum(self._values(x)) - Tape(self._conic).value(x))

    def _measure(self, x: Array) -> None:
        magnitudes = abs(self.values(x))
        self.size = max(self.size, peak(x))
        self.scale = max(self.scale, float(magnitudes[np.isfinite(magnitudes)].sum()))


def _remembering(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """A call is a pass over all the rounds, and a step looks at each of its ends several times."""
    cached = lru_cache(maxsize=3)(lambda data: function(np.frombuffer(data)))
    return lambda x: cached(x.tobytes())
