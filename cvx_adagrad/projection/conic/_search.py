"""The order in which starting points are offered to Newton's method."""

from collections.abc import Iterator

import numpy as np

from ..._arrays import Array, peak
from ._interior import estimate
from ._lagrangian import approach
from ._newton import refine
from ._problem import Problem, Solution

_WARM_STEPS, _COLD_STEPS = 12, 40


class Search:
    """One attempt to solve a problem, which keeps a record of what it tried."""

    def __init__(self, problem: Problem, tried: list[str]) -> None:
        self.problem, self.tried = problem, tried
        self.closest: Solution | None = None  # the best unverified point
        self._error = np.inf

    def solve(self, last: Solution | None) -> tuple[Solution, str] | None:
        """A verified solution and the name of its route. `last` solved a nearby problem."""
        with np.errstate(all="ignore"):  # a step that overflows fails verification
            for start, route, steps in self._starts(last):
                if solution := refine(self.problem, start, steps):
                    return solution, route
        return None

    def _starts(self, last: Solution | None) -> Iterator[tuple[Solution, str, int]]:
        problem = self.problem
        if last is not None:
            yield last, "newton", _WARM_STEPS
            self.tried.append("Newton from the last solution")
        centre = np.zeros(problem.constraints.A.shape[1]) if last is None else last.u
        for zoom in range(4):
            distance = peak(centre[problem.constraints.at] - problem.y)
            width = _width(problem, centre) or distance or 1.0
            # The right unit is unknown: the set's width may do, or the way to y, or a closer look.
            unit = (width, width, distance or width, 1e-3 * width)[zoom]
            start, status = estimate(problem, centre, unit)
            if start is not None:
                yield start, "clarabel+newton", _COLD_STEPS
                if (error := max(problem.residuals(start.u, start))) < self._error:
                    self.closest, self._error, centre = start, error, start.u
            self.tried.append(f"Clarabel ({status}), then Newton")
            if self.closest is start is not None and (zoom == 1 or self._error < 1e-5):
                yield from self._from_multipliers(start)

    def _from_multipliers(self, start: Solution) -> Iterator[tuple[Solution, str, int]]:
        for better in approach(self.problem, start):
            yield better, "lagrangian+newton", _WARM_STEPS
        self.tried.append("the method of multipliers, then Newton")


def _width(problem: Problem, centre: Array) -> float:
    """A typical slack at the centre, by preference of the curved blocks; 0 if there is none."""
    c = problem.constraints
    slacks = c.cones.block_peaks(c.b - c.A @ centre)
    for candidates in (slacks[c.cones.linear :], slacks):
        candidates = np.sort(candidates[candidates > 1e-13 * peak(centre)])
        if len(candidates):
            return float(candidates[len(candidates) // 2])
    return 0.0
