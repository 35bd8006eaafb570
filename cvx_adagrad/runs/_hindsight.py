"""The best fixed point in hindsight, with a certificate.

The total is f + r: a smooth part f, and a CVXPY expression r that holds the regulariser and any
loss with kinks. Every iteration is one exact proximal step onto K, in some metric H::

    new = argmin over K of <grad f(x), u> + |u - x|_H^2 / 2 + r(u)

So s = -grad f(x) - H (new - x) is a subgradient of r on K, and v = grad f(new) + s is one of the
total. By convexity, no point of K is better than `new` by more than <v, new> + support(-v).
"""

import contextlib
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._arrays import EPS, Array, norm, peak
from ..errors import ProjectionError, UnboundedSetError
from ..losses import Loss, Regularizer
from ..metrics import Diagonal, Metric, Spectral
from ..sets import ConvexSet

# Of the gap, relative to the sum of the losses' magnitudes.
_AIM, _ACCEPT = 1e-11, 1e-8
_NEWTON_SIZE = 600  # variables; past it, a dense Hessian costs more than it saves
_NEWTON_STEPS, _GRADIENT_STEPS = 100, 20_000
_PATIENCE = 3  # certificates in a row that may fail to halve an acceptable gap


class Hindsight(NamedTuple):
    """The best fixed point for a whole run."""

    x: Array
    """The point, in the variable's shape."""
    loss: float
    """Its total loss, with the regulariser counted in every round."""
    gap: float
    """No point of the set (if unbounded, none within |x| of x) is better by more than this."""


class _Candidate(NamedTuple):
    x: Array
    slope: Array  # a subgradient of the total
    move: float  # the length of the step that led here
    rounding: float  # how large the slope may be by rounding alone


def best_fixed_point(
    K: ConvexSet, loss: Loss, regularizer: Regularizer | None, start: Array, size: float
) -> Hindsight:
    """Minimise the total over K from a flat `start`. `size` is that of a typical point."""
    total = _Total(K, loss, regularizer, start, size)
    best, stalls, allowance = Hindsight(start, math.nan, math.inf), 0, 0.0
    for candidate in (_accelerated if total.first_order else _newton)(total, start):
        gap = total.gap(candidate)
        stalls = 0 if gap < best.gap / 2 else stalls + 1
        if gap < best.gap:
            best = Hindsight(candidate.x, math.nan, gap)
            allowance = candidate.rounding * total.size * len(start)
        enough = _ACCEPT * total.scale + allowance if stalls >= _PATIENCE else _AIM * total.scale
        if best.gap <= enough:
            break
    if best.gap <= _ACCEPT * total.scale + allowance:
        value = math.fsum(total.values(best.x))
        if math.isfinite(value):
            return Hindsight(best.x.reshape(K.shape), value, best.gap)
    if not K.is_bounded():
        raise UnboundedSetError(
            "The set is unbounded and no best fixed point was found on it, so the regret is "
            "undefined. Bound the set, or pass a `comparator`."
        )
    raise ProjectionError(
        f"Could not verify the best fixed point: the gap stays at {best.gap:.2g}. Pass a "
        "`comparator`. A Function with kinks can be verified if it is written as an Expression."
    )


class _Total:
    """f + r on K, and the sizes that tolerances are relative to."""

    def __init__(
        self, K: ConvexSet, loss: Loss, regularizer: Regularizer | None, start: Array, size: float
    ) -> None:
        self._K, self._loss, self._regularizer = K, loss, regularizer
        values = loss.values(start)
        # Newton cannot start outside the domain, but the conic form can.
        self.f = loss if loss.form != "conic" and np.isfinite(values).all() else None
        terms = [] if self.f is not None else [loss.expression(K.variable) / len(loss)]
        terms += [] if regularizer is None else [regularizer.expression(K.variable)]
        self._projector = K.projector(sum(terms) if terms else None)
        self._penalty = float(len(loss)) if terms else 0.0
        self.size, self.scale = size, 0.0
        self._measure(start)
        self.scale = self.scale or peak(self.gradient(start)) * size
        large = loss.form == "curved" and len(start) > _NEWTON_SIZE
        self.first_order = self.f is not None and (large or loss.form == "smooth")

    def values(self, x: Array) -> Array:
        charge = 0.0 if self._regularizer is None else self._regularizer(x)
        return self._loss.values(x) + charge

    def _measure(self, x: Array) -> None:
        magnitudes = abs(self.values(x))
        self.size = max(self.size, peak(x))
        self.scale = max(self.scale, float(magnitudes[np.isfinite(magnitudes)].sum()))

    def smooth_value(self, x: Array) -> tuple[float, float]:
        """f(x), and how far rounding may have moved it."""
        values = np.zeros(1) if self.f is None else self.f.values(x)
        if not np.isfinite(values).all():
            return math.inf, 0.0
        return float(values.sum()), 16 * EPS * float(abs(values).sum())

    def gradient(self, x: Array) -> Array:
        return np.zeros(len(x)) if self.f is None else self.f.gradient(x)

    def step(self, x: Array, g: Array, H: Metric, trust: float) -> Array | None:
        """The proximal step; or None if f curves more on the way than `trust` times H does."""
        new = self._projector.project(x - H.solve(g), H, self._penalty)
        move, (before, rounding) = new - x, self.smooth_value(x)
        model = before + g @ move + trust * (move @ H.apply(move)) / 2
        return new if self.smooth_value(new)[0] <= model + rounding else None

    def candidate(self, x: Array, g: Array, H: Metric, new: Array, curvature: float) -> _Candidate:
        slope = self.gradient(new)
        rounding = 4 * EPS * (curvature * peak(new) + peak(slope))
        # Without r, the gradient gives a certificate that does not rest on the projection.
        if self._penalty or not self._K.is_bounded():
            slope = slope - g - H.apply(new - x)
        return _Candidate(new, slope, peak(new - x), rounding)

    def gap(self, candidate: _Candidate) -> float:
        x, slope, move, _ = candidate
        self._measure(x)
        if not self._K.is_bounded():
            # A loss that only flattens out, as on separable data, has small slopes and long steps.
            return norm(slope) * max(norm(x), self.size) if move <= 1e-6 * self.size else math.inf
        with contextlib.suppress(ProjectionError):
            return max(float(slope @ x) + self._K.geometry.support(-slope), 0.0)
        return math.inf


def _newton(total: _Total, x: Array) -> Iterator[_Candidate]:
    """Proximal Newton with Levenberg-Marquardt damping. Without f: the proximal point method."""
    damping, reach = 1e-3, 1e12 * total.size
    for _ in range(_NEWTON_STEPS):
        g = total.gradient(x)
        hessian = None if total.f is None else total.f.hessian(x, diagonal=False)
        # This ridge alone would make a step as long as a typical point.
        ridge = damping * ((peak(g) or total.scale / total.size) / total.size or 1.0)
        H: Metric = Diagonal(np.full(len(x), ridge))
        curvature = 0.0
        if hessian is not None:
            values, vectors = np.linalg.eigh(hessian)
            curvature = values[-1]
            H = Spectral(vectors.T, np.maximum(values, 1e-15 * curvature) + ridge, 0.0)
        try:
            new = total.step(x, g, H, trust=1.8)
        except ProjectionError:  # a shorter step is better conditioned
            new = None
        if new is None:
            damping *= 30
            continue
        yield total.candidate(x, g, H, new, curvature)
        x, damping = new, max(damping / 30, 1e-6)
        if peak(x) > reach:
            return


def _accelerated(total: _Total, x: Array) -> Iterator[_Candidate]:
    """Accelerated proximal gradient, restarted as by O'Donoghue and Candes (2015)."""
    assert total.f is not None
    weights = total.f.hessian(x, diagonal=True)
    if weights is None or not weights.any():
        weights = np.full(len(x), peak(total.gradient(x)) / total.size or 1.0)
    weights = np.maximum(weights, 1e-6 * peak(weights))
    ahead, run, stiffness = x, 0, 1.0
    for k in range(_GRADIENT_STEPS):
        if stiffness > 1e10:  # a kink
            return
        H, g = Diagonal(stiffness * weights), total.gradient(ahead)
        new = total.step(ahead, g, H, trust=1.0)
        if new is None:
            stiffness *= 2
            continue
        if k % 10 == 0:
            yield total.candidate(ahead, g, H, new, 0.0)
        run = 0 if H.apply(ahead - new) @ (new - x) > 0 else run + 1
        x, ahead = new, new + run / (run + 3) * (new - x)
        if math.isinf(total.smooth_value(ahead)[0]):
            ahead, run = x, 0
        stiffness = max(0.95 * stiffness, 1e-6)
