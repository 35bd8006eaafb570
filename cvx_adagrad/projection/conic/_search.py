"""The order in which starting points are offered to Newton's method."""

from typing import NamedTuple

import numpy as np

from ..._arrays import peak
from ._interior import estimate
from ._lagrangian import approach
from ._newton import refine
from ._problem import Problem, Solution
from ._progress import Reserves

_WARM_STEPS, _COLD_STEPS = 12, 30


class Found(NamedTuple):
    solution: Solution
    route: str


class Search:
    """Attempts at one problem, with a record of what was tried. Each gives a `Found` or None."""

    def __init__(self, problem: Problem, tried: list[str]) -> None:
        self.problem, self.tried = problem, tried
        self.centre = np.zeros(problem.constraints.A.shape[1])  # the best unverified point
        self.error = np.inf
        self._closest: Solution | None = None
        self._reserves: Reserves = []

    def quickly(self, last: Solution | None, warm: bool = True) -> Found | None:
        """From the solution of a nearby problem, if there is one, and then from Clarabel's."""
        if last is not None:
            self.centre = last.u
        if last is not None and warm:
            if found := self._refine(last, "newton", _WARM_STEPS):
                return found
            self.tried.append("Newton from the last solution")
        return self._from_clarabel(max(self._width(), self._violation()))

    def origin(self) -> Solution | None:
        """u = 0, if it is feasible."""
        c = self.problem.constraints
        feasible = np.array_equal(c.cones.project(c.b)[0], c.b)
        return Solution(np.zeros(len(self.centre)), c.b, np.zeros(len(c.b))) if feasible else None

    def patiently(self) -> Found | None:
        """The right unit is unknown: the set's width may do, or the way to y, or a closer look."""
        if self.error < 1e-5 and (found := self._from_multipliers()):
            return found
        return (
            self._from_clarabel(self._width())
            or self._from_clarabel(self._distance())
            or self._from_clarabel(1e-3 * self._width())
            or self._from_multipliers()
            or self._from_reserves()
        )

    def _from_reserves(self) -> Found | None:
        if not self._reserves:
            return None
        return Found(min(self._reserves, key=lambda reserve: reserve[0])[1], "newton, stalled")

    def _from_clarabel(self, unit: float) -> Found | None:
        start, status = estimate(self.problem, self.centre, unit)
        if start is not None:
            if found := self._refine(start, "clarabel+newton", _COLD_STEPS):
                return found
            if (error := max(self.problem.residuals(start))) < self.error:
                self._closest, self.error, self.centre = start, error, start.u
        self.tried.append(f"Clarabel ({status}), then Newton")
        return None

    def _from_multipliers(self) -> Found | None:
        start, self._closest = self._closest, None
        if start is None:
            return None
        # Where they are not unique, an interior-point method's multipliers can be huge.
        if peak(start.z) > 1e3 * self.problem.pull(0.0, self.problem.gradient(start.u)):
            start = start._replace(z=np.zeros(len(start.z)))
        for better in approach(self.problem, start):
            if found := self._refine(better, "lagrangian+newton", _COLD_STEPS):
                return found
        self.tried.append("the method of multipliers, then Newton")
        return None

    def _refine(self, start: Solution, route: str, steps: int) -> Found | None:
        solution = refine(self.problem, start, steps, self._reserves)
        return None if solution is None else Found(solution, route)

    def _distance(self) -> float:
        return peak(self.centre[self.problem.constraints.at] - self.problem.y) or 1.0

    def _violation(self) -> float:
        c = self.problem.constraints
        slack = c.b - c.A @ self.centre
        return peak(c.cones.project(slack)[0] - slack)

    def _width(self) -> float:
        """A typical slack at the centre, by preference of the curved blocks."""
        c = self.problem.constraints
        slacks = c.cones.block_peaks(c.b - c.A @ self.centre)
        noise = max(1e-13 * peak(self.centre), 1e-8 * min(self._distance(), peak(slacks)))
        for candidates in (slacks[c.cones.linear :], slacks):
            candidates = np.sort(candidates[candidates > noise])
            if len(candidates):
                return float(candidates[len(candidates) // 2])
        return self._distance()
