"""Decide whether one answer is right, and if not, name its fault."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array, clip, peak
from .._space import Space
from ..metrics import Diagonal, Metric
from ._calls import Outcome, call, coarser, working_precision
from ._conversions import metric_of, users_metric
from ._faults import Counterexample, Fault
from ._reference import Reference

_MAX_DISTANCE = 1e200  # larger errors are scaled down to this, to avoid overflow
# An error is only imprecision below these fractions of the size, or of the distance that y moves.
_IMPRECISION, _IMPRECISION_OF_DISTANCE = 1e-3, 1e-7


class Case(NamedTuple):
    """A flat y, H over the entries, and perhaps a minimiser known by construction."""

    source: str
    y: Array
    H: Array | None
    known: Array | None = None


class Verdict(NamedTuple):
    """The minimiser, if one was verified, and the failure, if there was one. Both are flat."""

    expected: Array | None
    failure: Counterexample | None = None
    skipped: bool = False


class _Finding(NamedTuple):
    fault: Fault
    detail: str
    error: float


class _Unverified(Exception):
    """The reference is not good enough to judge this case."""


class Judge:
    """Compares a function with the reference, one case at a time."""

    _REGION = "the set"

    def __init__(self, fn: Callable[..., Any], space: Space, reference: Reference) -> None:
        self._fn, self.space, self._reference = fn, space, reference
        self.precision = "float64"  # the coarsest seen so far

    def calibrate(self, cases: list[Case]) -> None:
        """Learn the function's precision from inputs that need all the digits of a float64."""
        self.precision = working_precision([self._call(case) for case in cases])

    def __call__(self, case: Case) -> Verdict:
        outcome, metric = self._call(case), metric_of(self.space, case.H)
        self.precision = coarser(self.precision, outcome.precision)
        # A known minimiser saves a solve, but a failure is reported only against the solver.
        expected = case.known
        if expected is None or not self._agrees(case.y, metric, outcome.point, expected):
            expected = self._reference.minimiser(case.y, metric)
        try:
            with np.errstate(over="ignore", invalid="ignore"):  # a wrong result may be enormous
                finding, skipped = self._compare(case.y, metric, outcome.point, expected), False
        except _Unverified:
            finding, skipped = None, True
        if outcome.fault and finding is None:
            finding = _Finding(outcome.fault, outcome.detail, math.inf)
        if finding is None:
            return Verdict(expected, skipped=skipped)
        x = case.y if expected is None else expected
        failure = Counterexample(
            fault=finding.fault,
            detail=finding.detail,
            source=case.source,
            y=case.y,
            H=case.H,
            got=outcome.value,
            expected=expected,
            error=finding.error,
            allowed=self._allowance(case.y, metric, x),
            size=self._reference.size(case.y, metric, x),
        )
        return Verdict(expected, failure)

    def _call(self, case: Case) -> Outcome:
        space = self.space
        return call(self._fn, space, y=space.unflatten(case.y), H=users_metric(space, case.H))

    def _allowance(self, y: Array, metric: Metric, x: Array) -> float:
        return self._reference.allowance(y, metric, x, self.precision)

    def _agrees(self, y: Array, metric: Metric, got: Array | None, x: Array | None) -> bool:
        if got is None or x is None:
            return False
        # Under a singular H, minimisers agree only in the range of H.
        return peak(metric.range_part(got - x)) <= self._allowance(y, metric, x)

    def _compare(
        self, y: Array, metric: Metric, got: Array | None, expected: Array | None
    ) -> _Finding | None:
        if got is None or expected is None:
            raise _Unverified
        reference, allowed = self._reference, self._allowance(y, metric, expected)
        size = reference.size(y, metric, expected)
        if peak(got - expected) <= allowed:
            if reference.is_vacuous(allowed, y, metric, expected):
                raise _Unverified
            return None
        # By convexity, a point between `expected` and the result is outside only if the result is.
        got = expected + (got - expected) / max(peak(got - expected) / _MAX_DISTANCE, 1.0)
        member = reference.project(got, reference.euclidean)
        if member is None and self._agrees(y, metric, got, expected):
            raise _Unverified
        # Without a projection, the distance to the bounding box is a lower bound.
        nearby = clip(got, reference.lower, reference.upper) if member is None else member
        outside = peak(got - nearby)
        error = max(peak(metric.range_part(got - expected)), outside)
        if error <= allowed:
            return None
        if (
            member is not None
            and outside <= allowed
            and reference.excess(member, expected, y, metric) < 0
        ):
            raise _Unverified  # the function's objective is lower than the reference's
        if error > max(_IMPRECISION * size, _IMPRECISION_OF_DISTANCE * peak(y - expected)):
            return _Finding(*self._explain(y, metric, got, expected, outside), error)
        # Residuals bound the reference's own error only up to the conditioning. Solve again,
        # starting from the function's answer, and report a failure only if both solves agree.
        again = reference.solve_again(y, metric, got, expected)
        if again is not None and not self._agrees(y, metric, again, expected):
            raise _Unverified
        detail = f"The result is off by {error:.2g}, which is {error / size:.2g} of the size."
        if outside > allowed:
            detail += f" It is infeasible by {outside:.2g}."
        return _Finding(Fault.IMPRECISE, detail, error)

    def _explain(
        self, y: Array, metric: Metric, got: Array, expected: Array, outside: float
    ) -> tuple[Fault, str]:
        """Name an error that is too large to be imprecision."""
        allowed = self._allowance(y, metric, expected)
        # A wrong point that is only marginally infeasible is classified by its larger fault.
        range_error, size = (
            peak(metric.range_part(got - expected)),
            self._reference.size(y, metric, expected),
        )
        if outside > max(allowed, _IMPRECISION * max(range_error, size / 10)):
            return Fault.INFEASIBLE, f"The result is outside {self._REGION} by {outside:.3g}."
        return self._explain_member(y, metric, got, expected)

    def _explain_member(
        self, y: Array, metric: Metric, got: Array, expected: Array
    ) -> tuple[Fault, str]:
        allowed, gap = self._allowance(y, metric, expected), peak(got - expected)
        if peak(y - expected) <= min(allowed, _IMPRECISION * gap):
            return Fault.MOVES_MEMBERS, f"y is in the set, but was moved by {gap:.3g}."
        for name, simpler in self._simpler_metrics(metric).items():
            x = self._reference.project(y, simpler)
            # The function may be imprecise as well.
            if x is not None and peak(got - x) <= max(allowed, _IMPRECISION * gap):
                return Fault.IGNORES_METRIC, f"The result is the projection in {name}."
        theirs, ours = (math.sqrt(abs((x - y) @ metric.apply(x - y))) for x in (got, expected))
        return Fault.NOT_NEAREST, (
            f"The result is off by {gap:.3g}. Its distance from y is {theirs:.6g}, and the nearest "
            f"member's is {ours:.6g}."
        )

    def _simpler_metrics(self, metric: Metric) -> dict[str, Metric]:
        simpler: dict[str, Metric] = {}
        if not isinstance(metric, Diagonal) or np.ptp(metric.weights):
            simpler["the Euclidean metric"] = self._reference.euclidean
        if not isinstance(metric, Diagonal) and metric.array().diagonal().all():
            simpler["the diagonal of H"] = Diagonal(metric.array().diagonal().copy())
        return simpler


class ProximalJudge(Judge):
    """A `Judge` of proximal maps.

    One input cannot distinguish a wrong weight from an ignored metric, so `diagnose` does that.
    """

    _REGION = "the set, or the domain of r,"

    def _explain_member(
        self, y: Array, metric: Metric, got: Array, expected: Array
    ) -> tuple[Fault, str]:
        detail = f"The result is off by {peak(got - expected):.3g}."
        if 0 < (excess := self._reference.excess(got, expected, y, metric)) < math.inf:
            detail += f" Its objective is {excess:.3g} above the least."
        return Fault.NOT_MINIMAL, detail
