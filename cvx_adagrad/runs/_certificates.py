"""Bounds on a point's optimality gap, and proofs that there is no minimiser.

At the end x of a proximal step, v = grad f(x) + (the step's subgradient) is a subgradient of the
total on K. A bound that does not apply, or cannot be computed, is infinite.
"""

import contextlib
import math
from functools import lru_cache

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import lsmr

from .._arrays import EPS, Array, norm, peak
from ..errors import EmptySetError, ProjectionError
from ..losses import Hinge, Logistic, LogWealth, Softmax, Squared
from ..losses._models import _Model
from ..sets import ConvexSet
from ._curvature import Curvature
from ._total import ROUNDING, Step, Total, column_norms, positive

_FLAT = 1e-13  # a slope below this, relative to the terms that sum to it, is rounding
_RESOLUTION = 1e-12  # the least relative slope that must move x in a step
_SOLVER_STEPS = 2000  # the most LSMR iterations


class Certificates:
    """Bounds on the optimality gap of one total's f + r. They do not include rounding."""

    def __init__(self, total: Total) -> None:
        self._total = total
        self._least = lru_cache(maxsize=1)(lambda data: self._least_value(np.frombuffer(data)))

    def by_sign(self, x: Array) -> float:
        """The total itself, if the losses are non-negative and there is no regulariser."""
        total = self._total
        if total.regularizer is None and isinstance(
            total.loss, Squared | Logistic | Hinge | Softmax
        ):
            return total.scale(x)
        return math.inf

    def by_tangent(self, x: Array) -> float:
        """The Frank-Wolfe gap, from f's tangent at x. It does not depend on the step to x."""
        total = self._total
        g = total.gradient(x)
        value = float(g @ x)
        if total.r is not None:
            value += total.r_value(x)
        # A minimum above the value at x is in error by at least the difference.
        gap = abs(value - self._least(g.tobytes()))
        return math.inf if math.isnan(gap) else gap

    def resolves(self, step: Step) -> bool:
        """Whether the metric was small enough for a small slope to move x beyond rounding."""
        total, x, weights = self._total, step.x, self._total.weights
        slopes = peak((total.gradient_terms(x) + abs(step.subgradient)) / weights)
        usual = max(slopes, total.scale(x) / total.length(x, weights))
        return EPS * peak(step.metric.apply(abs(x)) / weights) <= _RESOLUTION * usual

    def by_subgradient(self, step: Step) -> float:
        """The gap <v, x> + support(-v), from the subgradient v."""
        v = self._total.gradient(step.x) + step.subgradient
        return abs(float(v @ step.x) + _support(self._total.K, -v))

    def by_curvature(self, step: Step, curvature: Curvature | None) -> float:
        """Twice the squared Newton decrement v' pinv(Hessian) v, whatever the size of K.

        It is valid if v is only rounding noise along flat directions, and f keeps half of its
        curvature out to twice the Newton step. Without a dense `curvature`, LSMR computes it.
        """
        total, x = self._total, step.x
        f, v = total.f, total.gradient(x) + step.subgradient
        if curvature is None:
            weights, probe = total.weights, 0.0
            decrement, flat, changes = _decrement_by_lsmr(total, x, v)
        else:
            weights, probe, curved = curvature.weights, curvature.probe, curvature.roots > 0
            slopes, roots = curvature.coordinates(v), np.where(curved, curvature.roots, np.inf)
            decrement, flat = norm(slopes / roots) ** 2, norm(slopes[~curved])
            move = curvature.move(slopes / roots**2)
            changes = f._matrix @ move if isinstance(f, _Model) else move
        terms = _FLAT * (total.gradient_terms(x) + abs(step.subgradient))
        if not flat <= norm((terms + ROUNDING * step.metric.apply(abs(x))) / weights):
            return math.inf
        if isinstance(f, _Model):
            with np.errstate(all="ignore"):
                least = np.minimum(f._root_curvatures(x), f._root_curvatures(x, -2 * changes))
            assumed = f._root_curvatures(curvature.at if curvature else x)
            if not (math.sqrt(2) * least >= assumed).all():
                return math.inf
        # Finite differences cannot resolve the shape of f within their own step length.
        unseen = math.sqrt(decrement) * math.sqrt(probe * len(x))
        return 2 * decrement + unseen + flat * norm(weights * x)

    def by_estimate(self, step: Step, curvature: Curvature | None) -> float:
        """`by_curvature` with the normal vector s from the Newton step, `step.estimate`.

        The Hessian does not magnify the rounding of s. Without r, any s is valid if support(s) -
        <s, x> is added to the gap.
        """
        if step.estimate is None:
            return math.inf
        s = np.where(step.subgradient != 0, step.estimate, 0.0)  # omit inactive constraints
        slack = abs(_support(self._total.K, s) - float(s @ step.x))
        return slack + self.by_curvature(step._replace(subgradient=s), curvature)

    def has_descent_ray(self, x: Array) -> bool:
        """Whether the total decreases forever along a ray of K. x is in its domain and in K."""
        total = self._total
        K, loss = total.K, total.loss
        if not isinstance(loss, Logistic | LogWealth):
            if total.f is None:
                # The minorant of a hinge may fall where the hinge does not.
                may_fall = (
                    total.r is not None and not isinstance(loss, Hinge) and not total.r.is_nonneg()
                )
            else:
                may_fall = loss.form == "linear"
            return may_fall and self._least(total.gradient(x).tobytes()) == -math.inf
        # Each loss falls as its margin grows. Look for a ray on which some grow and none shrinks.
        signs = -np.sign(loss._slopes(x * isinstance(loss, LogWealth)))
        margins = loss._matrix * (signs / positive(column_norms(loss._matrix.T)))[:, None]
        room = abs(margins) @ abs(x) + abs(margins) @ (
            total.length(x, total.weights) / total.weights
        )
        kept = [margins @ K._unknowns.vector() >= margins @ x - room]
        if total.r is not None and total.regularizer is not None:
            kept.append(total.r <= total.regularizer(x) + total.scale(x) / total.penalty)
        with contextlib.suppress(EmptySetError):
            rising = ConvexSet(K.variable, [*K.constraints, *kept])
            return _support(rising, margins.sum(axis=0), math.nan) == math.inf
        return False

    def _least_value(self, g: Array) -> float:
        """The minimum of <g, u> + r(u) over K, or NaN if it cannot be verified."""
        total, K = self._total, self._total.K
        if total.r is None:
            return -_support(K, -g, math.nan)
        level = cp.Variable()
        tangent = g @ K._unknowns.vector() + total.penalty * total.r
        with contextlib.suppress(EmptySetError):
            epigraph = ConvexSet(level, [*K.constraints, tangent / total.unit <= level])
            return -total.unit * _support(epigraph, -np.ones(1), math.nan)
        return math.nan


def _support(K: ConvexSet, direction: Array, unknown: float = math.inf) -> float:
    with contextlib.suppress(EmptySetError, ProjectionError):
        return K._geometry.support(direction)
    return unknown


def _decrement_by_lsmr(total: Total, x: Array, v: Array) -> tuple[float, float, Array]:
    """The squared decrement, v's norm outside the Hessian's range, and Newton's score changes."""
    f, weights = total.f, total.weights
    if not isinstance(f, _Model):
        return 0.0, norm(v / weights), v
    roots, unit = f._root_curvatures(x), peak(v / weights) or 1.0
    factor = (f._matrix * roots[:, None]) @ sp.diags_array(1 / weights)
    # With the Hessian F'F, the shortest w with F'w = v is F times Newton's step.
    w = unit * lsmr(factor.T, v / weights / unit, 0, 1e-14, 1e-14, 0, _SOLVER_STEPS)[0]
    return norm(w) ** 2, norm(v / weights - w @ factor), w / np.where(roots > 0, roots, np.inf)
