"""One caller's repeated projections onto a set."""

import copy
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np

from .._arrays import Array
from ..errors import EmptySetError, InputError, ProjectionError, UnboundedSetError
from ..metrics import Diagonal, Metric
from ..projection import Answer, Dispatcher, Geometry, Objective, Pattern, Prepared, Solution
from ._compiled import CompiledSet
from ._compiler import Compiler
from ._conflicts import name_conflict, naming_conflicts
from ._named_solver import NamedSolver
from ._projection import Projection
from ._ridge import split_ridge
from ._unbounded_regularizer import refuse_unbounded_regularizer


class _Evaluated(Projection):
    """A `Projection` reduced to plain values for pickling, which a compiled set does not allow."""

    def __init__(self, projection: Projection) -> None:
        self.x, self.route, self.residuals = projection.x, projection.route, projection.residuals
        self._multipliers, self._binding = projection.multipliers, projection.binding

    @property
    def multipliers(self) -> Any:
        return self._multipliers

    @property
    def binding(self) -> Any:
        return self._binding


_Last: TypeAlias = tuple[Solution, CompiledSet, Compiler] | _Evaluated | None


class Projector:
    """Projects flat, validated arrays, warm-starting from its own last solution.

    Each learner has its own projector, so learners that share a set do not disturb each other.
    """

    def __init__(self, compiler: Compiler, named: NamedSolver | None, last: _Last = None) -> None:
        self.compiler, self._named = compiler, named
        self._ridge = None if named else split_ridge(compiler)
        self._pattern: Pattern | None = None  # the pattern that the dispatcher was built for
        self._dispatcher: Dispatcher
        self.last = last  # what `explain` is made from

    def project(self, y: Array, metric: Metric, penalty: float = 0.0) -> Array:
        """Minimise |x - y|_H^2 / 2 + penalty * regulariser. Do not change y or the result later."""
        compiler = self.compiler
        if penalty and self._ridge and (folded := self._ridge[0].fold(y, metric, penalty)):
            compiler, (y, metric) = self._ridge[1], folded
            penalty *= compiler.declaration.regularizer is not None
        try:
            geometry = compiler.current()
            if geometry.pattern is not self._pattern:
                self._dispatcher, self._pattern = geometry.dispatcher(), geometry.pattern
            if self._named is None:
                solution = geometry.solve(self._dispatcher, y, metric, penalty)
            else:
                solution = self._by_named_solver(self._named, geometry, y, metric, penalty)
        except EmptySetError as error:
            name_conflict(error, compiler.declaration)
            raise
        except (ProjectionError, UnboundedSetError):
            if penalty:
                refuse_unbounded_regularizer(compiler)
            raise
        self.last = (solution, geometry, compiler)
        return geometry.point(solution)

    def without_regularizer(self, y: Array) -> Array:
        """The Euclidean projection onto the set alone."""
        return self.project(y, Diagonal(np.ones(len(y))))

    def explain(self) -> Projection:
        """The last projection."""
        if self.last is None:
            raise InputError("There is no projection to explain yet. Call `step` first.")
        if isinstance(self.last, _Evaluated):
            return copy.deepcopy(self.last)
        return Projection(*self.last[:2], self.compiler.declaration.variables.space)

    @property
    def regularizer(self) -> cp.Expression | None:
        return self.compiler.declaration.regularizer

    def prepared(self) -> Prepared | None:
        """A workspace for a compiled caller, if the set is fixed and has a kernel."""
        if self._named or self._ridge or self.compiler.declaration.parameters:
            return None
        with naming_conflicts(self.compiler.declaration):
            geometry = self.compiler.current()
        own = geometry.pattern is self._pattern
        return geometry.prepared(self._dispatcher if own else geometry.dispatcher())

    def fresh(self) -> "Projector":
        """A copy that starts cold, and can still explain the last projection."""
        return Projector(self.compiler, self._named, self.last)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Projector":
        compiler, named = copy.deepcopy((self.compiler, self._named), memo)
        return Projector(compiler, named, self.last)

    def __reduce__(self) -> tuple[Any, ...]:
        """Solver objects cannot be pickled, so a copy starts cold."""
        last = None if self.last is None else _Evaluated(self.explain())
        return Projector, (self.compiler, self._named, last)

    def _by_named_solver(
        self, named: NamedSolver, geometry: Geometry, y: Array, metric: Metric, penalty: float
    ) -> Solution:
        metric = geometry.solvable(metric)
        objective = Objective.of(geometry.form, y, metric, penalty)
        u, z = named.solve(geometry, y, metric, penalty)
        answer = Answer(u, z * (metric.largest / objective.unit), named.name)
        if solution := self._dispatcher.accept(geometry.form, objective, answer, foreign=True):
            return solution
        raise ProjectionError(
            f"{named.name} reported success, but its point grossly misses the optimality "
            "conditions. Tighten `solver_options`, or leave `solver` out."
        )
