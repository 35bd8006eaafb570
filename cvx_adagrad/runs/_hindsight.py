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
from ..losses._regularizer import Regularizer
from ..sets import ConvexSet
from ._certificates import Certificates
from ._curvature import Curvature
from ._descents import DENSE_SIZE, accelerated, invariant_newton, newton
from ._prices import Prices
from ._total import SLACK, Step, Total

# Shares of the sum of the losses' magnitudes at the point itself.
_AIM, _ACCEPT = 1e-11, 1e-8  # for the gap
_SETTLED = 1e-20  # for the squared length of a step
_AIM_OF_GAIN = 1e-9  # of the gain on the start, as the magnitudes may be mostly a constant
_PATIENCE, _MOST_PATIENCE = 3, 16  # steps that go nowhere, with an acceptable gap and without
_NEGLIGIBLE = 1e-13  # beside the losses' change over a typical length, a gap counts as 0
_EVEN = 1e3  # weights within this ratio can do with one unit for all coordinates
_FAR_WORSE = 1e3  # than the point nearest the origin, for a start that loose limits let run off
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
    """The best fixed point for a whole run. It unpacks as (x, loss, gap)."""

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
    """Minimise the total over K from a flat `start`. `size` is that of a typical point."""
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
        # Beside a least total of 0, no gap is small. Both must then be negligible.
        usual = magnitude(origin) or total.unit
        changes = total.gradient_terms(start) * np.maximum(abs(start), size)
        # A total that is not exactly 0 may be made of the faintest coordinates alone.
        change = (
            changes[changes > 0].min(initial=usual) if total.scale(x) else peak(changes) or usual
        )
        if search.gap + total.scale(x) < max(_NEGLIGIBLE * change, _SETTLED * usual) < math.inf:
            return search.result()
    raise _undecided(K, loss, min((search.gap for search in searches), default=math.inf))


def _magnitude(loss: Loss, regularizer: Regularizer | None, x: Array) -> float:
    total = float(abs(loss.values(x) + (0.0 if regularizer is None else regularizer(x))).sum())
    return math.inf if math.isnan(total) else total


def _totals(
    K: ConvexSet, loss: Loss, regularizer: Regularizer | None, start: Array, size: float
) -> Iterator[tuple[Total, Array]]:
    """Ways to state the total, the fastest first, each with its start."""
    if loss.form != "kinked":
        yield Total(K, loss, regularizer, None, start, size), start
    elif isinstance(loss, Hinge) and len(start) <= DENSE_SIZE:
        # A smooth stand-in shows which few of the kinks matter.
        for width in _WIDTHS:
            start = _roughly(Total(K, loss.smoothed(width), regularizer, None, start, size), start)
        minorant = loss.minorant(K.variable, start, 20 * width)
        yield Total(K, loss, regularizer, minorant, start, size), start
    # Slower, but it takes any kinks, and needs no start inside the domain.
    if (conic := loss.expression(K.variable)) is not None:
        yield Total(K, loss, regularizer, conic, start, size), start


def _is_even(total: Total) -> bool:
    return bool(total.weights.max() <= _EVEN * total.weights.min())


def _plain_newton(total: Total, x: Array) -> Iterator[Step]:
    return newton(total, x, np.ones(len(x)), least_damping=1e-6)


def _roughly(smooth: Total, x: Array) -> Array:
    """Near the minimiser of a smoothed hinge, whose unit is one margin."""
    even = _is_even(smooth)
    for step in _plain_newton(smooth, x) if even else (s for s, _ in invariant_newton(smooth, x)):
        x = step.x
        if step.decrement <= _ACCEPT * (1 + smooth.scale(x)):
            break
    return x


def _is_bounded(K: ConvexSet) -> bool:
    """Whether it is known to be."""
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
            self._refuse_falling_ray()
        for descent, thorough in self._descents():
            self._follow(descent, thorough)
            if self.gap <= self.tolerance:
                break
        suspect = isinstance(total.f, Logistic) and total.f.values(self.x).min() < _SATURATED
        if suspect or self.gap > self.tolerance:
            self._refuse_falling_ray()

    def _descents(self) -> Iterator[tuple[Descent, bool]]:
        """Each starts where the last one ended, and says whether to use the costly bounds."""
        total, even = self.total, _is_even(self.total)
        if not self._linear and len(self.x) > DENSE_SIZE:
            yield _alone(accelerated(total, self.x)), True
            return
        exact = total.f is not None and total.f.form == "curved"
        if even and (self._bounded or not exact):
            yield _alone(_plain_newton(total, self.x)), False
        if not self._linear:
            yield invariant_newton(total, self.x), True
            return
        # Uneven slopes may come from the units, or be meant.
        for power in (0,) if even else (0.5, 1, 0):
            yield _alone(newton(total, self.x, total.weights**power, least_damping=0.0)), True

    def _follow(self, descent: Descent, thorough: bool) -> None:
        total, idle, shortest = self.total, 0, math.inf
        for step, curvature in descent:
            x, scale, rounding = step.x, total.scale(step.x), total.rounding(step.x)
            stalled = shortest <= step.decrement <= _AIM * scale + rounding + _SETTLED * total.unit
            settled = stalled or step.decrement <= _SETTLED * scale
            idle, shortest = idle + settled, min(shortest, step.decrement)
            gap = self._cheap_gap(step)
            if thorough and settled and gap > _AIM * scale + rounding and idle.bit_count() == 1:
                gap = min(gap, self._costly_gap(step, curvature))
            gap += rounding
            self._record(x, gap + total.understatement(x) if gap < math.inf else gap)
            gain = abs(self._first_value - total.value(x))
            aim = _AIM * scale + 2 * rounding if settled else min(_AIM * scale, _AIM_OF_GAIN * gain)
            if gap <= aim:
                return
            if self.gap <= self.tolerance or not thorough:
                if idle >= (_PATIENCE if self._bounded or thorough else 1):
                    return
            elif idle >= _MOST_PATIENCE and (self._linear or len(x) <= DENSE_SIZE):
                return

    def _record(self, x: Array, gap: float) -> None:
        """Keep the lower of two points, with the better of the bounds that neither refutes."""
        total = self.total
        value, rounding = total.value(x), total.rounding(x)
        if not math.isfinite(value):
            return
        fall = self._value - value
        if fall >= -rounding:
            if fall <= self.gap < gap + fall:  # the last bound stands, with both roundings
                gap = min(gap, self.gap - fall + rounding + total.rounding(self.x))
            self.gap = gap
            self.x, self._value = x, value
            self.tolerance = _ACCEPT * total.scale(x) + 3 * rounding
        elif gap + SLACK * rounding >= -fall:
            self.gap = min(self.gap, max(gap, -fall))

    def _cheap_gap(self, step: Step) -> float:
        total, certificates = self.total, self._certificates
        gap = certificates.by_sign(step.x)
        if not total.penalty:
            useful = self._bounded or self._linear
            return min(gap, certificates.by_tangent(step.x)) if useful else gap
        # Where slopes are uneven, the least may have been lost in the rounding of a long step.
        if self._bounded and (_is_even(total) or not self._linear) and certificates.resolves(step):
            return min(gap, certificates.by_subgradient(step))
        return gap

    def _costly_gap(self, step: Step, curvature: Curvature | None) -> float:
        total, certificates = self.total, self._certificates
        gap = math.inf if self._linear else certificates.by_curvature(step, curvature)
        aim = _AIM * total.scale(step.x) + total.rounding(step.x)
        if gap > aim and not total.penalty:
            gap = min(gap, certificates.by_estimate(step, curvature))
        if total.penalty and gap > aim:
            gap = min(gap, certificates.by_tangent(step.x))
            if gap == math.inf and self._linear and _is_even(total) and certificates.resolves(step):
                return certificates.by_curvature(step, None)  # which is 0: the slope must vanish
        return gap

    def _refuse_falling_ray(self) -> None:
        total = self.total
        if not self._bounded and self._certificates.has_falling_ray(self._start):
            cause = ", on which the data are separable" * isinstance(total.loss, Logistic)
            raise UnboundedSetError(
                f"The set is unbounded, and the total loss falls for ever along a ray{cause}. So "
                "there is no best fixed point, and the regret is undefined. Bound the set, add a "
                "regulariser, or pass a `comparator`."
            )


def _alone(steps: Iterable[Step]) -> Descent:
    return ((step, None) for step in steps)


def _undecided(K: ConvexSet, loss: Loss, gap: float) -> ProjectionError:
    causes = ["a Function with kinks, which an Expression can state"] * isinstance(loss, Function)
    if not _is_bounded(K):
        causes.append("a loss that nears its least value only at infinity, as the set is unbounded")
    causes.append("features so nearly dependent, or sizes so far apart, that rounding hides it")
    found = f" The best point found may be up to {gap:.3g} worse." if gap < math.inf else ""
    return ProjectionError(
        f"Could not verify the best fixed point, nor show that there is none.{found} The likely "
        f"cause is {'; or '.join(causes)}. Pass a `comparator`."
    )
