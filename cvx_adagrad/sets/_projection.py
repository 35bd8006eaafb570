"""A projection with its evidence."""

from typing import Any

import numpy as np

from .._space import Point, Space
from ..projection import Residuals, Solution
from ._compiled import CompiledSet


class Projection:
    """A projected point, how it was found, and the evidence on which it was accepted.

    It is returned by `ConvexSet.explain`, and by a learner's `explain`.

    Attributes
    ----------
    x : ndarray, dict or list
        The point, shaped like the declaration.
    route : str
        The name of the method that found the point, such as ``"simplex"`` or ``"newton"``.
    residuals : Residuals
        The named tuple ``(primal, dual, complementarity)`` of the residuals of the optimality
        conditions, on which the verifier accepted the point. They are free of units.
    """

    def __init__(self, solution: Solution, compiled: CompiledSet, space: Space) -> None:
        self.x: Point = space.unflatten(compiled.point(solution))
        self.route: str = solution.answer.route
        self.residuals: Residuals = solution.residuals
        self._solution, self._compiled = solution, compiled

    @property
    def multipliers(self) -> Any:
        """The Lagrange multiplier of each constraint.

        They are in a list, or in a dict by name, as the constraints were declared. The objective is
        ``(x - y)' H (x - y) / 2`` plus any regulariser. Shapes and signs are those of CVXPY's
        ``dual_value``. Where constraints are redundant, this is one choice of many.
        """
        return self._compiled.multipliers(self._solution.answer.z * self._solution.objective.unit)

    @property
    def binding(self) -> Any:
        """For each constraint, whether it binds, that is, has a multiplier above rounding error.

        The flags are in a list, or in a dict by name. A name for several constraints has one flag,
        which says whether any of them binds.
        """
        return self._compiled.binding(self._solution.clear_multipliers(self._compiled.form))

    def __repr__(self) -> str:
        with np.printoptions(threshold=12):
            x = np.array2string(self.x) if isinstance(self.x, np.ndarray) else repr(self.x)
        return f"Projection(x={x}, route={self.route!r})"
