"""`ConvexSet`, the public interface to a feasible set."""

import contextlib
import copy
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from .._arrays import Array
from .._display import Described
from .._inputs import as_choice, as_number, as_point
from .._labels import Coordinates
from .._space import Point
from ..errors import InputError, InputTypeError
from ..metrics import Metric, as_metric, metric_on
from ._compiled import CompiledSet
from ._compiler import Compiler
from ._conflicts import naming_conflicts
from ._constraints import Constraints
from ._declaration import Declaration
from ._named_solver import NamedSolver, as_solver
from ._projection import Projection
from ._projector import Projector
from ._tree import describe
from ._variables import Variables, attributes_of

_MAX_SHOWN = 12  # constraints in a repr
_CACHED_REGULARIZERS = 8  # regularisers that stay compiled


class ConvexSet(Described):
    """The convex set of values of `variable` for which the constraints are feasible.

    The set is compiled once. If the constraints hold a ``cp.Parameter``, every call uses the value
    that it has then. The values of your variables are never changed.

    Points have the variable's shape, or are dicts or lists like the declaration. Returned arrays
    are copies. pandas input is aligned by label.

    Parameters
    ----------
    variable : cvxpy.Variable, or a dict or list of them
        Continuous, real or complex, of any shape. Attributes, such as ``nonneg`` or ``hermitian``,
        are part of the set. With a dict or list, points, gradients and weights are dicts or lists
        like it. Complex variables form a real vector space under ``Re <a, b>``.
    constraints : iterable or dict of cvxpy.Constraint
        Any DCP constraints. Other variables in them are auxiliary. In a dict, each name stands for
        a constraint or a list of them, and multipliers, plots and errors use the names.
    solver : str, optional
        An installed CVXPY solver, which then solves each projection as one DPP problem, to its own
        tolerance. The default is exact, and much faster.
    solver_options : dict, optional
        Passed to ``Problem.solve`` with that solver.
    verbose : bool
        Whether to print the iterations of each projection, and the verdict on each answer.

    Raises
    ------
    EmptySetError
        If the constraints are infeasible. With parameters, this is raised when the set is used.
    InputError
        If a constraint is not DCP or has an unsupported atom, or a variable is not continuous.
    Examples
    --------
    >>> x = cp.Variable(3)
    >>> K = ConvexSet(x, [x >= 0, cp.sum(x) == 1])
    >>> K.project([1, 1, -1], H=[1, 3, 1])
    array([0.25, 0.75, 0.  ])
    >>> t = cp.Variable()
    >>> ConvexSet({"x": x, "t": t}, [x <= t]).project({"x": [4, 0, 1], "t": 0})
    {'x': array([2., 0., 1.]), 't': array(2.)}
    """

    def __init__(
        self,
        variable: cp.Variable | Mapping[Any, cp.Variable] | Sequence[cp.Variable],
        constraints: Iterable[cp.Constraint] | Mapping[Any, Any] = (),
        solver: str | None = None,
        solver_options: Mapping[str, Any] | None = None,
        *,
        verbose: bool = False,
    ) -> None:
        self._declaration = Declaration(variable, constraints)
        self._solver, self._solver_options = as_solver(solver, solver_options)
        self._compiler = Compiler(self._declaration, solver is not None, bool(verbose))
        self._named = self._named_solver()
        self._idle: list[Projector] = []
        self._regularized: deque[Projector] = deque(maxlen=_CACHED_REGULARIZERS)
        self._space = self._declaration.variables.space
        self._shape = self._space.shape if self._space.plain else None
        # Parameters may be set later. Without any, an empty set is reported here and now.
        if not self._declaration.parameters:
            _ = self._geometry

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_regularized": deque(maxlen=_CACHED_REGULARIZERS)}

    @property
    def variable(self) -> Any:
        """The CVXPY variable, or the dict or list of variables, as declared."""
        return self._declaration.variables.declared

    @property
    def constraints(self) -> Constraints:
        """A tuple of all the constraints. If they have names, it can also be indexed by name."""
        return self._declaration.constraints

    @property
    def parameters(self) -> tuple[cp.Parameter, ...]:
        """The CVXPY parameters on which the set depends."""
        return tuple(self._declaration.parameters)

    @property
    def shape(self) -> Any:
        """The shape of a point, or the dict or list of its variables' shapes."""
        return copy.copy(self._space.shape)

    @property
    def solver(self) -> str | None:
        """The name of the CVXPY solver that solves the projections, or None for the default."""
        return self._solver

    def project(self, y: Point, H: Any = None, regularizer: cp.Expression | None = None) -> Point:
        """Project y onto the set in the metric H, or apply a proximal map.

        The result is the point x of the set that minimises::

            (x - y)' H (x - y) / 2 + r(x)

        If a singular H leaves several minimisers, it is the one nearest y.

        Parameters
        ----------
        y : array_like, dict or list
            The point to project, shaped like the declaration.
        H : array_like, dict or list, optional
            Real weights >= 0 shaped like y, or a positive semidefinite matrix over the entries: the
            variables in order, each by rows. The default is the Euclidean metric. With complex
            variables a matrix is Hermitian; or else it is real, with a row for the real and then
            the imaginary part of each complex entry. If both are from pandas, H is aligned with y
            by label. The result is always in the order of y.
        regularizer : cvxpy.Expression, optional
            A convex scalar r(x), which makes this a proximal map. H must then be definite, and its
            scale matters. The last eight expressions stay compiled, so pass the same object again,
            with a parameter for any weight that changes.

        Returns
        -------
        ndarray, dict or list
            The minimiser, shaped like the declaration.
        Raises
        ------
        ProjectionError
            If no method finds a point that passes the check of the optimality conditions.
        """
        if regularizer is not None:
            return self.explain(y, H, regularizer).x
        point, metric = self._arguments(y, H, any_multiple=True)
        projector = self._borrow()
        flat, shape = projector.project(point, metric), self._shape
        x = self._space.unflatten(flat) if shape is None else flat.reshape(shape).copy()
        self._idle.append(projector)
        return x

    def explain(
        self, y: Point, H: Any = None, regularizer: cp.Expression | None = None
    ) -> Projection:
        """Project as `project` does, and also report the method, residuals and multipliers.

        Parameters
        ----------
        y, H, regularizer
            As for `project`.

        Returns
        -------
        Projection
            The point, with the evidence on which it was accepted.
        """
        point, metric = self._arguments(y, H)
        if regularizer is not None and (metric.singular or not metric.largest):
            raise InputError(
                "With a `regularizer`, the metric `H` must be positive definite, but it is "
                "singular: a minimiser may not exist. Add a small multiple of the identity."
            )
        plain = regularizer is None
        projector = self._borrow() if plain else self._borrow_regularized(regularizer)
        try:
            projector.project(point, metric, 0.0 if plain else 1.0)
            return projector.explain()
        finally:
            (self._idle if plain else self._regularized).append(projector)

    def contains(self, p: Point, tol: float = 1e-9) -> bool:
        """Whether the point p is in the set, to a relative tolerance.

        ``p in K`` is the same test with the default tolerance.

        Parameters
        ----------
        p : array_like, dict or list
            The point, shaped like the declaration.
        tol : float
            The distance from the set that is allowed, relative to the size of p or of the set,
            whichever is smaller.
        """
        point, tol = self._flat(p, "p"), as_number(tol, "tol", zero_ok=True)
        with naming_conflicts(self._declaration):
            return self._compiler.current().contains(point, tol)

    def __contains__(self, p: Point) -> bool:
        return self.contains(p)

    def support(self, direction: Point) -> float:
        """The support function: the supremum of ``Re <direction, x>`` over the set.

        It is ``inf`` if the set is unbounded in that direction.
        """
        with naming_conflicts(self._declaration):
            return self._geometry.support(self._flat(direction, "direction"))

    def argmax(self, direction: Point) -> Point:
        """A point x of the set that maximises ``Re <direction, x>``, and so attains `support`.

        Raises
        ------
        UnboundedSetError
            If there is no maximiser: the supremum is infinite, or is not attained.
        """
        with naming_conflicts(self._declaration):
            return self._space.unflatten(self._geometry.argmax(self._flat(direction, "direction")))

    def bounding_box(self) -> tuple[Point, Point]:
        """The least and the greatest value of each entry over the set.

        Returns
        -------
        lower, upper : ndarray, dict or list
            Shaped like a point. Entries may be infinite. The real and the imaginary part of a
            complex entry are bounded separately.
        """
        with naming_conflicts(self._declaration):
            lower, upper = self._geometry.bounding_box
        return self._space.unflatten(lower), self._space.unflatten(upper)

    def is_bounded(self) -> bool:
        """Whether the set is bounded, that is, whether all of `bounding_box` is finite."""
        with naming_conflicts(self._declaration):
            return self._geometry.bounded

    def problem(self, metric: str = "diagonal") -> cp.Problem:
        """The DPP problem that the named `solver` re-solves for each projection.

        Parameters
        ----------
        metric : {"diagonal", "full"}
            The kind of metric that the problem is for.

        Returns
        -------
        cvxpy.Problem
            A problem in the compiled variables, not in the declared ones.

        Raises
        ------
        InputError
            If the set has no named solver.
        """
        if self._named is None:
            raise InputError("Only a set with a named solver has a DPP problem. Pass `solver`.")
        return self._named.problem(
            self._geometry, as_choice(metric, ("diagonal", "full"), "metric")
        )

    @property
    def _geometry(self) -> CompiledSet:
        """The compiled set at the current parameter values."""
        with naming_conflicts(self._declaration):
            return self._compiler.nonempty()

    @property
    def _unknowns(self) -> Variables:
        """The variables, however they were declared."""
        return self._declaration.variables

    def _projector(self, regularizer: cp.Expression | None = None) -> Projector:
        """A projector with a warm start of its own."""
        if regularizer is None:
            return Projector(self._compiler, self._named)
        return Projector(self._compiler.with_regularizer(regularizer), self._named_solver())

    def _summary(self) -> str:
        """The variables and the number of constraints, on one line."""
        count = len(self.constraints)
        return f"{self._space}, {count} constraint{'s' * (count != 1)}"

    def _fields(self) -> dict[str, str]:
        fields = {}
        for part, leaf in zip(self._space.parts, self._unknowns.leaves, strict=True):
            name = self._space.named("variable", part)
            fields[name] = ", ".join([f"{leaf.name()}, shape {part.shape}", *attributes_of(leaf)])
        for label, constraint in zip(
            self.constraints.labels()[:_MAX_SHOWN], self.constraints, strict=False
        ):
            fields[label] = describe(constraint)
        if len(self.constraints) > _MAX_SHOWN:
            fields["..."] = f"{len(self.constraints) - _MAX_SHOWN:,} more"
        if self.parameters:
            fields["parameters"] = ", ".join(parameter.name() for parameter in self.parameters)
        elif self._solver is None:
            fields["routes"] = self._geometry.routes
        return fields | ({"solver": self._solver} if self._solver else {})

    def _arguments(self, y: Point, H: Any, any_multiple: bool = False) -> tuple[Array, Metric]:
        if self._shape is not None and type(y) is np.ndarray:
            point = as_point(y, self._shape, "y").copy()
            return point, as_metric(H, self._shape, None, any_multiple)
        coordinates = Coordinates(self._space)
        return coordinates.point(y, "y").copy(), metric_on(coordinates, H, any_multiple)

    def _flat(self, value: Point, name: str) -> Array:
        return Coordinates(self._space).point(value, name)

    def _borrow(self) -> Projector:
        """Take a projector from the pool. Each serves one thread at a time, and stays warm."""
        try:
            return self._idle.pop()
        except IndexError:
            return self._projector()

    def _borrow_regularized(self, regularizer: cp.Expression) -> Projector:
        for projector in self._regularized.copy():
            if projector.regularizer is regularizer:
                with contextlib.suppress(ValueError):  # another thread was first
                    self._regularized.remove(projector)
                    return projector
        return self._projector(regularizer)

    def _named_solver(self) -> NamedSolver | None:
        if self._solver is None:
            return None
        return NamedSolver(self._solver, self._solver_options)


def as_set(K: Any) -> ConvexSet:
    if not isinstance(K, ConvexSet):
        raise InputTypeError(f"`K` must be a ConvexSet, not {type(K).__name__}.")
    return K
