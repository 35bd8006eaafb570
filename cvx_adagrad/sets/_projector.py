"""One caller's repeated projections onto a set."""

from typing import Any

import cvxpy as cp
import numpy as np

from .._arrays import Array, peak
from ..errors import InputError, ProjectionError
from ..metrics import Diagonal, Metric
from ..projection import Memory
from ._compiled import Compiled, Snapshot
from ._named_solver import NamedSolver
from ._projection import Projection
from ._ridge import split_ridge

_GROSS = 1e-3  # a named solver's answer is refused if it misses by this share of the data


class Projector:
    """Projects flat, validated arrays, each time starting from its own last answer.

    Every learner has its own, so those that share a set do not disturb each other.
    """

    def __init__(self, compiled: Compiled, named: NamedSolver | None) -> None:
        self.compiled, self._named = compiled, named
        self._memory: Memory = {}
        self._ridge = None if named else split_ridge(compiled.declaration)
        self._last: tuple[Array, str, Snapshot, Array, Metric, float] | None = None

    def project(self, y: Array, metric: Metric, penalty: float = 0.0) -> Array:
        """Minimise |x - y|_H^2 / 2 + penalty * regulariser. Do not change y or the result later."""
        compiled = self.compiled
        if penalty and self._ridge and (folded := self._ridge[0].fold(y, metric, penalty)):
            compiled, (y, metric) = self._ridge[1], folded
            penalty *= compiled.declaration.regularizer is not None
        snapshot = compiled.current()
        if self._named is None:
            x, route = snapshot.geometry.project(y, metric, self._memory, penalty)
        else:
            x, route = self._by_named_solver(self._named, snapshot, y, metric, penalty)
        self._last = (x, route, snapshot, y, metric, penalty)
        return x

    def without_regularizer(self, y: Array) -> Array:
        """The Euclidean projection onto the set alone."""
        return self.project(y, Diagonal(np.ones(len(y))))

    def explain(self) -> Projection:
        """The last projection."""
        if self._last is None:
            raise InputError("There is no projection to explain yet. Call `step` first.")
        x, route, snapshot, y, metric, penalty = self._last
        shape = self.compiled.declaration.variable.shape
        return Projection(x.reshape(shape), route, snapshot, y, metric, penalty)

    @property
    def regularizer(self) -> cp.Expression | None:
        return self.compiled.declaration.regularizer

    def fixed_box(self) -> tuple[Array, Array] | None:
        """The bounds, if every projection in a diagonal metric is a clip to them."""
        if self._named or self.compiled.declaration.parameters:
            return None
        return self.compiled.current().geometry.box

    def fresh(self) -> "Projector":
        return Projector(self.compiled, self._named)

    def __reduce__(self) -> tuple[Any, ...]:
        """Solver objects cannot be pickled, so a copy starts cold."""
        return Projector, (self.compiled, self._named)

    def _by_named_solver(
        self, named: NamedSolver, snapshot: Snapshot, y: Array, metric: Metric, penalty: float
    ) -> tuple[Array, str]:
        geometry, euclidean = snapshot.geometry, Diagonal(np.ones(len(y)))
        metric = geometry.solvable(metric)
        x = named.project(y, metric, penalty, peak(geometry.nearest_origin))
        # Any minimiser is a fixed point of the projected gradient step, whatever the status says.
        stepped = x - metric.apply(x - y) / metric.largest
        again, _ = geometry.project(stepped, euclidean, self._memory, penalty / metric.largest)
        miss = peak(again - x) / (max(peak(again), min(peak(y), geometry.least_length)) or 1.0)
        if not miss <= _GROSS:
            raise ProjectionError(
                f"{named.name} reported success, but its point misses the optimality conditions "
                f"by {miss:.1e} of the data. Tighten `solver_options`, or leave `solver` out."
            )
        return x, named.name
