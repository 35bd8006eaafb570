"""Projection onto a dense polyhedron."""

from ..._arrays import Array
from ...metrics import Diagonal, Metric
from .._route import Memory
from ._polytope import Polytope
from ._program import Program
from ._ties import nearest_minimiser
from ._workspace import Workspace


def unit_hessian(metric: Metric) -> tuple[Array, float]:
    """H over its largest eigenvalue, and the share of that which residuals must allow for.

    Under a diagonal metric each residual is divided by its own weight, so nothing is lost.
    """
    if isinstance(metric, Diagonal):
        return metric.weights / metric.largest, 1.0
    unit = metric.normalised()
    return unit.array(), unit.smallest


class ActiveSet:
    name = "active set"

    def __init__(self, polytope: Polytope, takes_diagonal: bool) -> None:
        self.polytope, self._takes_diagonal = polytope, takes_diagonal

    def project(self, y: Array, metric: Metric, penalty: float, memory: Memory) -> Array | None:
        polytope = self.polytope
        if polytope.holds(y):
            return y
        if not self._takes_diagonal and isinstance(metric, Diagonal):
            return None
        if metric.singular:
            return nearest_minimiser(self, y, metric, memory)
        program = Program(polytope, *unit_hessian(metric), y, None)
        solution = Workspace.of(memory, self.name, polytope).solve(program)
        return None if solution is None else solution.x
