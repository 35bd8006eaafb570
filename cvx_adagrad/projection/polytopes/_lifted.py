"""Small polyhedra with auxiliary variables: top-k sums, total variation, several l1 terms."""

import numpy as np

from ..._arrays import Array, clip, norm, peak
from ...metrics import Metric
from .._route import Memory
from ._polytope import Polytope
from ._program import Program
from ._route import unit_hessian
from ._ties import nearest_minimiser
from ._workspace import Workspace

_TIE = 1e-6  # the weight on auxiliary variables, relative to the smallest eigenvalue of H
_WEAKEST = 1e-4  # below this share of the largest, that weight would drown in rounding


class Lifted:
    """Proximal steps: tie the auxiliary variables lightly to their last values, and solve.

    Once they stay where they are, the tie pulls on nothing, and the point solves the true problem.
    `cost` is linear in all the variables, and is the regulariser.
    """

    name = "active set, lifted"

    def __init__(self, polytope: Polytope, cost: Array) -> None:
        self.polytope, self.cost = polytope, cost

    def project(self, y: Array, metric: Metric, penalty: float, memory: Memory) -> Array | None:
        if metric.singular:
            return nearest_minimiser(self, y, metric, memory)
        size, weakest = len(y), metric.smallest / metric.largest
        if weakest < _WEAKEST:
            return None
        hessian = _padded(unit_hessian(metric)[0], self.polytope.size, _TIE * weakest)
        slope = self.cost * (penalty / metric.largest) if penalty else None
        workspace = Workspace.of(memory, self.name, self.polytope)
        auxiliary = np.zeros(self.polytope.size) if workspace.last is None else workspace.last.x
        for _ in range(8):
            origin = np.concatenate((y, auxiliary[size:]))
            program = Program(self.polytope, hessian, weakest, origin, slope)
            if (step := workspace.estimate(program)) is None:
                break
            auxiliary, reach = step.x, max(norm(step.x[:size]), norm(y))
            if norm(auxiliary) > 1e3 * reach:  # in other units, which the tests do not allow for
                break
            if _TIE * norm((auxiliary - origin)[size:]) <= 1e-14 * reach:
                if (step := workspace.polish(program, step)) is None:
                    break
                if _TIE * norm((step.x - origin)[size:]) <= 1e-13 * reach:
                    return self._tidy(step.x[:size], y)
        return None

    def _tidy(self, x: Array, y: Array) -> Array:
        """A member comes back unmoved, and zeros that an l1 term makes are exact."""
        noise = 2e-14 * norm(x)
        x = y if peak(x - y) <= noise else x * (abs(x) > noise)
        return clip(x, self.polytope.lower[: len(x)], self.polytope.upper[: len(x)])


def _padded(hessian: Array, size: int, weight: float) -> Array:
    padded = np.full(size, weight) if hessian.ndim == 1 else np.diag(np.full(size, weight))
    padded[(slice(len(hessian)),) * hessian.ndim] = hessian
    return padded
