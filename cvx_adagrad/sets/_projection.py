"""A projection with its evidence."""

from functools import cached_property
from typing import Any

import numpy as np

from .._arrays import Array, peak
from ..metrics import Metric
from ..projection import Residuals
from ..projection.conic import ConicAnswer
from ._compiled import Snapshot


class Projection:
    """A projected point, how it was found, and why it is optimal.

    The evidence is computed when first asked for, by the general route. So the residuals of a point
    from a kernel or a named solver come from code that had no part in finding it.

    Attributes
    ----------
    x : ndarray
        The point, in the variable's shape.
    route : str
        What found it.
    """

    def __init__(
        self, x: Array, route: str, snapshot: Snapshot, y: Array, metric: Metric, penalty: float
    ) -> None:
        self.x, self.route, self._flat = x.copy(), route, x.ravel()
        self._snapshot, self._y, self._metric, self._penalty = snapshot, y, metric, penalty

    @cached_property
    def residuals(self) -> Residuals:
        """The primal, dual and complementarity residuals of `x`, free of units."""
        return self._answer.residuals(self._flat)

    @property
    def multipliers(self) -> list[Any]:
        """One per constraint, in order, for the objective (x - y)' H (x - y) / 2.

        Shapes and signs are those of CVXPY's ``dual_value``. Where constraints are redundant, this
        is one valid choice of many.
        """
        return self._duals(self._answer)

    @property
    def binding(self) -> list[bool]:
        """Per constraint, whether it pushes on `x`: whether its multiplier is above rounding."""
        answer = self._answer
        z, size = answer.solution.z, max(peak(self._y), peak(self._flat))
        noise = 1e-9 * peak(z) + 1e-13 * size
        clear = z * (answer.problem.constraints.cones.block_peaks(z) > noise)
        duals = self._duals(answer._replace(solution=answer.solution._replace(z=clear)))
        return [any(map(np.any, dual if isinstance(dual, list) else [dual])) for dual in duals]

    def _duals(self, answer: ConicAnswer) -> list[Any]:
        return self._snapshot.duals(self._snapshot.geometry.multipliers(answer, self._metric))

    @cached_property
    def _answer(self) -> ConicAnswer:
        return self._snapshot.geometry.solve(self._y, self._metric, self._penalty)

    def __repr__(self) -> str:
        return f"Projection(x={np.array2string(self.x, threshold=12)}, route={self.route!r})"
