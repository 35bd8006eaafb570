"""The order in which inputs are tried, and when to stop."""

import itertools
from collections.abc import Iterator, Sequence

from .._arrays import Array, peak
from ._conversions import metric_of
from ._faults import Counterexample, Fault
from ._judge import Case, Judge
from ._metrics import Metrics
from ._points import Points
from ._reference import conclusive

_MINOR = (Fault.IMPRECISE, Fault.CHANGED_INPUT)
_ENOUGH_FAILURES = 60  # not counting minor ones, which may hide something worse
_ENOUGH_SKIPS = 30  # to give up, if no more inputs were checked than skipped
_CALIBRATION_CASES = 24  # calls from which the function's precision is inferred


class Search:
    """Tries inputs on a function, and keeps the tally.

    Reference solves dominate the cost, so each verified projection is reused for further inputs
    whose answer follows from it: convex combinations of members, and points along its normal.
    """

    def __init__(self, judge: Judge, points: Points, metrics: Metrics) -> None:
        self._judge, self._points, self._metrics, self._space = judge, points, metrics, judge.space
        self.checked = self.skipped = self._major_failures = 0
        self.failures: list[Counterexample] = []
        self.passes: list[tuple[Case, Array]] = []
        self._answer: Array | None = None  # the reference answer for the last input `run` drew

    def run(self, given: Sequence[Array], trials: int) -> None:
        """Try every given point, then up to `trials` inputs of our own."""
        points, metrics = self._points, self._metrics
        self._judge.calibrate(
            [Case("", points.around(), metrics.draw()) for _ in range(_CALIBRATION_CASES)]
        )
        for y in given:
            for H in metrics.several():
                self._try(Case("your points", y, H))
        limit = self.checked + self.skipped + trials
        special_points = (
            Case(*mark, H) for mark in points.special_points() for H in metrics.several()
        )
        axes = (Case(*mark, metrics.draw()) for mark in points.on_axes())
        for case in itertools.chain(special_points, axes, self._random_cases()):
            hopeless = self.skipped >= _ENOUGH_SKIPS and not conclusive(self.checked, self.skipped)
            if (
                hopeless
                or self._major_failures >= _ENOUGH_FAILURES
                or self.checked + self.skipped >= limit
            ):
                return
            p = self._answer = self._try(case)
            if p is not None:
                points.remember(p)
                for derived_case in self._derived_cases(case, p)[
                    : limit - self.checked - self.skipped
                ]:
                    self._try(derived_case)

    def _random_cases(self) -> Iterator[Case]:
        for name, draw in itertools.cycle(self._points.families.items()):
            yield Case(name, draw(), self._metrics.draw())

    def _derived_cases(self, case: Case, p: Array) -> list[Case]:
        source, member = self._points.inside(p)
        derived = [Case(source, member, self._metrics.draw(), member)]
        offset, metric = case.y - p, metric_of(self._space, case.H)
        # An offset at the level of rounding, or in the null space of H, gives no normal.
        if peak(metric.range_part(offset)) > 1e-9 * max(peak(case.y), peak(p)):
            H = self._metrics.draw()
            other = metric_of(self._space, H)
            source, y = self._points.outside(p, metric.apply(offset / peak(offset)), other)
            derived.append(Case(source, y, H, None if other.singular else p))
        return derived

    def _try(self, case: Case) -> Array | None:
        verdict = self._judge(case)
        self.skipped += verdict.skipped
        self.checked += not verdict.skipped
        if verdict.failure:
            self.failures.append(verdict.failure)
            self._major_failures += verdict.failure.fault not in _MINOR
        elif not verdict.skipped and verdict.expected is not None:
            self.passes.append((case, verdict.expected))
        return verdict.expected
