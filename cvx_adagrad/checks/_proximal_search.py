"""Inputs that expose errors in a proximal map: points at its kinks, in metrics of every scale."""

from collections.abc import Iterator

import numpy as np

from .._arrays import Array, peak
from ._conversions import metric_of
from ._judge import Case
from ._numbers import on_grid
from ._search import Search

_KINK_SEARCH_PERIOD = 14  # random inputs between two searches for a kink
_HALVINGS = 18
_LINEARITY_TOLERANCE = 1e-4  # no kink if the second difference is below this times the rise
_NOISE = 1e-12  # or below this times the size of the answer


class ProximalSearch(Search):
    """A `Search` for proximal maps, which move members and depend on the size of H (y - x)."""

    def _random_cases(self) -> Iterator[Case]:
        for count, case in enumerate(super()._random_cases(), 1):
            yield case
            if count % _KINK_SEARCH_PERIOD == 0:
                yield from self._towards_a_kink()

    def _derived_cases(self, case: Case, p: Array) -> list[Case]:
        """H (y - p) is a subgradient s at p, so any other metric takes p + inv(H) s to p."""
        if case.source == "at a kink":
            return []
        subgradient = metric_of(self._space, case.H).apply(case.y - p)
        first, second = self._metrics.draw(), self._metrics.draw()
        offsets = [metric_of(self._space, H).solve_anywhere(subgradient) for H in (first, second)]
        other = Case("at a threshold", self._points.at_threshold(p, offsets[1]), second)
        if first is None:
            return [other, Case(*self._points.inside(p), None)]
        return [other, Case("the same subgradient in another metric", p + offsets[0], first)]

    def _towards_a_kink(self) -> Iterator[Case]:
        """Bisect a segment, keeping the half where the map has the largest second difference.

        Over a length h, that is O(h) at a kink and O(h^2) elsewhere, so the kink dominates.
        """
        H = self._metrics.draw()
        start, offset = self._points.chord(metric_of(self._space, H))
        answers: dict[float, Array] = {}
        middle, step = 0.5, 0.25
        for _ in range(_HALVINGS):
            places = middle + step * np.arange(-2, 3)
            for t in (t for t in places if t not in answers):
                yield Case("at a kink", start + t * offset, H)
                if self._answer is None:
                    return
                answers[t] = self._answer
            second_differences = abs(np.diff([answers[t] for t in places], 2, axis=0)).max(axis=1)
            rise = peak(answers[places[-1]] - answers[places[0]])
            if second_differences.max() <= max(
                _LINEARITY_TOLERANCE * rise, _NOISE * peak(answers[middle])
            ):
                return
            middle, step = places[1 + second_differences.argmax()], step / 2
        # A threshold is often a short number, and code may fail only exactly on it.
        for digits in (2, 4):
            yield Case("at a kink", on_grid(start + middle * offset, digits), H)
