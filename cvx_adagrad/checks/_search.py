"""The order in which inputs are tried, and when to stop."""

import itertools
from collections.abc import Iterator, Sequence

from .._arrays import Array, peak
from ._boundary import metric_of
from ._faults import Counterexample, Fault
from ._judge import Case, Judge
from ._metrics import Metrics
from ._points import Points
from ._reference import conclusive

_MINOR = (Fault.IMPRECISE, Fault.CHANGED_INPUT)
_ENOUGH_FAILURES = 60  # not counting minor ones, which may hide something worse
_ENOUGH_SKIPS = 30
_CALIBRATION = 24


class Search:
    """Tries inputs on a function, and keeps the tally.

    Solves are the cost. So each verified projection is reused for further inputs whose answer
    follows from it: members by convexity, and points along its normal.
    """

    def __init__(self, judge: Judge, points: Points, metrics: Metrics) -> None:
        self._judge, self._points, self._metrics, self._space = judge, points, metrics, judge.space
        self.checked = self.skipped = self._grave = 0
        self.failures: list[Counterexample] = []
        self.passes: list[tuple[Case, Array]] = []
        self._answer: Array | None = None  # the right one, for the last input that `run` drew

    def run(self, given: Sequence[Array], trials: int) -> None:
        """Try every given point, then up to `trials` inputs of our own."""
        points, metrics = self._points, self._metrics
        self._judge.calibrate(
            [Case("", points.around(), metrics.draw()) for _ in range(_CALIBRATION)]
        )
        for y in given:
            for H in metrics.several():
                self._try(Case("your points", y, H))
        limit = self.checked + self.skipped + trials
        landmarks = (Case(*mark, H) for mark in points.landmarks() for H in metrics.several())
        axes = (Case(*mark, metrics.draw()) for mark in points.on_axes())
        for case in itertools.chain(landmarks, axes, self._fresh()):
            hopeless = self.skipped >= _ENOUGH_SKIPS and not conclusive(self.checked, self.skipped)
            if hopeless or self._grave >= _ENOUGH_FAILURES or self.checked + self.skipped >= limit:
                return
            p = self._answer = self._try(case)
            if p is not None:
                points.remember(p)
                for follower in self._followers(case, p)[: limit - self.checked - self.skipped]:
                    self._try(follower)

    def _fresh(self) -> Iterator[Case]:
        for name, draw in itertools.cycle(self._points.fresh.items()):
            yield Case(name, draw(), self._metrics.draw())

    def _followers(self, case: Case, p: Array) -> list[Case]:
        source, member = self._points.inside(p)
        followers = [Case(source, member, self._metrics.draw(), member)]
        way, metric = case.y - p, metric_of(self._space, case.H)
        # A way that is lost in rounding, or that H does not see, says nothing of the normal.
        if peak(metric.range_part(way)) > 1e-9 * max(peak(case.y), peak(p)):
            H = self._metrics.draw()
            other = metric_of(self._space, H)
            source, y = self._points.outside(p, metric.apply(way / peak(way)), other)
            followers.append(Case(source, y, H, None if other.singular else p))
        return followers

    def _try(self, case: Case) -> Array | None:
        verdict = self._judge(case)
        self.skipped += verdict.skipped
        self.checked += not verdict.skipped
        if verdict.failure:
            self.failures.append(verdict.failure)
            self._grave += verdict.failure.fault not in _MINOR
        elif not verdict.skipped and verdict.expected is not None:
            self.passes.append((case, verdict.expected))
        return verdict.expected
