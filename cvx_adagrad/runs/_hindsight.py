"""The best fixed point in hindsight, returned only with a certificate."""

import contextlib
import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from .._arrays import Array, peak
from .._space import Point
from ..errors import ProjectionError, UnboundedSetError
from ..losses import Function, Hinge, Logistic, Loss
from ..losses._models import _Model
from ..losses._regularizer import Regularizer
from ..sets import ConvexSet
from ._certificates import Certificates
from ._curvature import Curvature, curvature_at
from ._descents import DENSE_SIZE, accelerated, invariant_newton, newton
from ._prices import Prices
from ._total import SLACK, Step, Total

# Tolerances, relative to the sum of the losses' magnitudes at the point itself.
_GOAL, _ACCEPT = 1e-11, 1e-8  # the target gap, and the largest that is accepted
_SETTLED = 1e-20  # a step with a smaller squared length has converged
_GOAL_OF_GAIN = 1e-9  # the target relative to the decrease so far, as losses may hold a constant
# Stalled steps before a descent is stopped: with an acceptable gap, and without one.
_PATIENCE, _MOST_PATIENCE = 3, 16
_DENSE_CERTIFICATE = 3000  # variables, up to which a certificate may use a dense Hessian
_NEGLIGIBLE = 1e-13  # relative to the losses' change over a typical length, such a gap is 0
_WELL_SCALED = 1e3  # a total whose weights are within this ratio needs no scaling of coordinates
_FAR_WORSE = 1e3  # a start this much larger and worse than K's point nearest 0 is replaced by it
_SATURATED = 1e-9  # a logistic loss this small may belong to separable data
_WIDTHS = (1.0, 0.1, 0.01, 0.001)  # of the smoothed hinges, each started from the last

Descent = Iterable[tuple[Step, Curvature | None]]


class _Best(NamedTuple):
    x: Point
    """The point, shaped like the declaration."""
    loss: float
    """Its total loss, with the regulariser counted in every round."""
    gap: float
    """No point of the set is better by more than this, up to the rounding of the data."""


class Hindsight(_Best):
    """The best fixed point for a whole run, verified, as `Trace.hindsight` returns it.

    It is a named tuple that unpacks as ``(x, loss, gap)``:

    x
        The point, shaped like the set's variables.
    loss
        Its total loss, with the regulariser counted in every round.
    gap
        A bound on the error: no point of the set has a total loss that is lower by more than this,
        up to the rounding of the data.
    """

    _prices: Prices | None = None

    @property
    def multipliers(self) -> Any:
        """For each constraint, the rate at which `loss` falls as it is relaxed.

        They are in a list or a dict, as the constraints were declared, with the shapes and signs
        of CVXPY's ``dual_value``. Where the best loss has a kink, as with redundant constraints,
        they are one of its subgradients.

        Raises
        ------
        ProjectionError
            If they cannot be verified.
        """
        return None if self._prices is None else self._prices()

    def _replace(self, **fields: Any) -> Self:
        result = super()._replace(**fields)
        result._prices = self._prices
        return result


def best_fixed_point(
    K: ConvexSet, loss: Loss, regularizer: Regularizer | None, start: Array, size: float
) -> Hindsight:
    """Minimise the total over K from a flat `start`. `size` is a typical point's magnitude."""
    size, origin = min(size, K._geometry.least_length), start
    with contextlib.suppress(ProjectionError):
        origin = K._geometry.start
    magnitude = partial(_magnitude, loss, regularizer)
    far = peak(start) > _FAR_WORSE * peak(origin)
    if far and 0 < _FAR_WORSE * magnitude(origin) < magnitude(start) < math.inf:
        start = origin
    searches: list[_BestSoFar] = []
    for total, near in _totals(K, loss, regularizer, start, size):
        if total.admits(near):
            searches.append(search := _BestSoFar(total, searches[-1].x if searches else near))
            search.run()
            if search.gap <= search.tolerance:
                return search.result()
    for search in sorted(searches, key=lambda search: search.gap):
        total, x = search.total, search.x
        if search.gap <= search.tolerance + SLACK * total.rounding(x):
            return search.result()
        # No relative tolerance can be met at a minimum of 0. Accept a negligible gap and total.
        usual = magnitude(origin) or total.unit
        changes = total.gradient_terms(start) * np.maximum(abs(start), size)
        # A total that is not exactly 0 may come only from the coordinates with the least effect.
        change = (
            changes[changes > 0].min(initial=usual) if total.scale(x) else peak(changes) or usual
        )
        if search.gap + total.scale(x) < max(_NEGLIGIBLE * change, _SETTLED * usual) < math.inf:
            return search.result()
    raise _unverified_error(K, loss, min((search.gap for search in searches), default=math.inf))


def _magnitude(loss: Loss, regularizer: Regularizer | None, x: Array) -> float:
    total = float(abs(loss.values(x) + (0.0 if regularizer is None else regularizer(x))).sum())
    return math.inf if math.isnan(total) else total


def _totals(
    K: ConvexSet, loss: Loss, regularizer: Regularizer | None, start: Array, size: float
) -> Iterator[tuple[Total, Array]]:
    """Formulations of the total, the fastest first, each with its starting point."""
    if loss.form != "kinked":
        yield Total(K, loss, regularizer, None, start, size), start
    elif isinstance(loss, Hinge) and len(start) <= DENSE_SIZE:
        # Minimising smoothed hinges finds the few rows that are near their kinks.
        for width in _WIDTHS:
            smooth = Total(K, loss.smoothed(width), regularizer, None, start, size)
            start = _approximate_minimiser(smooth, start)
        minorant = loss.minorant(K.variable, start, 20 * width)
        yield Total(K, loss, regularizer, minorant, start, size), start
    # The conic form is slower, but handles any kinks, and needs no start inside the domain.
    if (conic := loss.expression(K.variable)) is not None:
        yield Total(K, loss, regularizer, conic, start, size), start


def _is_well_scaled(total: Total) -> bool:
    return bool(total.weights.max() <= _WELL_SCALED * total.weights.min())


def _plain_newton(total: Total, x: Array) -> Iterator[Step]:
    return newton(total, x, np.ones(len(x)), least_damping=1e-6)


def _approximate_minimiser(smooth: Total, x: Array) -> Array:
    """An approximate minimiser of a smoothed hinge loss, whose natural scale is a margin of 1."""
    plain = _is_well_scaled(smooth)
    for step in _plain_newton(smooth, x) if plain else (s for s, _ in invariant_newton(smooth, x)):
        x = step.x
        if step.decrement <= _ACCEPT * (1 + smooth.scale(x)):
            break
    return x


def _is_bounded(K: ConvexSet) -> bool:
    """Whether K is verified to be bounded."""
    with contextlib.suppress(ProjectionError):
        return K.is_bounded()
    return False


class _BestSoFar:
    """The point of least gap that the descents on one total have found."""

    def __init__(self, total: Total, start: Array) -> None:
        self.total, self.x, self.gap, self.tolerance = total, start, math.inf, 0.0
        self._certificates, self._bounded = Certificates(total), _is_bounded(total.K)
        self._linear = total.f is None or total.f.form == "linear"
        self._value = math.inf
        self._start, self._first_value = start, total.value(start)

    def result(self) -> Hindsight:
        value = math.fsum(self.total.values(self.x))
        best = Hindsight(self.total.K._space.unflatten(self.x), value, float(self.gap))
        best._prices = Prices(self.total, self.x)
        return best

    def run(self) -> None:
        """Descend until the gap is acceptable. Raises if there is provably no best point."""
        total = self.total
        if self._linear and not total.penalty:
            self._raise_if_no_minimiser()
        for descent, thorough in self._descents():
            self._follow(descent, thorough)
            if self.gap <= self.tolerance:
                break
        suspect = isinstance(total.f, Logistic) and total.f.values(self.x).min() < _SATURATED
        if suspect or self.gap > self.tolerance:
            self._raise_if_no_minimiser()

    def _descents(self) -> Iterator[tuple[Descent, bool]]:
        """The methods to try in turn from the best point, and whether each uses costly bounds."""
        total, well_scaled = self.total, _is_well_scaled(self.total)
        if not self._linear and len(self.x) > DENSE_SIZE:
            yield _without_curvature(accelerated(total, self.x)), True
            return
        exact = total.f is not None and total.f.form == "curved"
        if well_scaled and (self._bounded or not exact):
            yield _without_curvature(_plain_newton(total, self.x)), False
        if not self._linear:
            yield invariant_newton(total, self.x), True
            return
        # Slopes of very different sizes may or may not be due to units, so try several scalings.
        for power in (0,) if well_scaled else (0.5, 1, 0):
            steps = newton(total, self.x, total.weights**power, least_damping=0.0)
            yield _without_curvature(steps), True

    def _follow(self, descent: Descent, thorough: bool) -> None:
        """Record the descent's points until the gap meets the target or the steps stall."""
        total, stalls, shortest = self.total, 0, math.inf
        for step, curvature in descent:
            x, scale, rounding = step.x, total.scale(step.x), total.rounding(step.x)
            stalled = shortest <= step.decrement <= _GOAL * scale + rounding + _SETTLED * total.unit
            settled = stalled or step.decrement <= _SETTLED * scale
            stalls, shortest = stalls + settled, min(shortest, step.decrement)
            gap = self._cheap_gap(step)
            # The costly bounds are tried at the 1st, 2nd, 4th, ... stalled step.
            if thorough and settled and gap > _GOAL * scale + rounding and stalls.bit_count() == 1:
                gap = min(gap, self._costly_gap(step, curvature))
            gap += rounding
            self._record(x, gap + total.understatement(x) if gap < math.inf else gap)
            gain = abs(self._first_value - total.value(x))
            goal = (
                _GOAL * scale + 2 * rounding
                if settled
                else min(_GOAL * scale, _GOAL_OF_GAIN * gain)
            )
            if gap <= goal:
                return
            if self.gap <= self.tolerance or not thorough:
                if stalls >= (_PATIENCE if self._bounded or thorough else 1):
                    return
            elif stalls >= _MOST_PATIENCE and (self._linear or len(x) <= DENSE_SIZE):
                return

    def _record(self, x: Array, gap: float) -> None:
        """Keep the lower of x and the best point, with the tightest gap consistent with both."""
        total = self.total
        value, rounding = total.value(x), total.rounding(x)
        if not math.isfinite(value):
            return
        decrease = self._value - value
        if decrease >= -rounding:
            if decrease <= self.gap < gap + decrease:  # the last bound stands, with both roundings
                gap = min(gap, self.gap - decrease + rounding + total.rounding(self.x))
            self.gap = gap
            self.x, self._value = x, value
            self.tolerance = _ACCEPT * total.scale(x) + 3 * rounding
        elif gap + SLACK * rounding >= -decrease:
            self.gap = min(self.gap, max(gap, -decrease))

    def _cheap_gap(self, step: Step) -> float:
        total, certificates = self.total, self._certificates
        gap = certificates.by_sign(step.x)
        if not total.penalty:
            useful = self._bounded or self._linear
            return min(gap, certificates.by_tangent(step.x)) if useful else gap
        # In a badly scaled total, a long step may have rounded the smallest slopes away.
        if (
            self._bounded
            and (_is_well_scaled(total) or not self._linear)
            and certificates.resolves(step)
        ):
            return min(gap, certificates.by_subgradient(step))
        return gap

    def _costly_gap(self, step: Step, curvature: Curvature | None) -> float:
        total, certificates = self.total, self._certificates
        # On an unbounded set only curvature gives a bound, and LSMR needs one score a round.
        has_bound = curvature or self._bounded or self._linear or isinstance(total.f, _Model)
        if not has_bound and len(step.x) <= _DENSE_CERTIFICATE:
            curvature = curvature_at(total, step.x)
        gap = math.inf if self._linear else certificates.by_curvature(step, curvature)
        goal = _GOAL * total.scale(step.x) + total.rounding(step.x)
        if gap > goal and not total.penalty:
            gap = min(gap, certificates.by_estimate(step, curvature))
        if total.penalty and gap > goal:
            gap = min(gap, certificates.by_tangent(step.x))
            if (
                gap == math.inf
                and self._linear
                and _is_well_scaled(total)
                and certificates.resolves(step)
            ):
                return certificates.by_curvature(step, None)  # f is flat, so v must vanish
        return gap

    def _raise_if_no_minimiser(self) -> None:
        total = self.total
        if not self._bounded and self._certificates.has_descent_ray(self._start):
            cause = ", on which the data are separable" * isinstance(total.loss, Logistic)
            raise UnboundedSetError(
                f"The set is unbounded, and the total loss falls for ever along a ray{cause}. So "
                "there is no best fixed point, and the regret is undefined. Bound the set, add a "
                "regulariser, or pass a `comparator`."
            )


def _without_curvature(steps: Iterable[Step]) -> Descent:
    return ((step, None) for step in steps)


def _unverified_error(K: ConvexSet, loss: Loss, gap: float) -> ProjectionError:
    causes = ["a Function with kinks, which an Expression can state"] * isinstance(loss, Function)
    if not _is_bounded(K):
        causes.append("a loss that nears its least value only at infinity, as the set is unbounded")
    causes.append("features so nearly dependent, or sizes so far apart, that rounding hides it")
    found = f" The best point found may be up to {gap:.3g} worse." if gap < math.inf else ""
    return ProjectionError(
        f"Could not verify the best fixed point, nor show that there is none.{found} The likely "
        f"cause is {'; or '.join(causes)}. Pass a `comparator`."
    )
