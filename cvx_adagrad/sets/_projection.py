"""A projection with its evidence."""

from typing import Any

import numpy as np

from .._arrays import Array
from .._space import Point, Space
from ..projection import Residuals, Solution
from ._compiled import Snapshot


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

    def __init__(self, solution: Solution, snapshot: Snapshot, space: Space) -> None:
        self.x: Point = space.unflatten(snapshot.geometry.point(solution))
        self.route: str = solution.answer.route
        self.residuals: Residuals = solution.residuals
        self._solution, self._snapshot = solution, snapshot

    @property
    def multipliers(self) -> list[Any]:
        """One per constraint, in order, for the objective (x - y)' H (x - y) / 2.

        Shapes and signs are those of CVXPY's ``dual_value``. Where constraints are redundant, this
        is one valid choice of many.
        """
        return self._duals(self._solution.answer.z * self._solution.objective.unit)

    @property
    def binding(self) -> list[bool]:
        """Per constraint, whether it pushes on `x`: whether its multiplier is above rounding."""
        duals = self._duals(self._solution.clear_multipliers(self._snapshot.geometry.form))
        return [any(map(np.any, dual if isinstance(dual, list) else [dual])) for dual in duals]

    def _duals(self, z: Array) -> list[Any]:
        return self._snapshot.duals(self._snapshot.geometry.multipliers(z))

    def __repr__(self) -> str:
        with np.printoptions(threshold=12):
            x = np.array2string(self.x) if isinstance(self.x, np.ndarray) else repr(self.x)
        return f"Projection(x={x}, route={self.route!r})"
