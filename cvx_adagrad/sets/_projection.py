"""A projection with its evidence."""

from typing import Any

import numpy as np

from .._space import Point, Space
from ..projection import Residuals, Solution
from ._compiled import CompiledSet


class Projection:
    """A projected point, how it was found, and the evidence on which it was accepted.

    Attributes
    ----------
    x : ndarray, dict or list
        The point, shaped like the declaration.
    route : str
        What found it.
    residuals : Residuals
        The primal, dual and complementarity residuals that the verifier passed, free of units.
    """

    def __init__(self, solution: Solution, compiled: CompiledSet, space: Space) -> None:
        self.x: Point = space.unflatten(compiled.point(solution))
        self.route: str = solution.answer.route
        self.residuals: Residuals = solution.residuals
        self._solution, self._compiled = solution, compiled

    @property
    def multipliers(self) -> Any:
        """One per constraint, for the objective (x - y)' H (x - y) / 2 plus any regulariser.

        They are in a list or a dict, as the constraints were declared. Shapes and signs are those
        of CVXPY's ``dual_value``. Where constraints are redundant, this is one choice of many.
        """
        return self._compiled.multipliers(self._solution.answer.z * self._solution.objective.unit)

    @property
    def binding(self) -> Any:
        """Per constraint, whether it pushes on `x`: whether its multiplier is above rounding.

        A name for several constraints has one flag, which says whether any of them does.
        """
        return self._compiled.binding(self._solution.clear_multipliers(self._compiled.form))

    def __repr__(self) -> str:
        with np.printoptions(threshold=12):
            x = np.array2string(self.x) if isinstance(self.x, np.ndarray) else repr(self.x)
        return f"Projection(x={x}, route={self.route!r})"
