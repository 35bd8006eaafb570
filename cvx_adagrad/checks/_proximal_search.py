"""Inputs that tell on a proximal map: those at its kinks, in metrics of every scale."""

from collections.abc import Iterator

import numpy as np

from .._arrays import Array, peak
from ._boundary import metric_of
from ._judge import Case
from ._numbers import on_grid
from ._search import Search

_BETWEEN_KINKS = 14  # fresh inputs
_HALVINGS = 18
_STRAIGHT = 1e-4  # a bend, relative to the rise, below which a chord holds no kink
_NOISE = 1e-12


class ProximalSearch(Search):
    """A proximal map moves members, and the length of H (y - x) matters, as does its direction."""

    def _fresh(self) -> Iterator[Case]:
        for count, case in enumerate(super()._fresh(), 1):
            yield case
            if count % _BETWEEN_KINKS == 0:
                yield from self._towards_a_kink()

    def _followers(self, case: Case, p: Array) -> list[Case]:
        """H (y - p) is a subgradient s at p, so any other metric takes p + inv(H) s to p."""
        if case.source == "at a kink":
            return []
        subgradient = metric_of(self._space, case.H).apply(case.y - p)
        first, second = self._metrics.draw(), self._metrics.draw()
        ways = [metric_of(self._space, H).solve_anywhere(subgradient) for H in (first, second)]
        other = Case("at a threshold", self._points.at_threshold(p, ways[1]), second)
        if first is None:
            return [other, Case(*self._points.inside(p), None)]
        return [other, Case("the same subgradient in another metric", p + ways[0], first)]

    def _towards_a_kink(self) -> Iterator[Case]:
        """Bisect a chord, each time keeping the half over which the right answer bends most.

        Over a length h a kink bends it by O(h) and a smooth part by O(h^2), so the kink wins.
        """
        H = self._metrics.draw()
        start, way = self._points.chord(metric_of(self._space, H))
        answers: dict[float, Array] = {}
        middle, step = 0.5, 0.25
        for _ in range(_HALVINGS):
            places = middle + step * np.arange(-2, 3)
            for t in (t for t in places if t not in answers):
                yield Case("at a kink", start + t * way, H)
                if self._answer is None:
                    return
                answers[t] = self._answer
            bends = abs(np.diff([answers[t] for t in places], 2, axis=0)).max(axis=1)
            rise = peak(answers[places[-1]] - answers[places[0]])
            if bends.max() <= max(_STRAIGHT * rise, _NOISE * peak(answers[middle])):
                return
            middle, step = places[1 + bends.argmax()], step / 2
        # A threshold is often a short number, and code may fail only exactly on it.
        for digits in (2, 4):
            yield Case("at a kink", on_grid(start + middle * way, digits), H)
