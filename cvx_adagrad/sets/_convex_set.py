"""The feasible set, as users see it."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Array
from .._display import Described
from .._inputs import as_choice, as_number, as_point
from .._labels import labels_of
from ..errors import InputError, InputTypeError, ProjectionError
from ..metrics import HISTORIES, Metric, as_metric
from ..projection import Geometry
from ._compiled import Compiled
from ._declaration import Declaration
from ._named_solver import NamedSolver, as_solver
from ._projection import Projection
from ._projector import Projector
from ._tree import describe

_SHOWN = 12  # constraints in a repr


class ConvexSet(Described):
    """The values of `variable` for which the constraints can be met.

    The set is compiled once. If the constraints hold a ``cp.Parameter``, every call uses the value
    that it has then. The values of your variables are never changed.

    Parameters
    ----------
    variable : cvxpy.Variable
        Real and continuous, of any shape. Its attributes, such as ``nonneg``, are part of the set.
    constraints : iterable of cvxpy.Constraint
        Any DCP constraints. Other variables in them are auxiliary.
    solver : str, optional
        An installed CVXPY solver, which then solves each projection as one DPP problem, to its own
        tolerance. The default is exact, and much faster.
    solver_options : dict, optional
        Passed to ``Problem.solve`` with that solver.
    verbose : bool
        Whether to print the iterations of each projection, and the verdict on each answer.

    Examples
    --------
    >>> x = cp.Variable(3)
    >>> K = ConvexSet(x, [x >= 0, cp.sum(x) == 1])
    >>> K.project([1, 1, -1], H=[1, 3, 1])
    array([0.25, 0.75, 0.  ])
    """

    def __init__(
        self,
        variable: cp.Variable,
        constraints: Iterable[cp.Constraint] = (),
        solver: str | None = None,
        solver_options: Mapping[str, Any] | None = None,
        *,
        verbose: bool = False,
    ) -> None:
        self._declaration = Declaration(variable, constraints)
        self._solver, self._solver_options = as_solver(solver, solver_options)
        self._compiled = Compiled(self._declaration, solver is not None, bool(verbose))
        self._named = self._named_solver()
        self._idle: list[Projector] = []
        self._shape: tuple[int, ...] = variable.shape
        # Parameters may be set later. Without any, an empty set is reported here and now.
        if not self._declaration.parameters:
            with contextlib.suppress(ProjectionError):
                _ = self.geometry.nearest_origin

    @property
    def variable(self) -> cp.Variable:
        return self._declaration.variable

    @property
    def constraints(self) -> tuple[cp.Constraint, ...]:
        return self._declaration.constraints

    @property
    def parameters(self) -> tuple[cp.Parameter, ...]:
        return tuple(self._declaration.parameters)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of a point."""
        return self._shape

    @property
    def solver(self) -> str | None:
        return self._solver

    def project(self, y: ArrayLike, H: ArrayLike | None = None) -> Array:
        """The minimiser of (x - y)' H (x - y) over the set; among ties, the one nearest y.

        Parameters
        ----------
        y : array_like
            In the variable's shape.
        H : array_like, optional
            Weights >= 0 shaped like y, or a positive semidefinite matrix over ``y.ravel()``. The
            default is the Euclidean metric. If both are from pandas, H is aligned with y by label.
            The result is always in the order of y.

        Raises
        ------
        ProjectionError
            If no route gives a point that can be verified.
        """
        point, metric = self._arguments(y, H, any_multiple=True)
        projector = self._borrow()
        x = projector.project(point, metric).reshape(self._shape).copy()
        self._idle.append(projector)
        return x

    def explain(self, y: ArrayLike, H: ArrayLike | None = None) -> Projection:
        """`project`, with the route, the residuals and the constraints' multipliers."""
        projector = self._borrow()
        projector.project(*self._arguments(y, H))
        result = projector.explain()
        self._idle.append(projector)
        return result

    def contains(self, p: ArrayLike, tol: float = 1e-9) -> bool:
        """Whether p is within `tol` of the set, relative to the smaller of their sizes."""
        point, tol = as_point(p, self._shape, "p"), as_number(tol, "tol", zero_ok=True)
        return self.geometry.contains(point, tol)

    def __contains__(self, p: ArrayLike) -> bool:
        return self.contains(p)

    def support(self, direction: ArrayLike) -> float:
        """The supremum of <direction, x> over the set, which may be ``inf``."""
        return self.geometry.support(as_point(direction, self._shape, "direction"))

    def bounding_box(self) -> tuple[Array, Array]:
        """The least and the greatest value of each entry over the set, which may be infinite."""
        lower, upper = self.geometry.bounding_box
        return lower.reshape(self._shape).copy(), upper.reshape(self._shape).copy()

    def is_bounded(self) -> bool:
        return self.geometry.bounded

    def problem(self, metric: str = "diagonal") -> cp.Problem:
        """The DPP problem that the named solver re-solves, for a "diagonal" or a "full" metric."""
        if self._named is None:
            raise InputError("Only a set with a named solver has a DPP problem. Pass `solver`.")
        return self._named.problem(self.geometry, as_choice(metric, HISTORIES, "metric"))

    @property
    def geometry(self) -> Geometry:
        """For the package's own use: the compiled set at the current parameter values."""
        return self._compiled.current().geometry

    def projector(self, regularizer: cp.Expression | None = None) -> Projector:
        """For the package's own use: a projector with a warm start of its own."""
        if regularizer is None:
            return Projector(self._compiled, self._named)
        return Projector(self._compiled.with_regularizer(regularizer), self._named_solver())

    def summary(self) -> str:
        """The variable and the number of constraints, on one line."""
        count = len(self.constraints)
        return (
            f"{self.variable.name()} of shape {self._shape}, {count} constraint{'s' * (count != 1)}"
        )

    def _fields(self) -> dict[str, str]:
        attributes = [
            name
            for name, on in self.variable.attributes.items()
            if on is not False and on is not None
        ]
        fields = {
            "variable": ", ".join([f"{self.variable.name()}, shape {self._shape}", *attributes])
        }
        for index, constraint in enumerate(self.constraints[:_SHOWN]):
            fields[f"constraint {index}"] = describe(constraint)
        if len(self.constraints) > _SHOWN:
            fields["..."] = f"{len(self.constraints) - _SHOWN:,} more"
        if self.parameters:
            fields["parameters"] = ", ".join(parameter.name() for parameter in self.parameters)
        elif self._solver is None:
            fields["routes"] = ", then ".join([*(r.name for r in self.geometry.methods), "newton"])
        return fields | ({"solver": self._solver} if self._solver else {})

    def _arguments(
        self, y: ArrayLike, H: ArrayLike | None, any_multiple: bool = False
    ) -> tuple[Array, Metric]:
        labels = None if type(y) is np.ndarray else labels_of(y, "`y`")
        return as_point(y, self._shape, "y").copy(), as_metric(H, self._shape, labels, any_multiple)

    def _borrow(self) -> Projector:
        """A projector serves one thread at a time, and comes back warm."""
        try:
            return self._idle.pop()
        except IndexError:
            return self.projector()

    def _named_solver(self) -> NamedSolver | None:
        if self._solver is None:
            return None
        return NamedSolver(self._solver, self._solver_options)


def as_set(K: Any) -> ConvexSet:
    if not isinstance(K, ConvexSet):
        raise InputTypeError(f"`K` must be a ConvexSet, not {type(K).__name__}.")
    return K
