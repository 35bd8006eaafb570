"""A polyhedron with an l1 constraint or regulariser: gross exposure, turnover, the lasso."""

from typing import NamedTuple

import numpy as np

from ..._arrays import EPS, Array, norm
from ...metrics import Metric
from .._route import Memory
from ._polytope import Polytope
from ._program import Program
from ._route import unit_hessian
from ._ties import nearest_minimiser
from ._workspace import Workspace


class L1(NamedTuple):
    """sum(slopes * |x - centre|): at most `radius`, or without one the regulariser."""

    centre: Array
    slopes: Array
    radius: float | None


class Orthants:
    """Within an orthant about the centre, the l1 term is linear.

    Solve there, and cross each kink that holds x back by more than the l1 term can explain. Every
    crossing lowers the objective, and an orthant with none to cross has the answer.
    """

    name = "active set, by orthants"

    def __init__(self, polytope: Polytope, l1: L1) -> None:
        self.polytope, self.l1 = polytope, l1
        self._padded = polytope if l1.radius is None else polytope.with_spare_rows(1)
        self._length = norm(l1.slopes)
        lower, upper = polytope.box
        self._kinked = (l1.slopes > 0) & (lower < l1.centre) & (l1.centre < upper)
        self._fixed_signs = np.where(lower >= l1.centre, 1.0, -1.0)
        self._kink_below = np.where(self._kinked, l1.centre, lower)
        self._kink_above = np.where(self._kinked, l1.centre, upper)

    def project(self, y: Array, metric: Metric, penalty: float, memory: Memory) -> Array | None:
        centre, slopes, radius = self.l1
        offset = y - centre
        within = radius is not None and slopes.dot(abs(offset)) <= radius * (1 + 4 * EPS)
        if within and self.polytope.holds(y):
            return y
        if metric.singular:
            return nearest_minimiser(self, y, metric, memory)
        (hessian, weakest), price = unit_hessian(metric), penalty / metric.largest
        workspace = Workspace.of(memory, self.name, self._padded)
        # The orthant of y may miss the polyhedron, unlike that of the last solution.
        known = memory.get("x", centre) - centre
        guesses = [offset, np.where(known == 0, offset, known)]
        signs = self._signs(guesses.pop(0))
        for _ in range(30):
            slope = signs * slopes * price if radius is None else None
            program = Program(self._orthant(signs), hessian, weakest, y, slope)
            solution = workspace.solve(program)
            if solution is None:
                if not guesses:
                    break
                signs = self._signs(guesses.pop())
                continue
            x, multipliers = solution
            if radius is not None:
                price = multipliers.item(-1) / self._length
            excess = signs * program.force(x, multipliers) - 2 * price * slopes
            noise = (2e-13 * weakest + 16 * EPS) * max(norm(x), norm(y))
            crossing = self._kinked & (excess > noise * program.diagonal)
            if not np.count_nonzero(crossing):
                return x
            signs = np.where(crossing, -signs, signs)
        return None

    def _signs(self, offset: Array) -> Array:
        return np.where(self._kinked, np.copysign(1.0, offset), self._fixed_signs)

    def _orthant(self, signs: Array) -> Polytope:
        (centre, slopes, radius), size, above = self.l1, len(signs), signs > 0
        rows, lower, upper = (array.copy() for array in self._padded)
        np.copyto(lower[:size], self._kink_below, where=above)
        np.copyto(upper[:size], self._kink_above, where=~above)
        if radius is not None:
            rows[-1] = signs * slopes / self._length
            upper[-1] = radius / self._length + rows[-1].dot(centre)
        return Polytope(rows, lower, upper)
