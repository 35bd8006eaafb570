"""The projection as one DPP problem, re-solved by a CVXPY solver of the user's choice."""

import contextlib
import io
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import cvxpy as cp
import numpy as np

from .. import _limits
from .._arrays import Array, densified, peak
from .._inputs import as_choice
from ..errors import InputError, InputTypeError, ProjectionError, SizeLimitError
from ..metrics import Diagonal, Metric
from ._compiled import CVXPY_LOCK
from ._declaration import Declaration
from ._exact_atoms import ExactAtoms

# CVXPY's own defaults leave errors of 1e-4 in x. Short steps keep Clarabel near the central path,
# which on curved sets is worth three digits. The user's options override these.
_OPTIONS: dict[str, dict[str, Any]] = {
    "CLARABEL": {
        "tol_gap_abs": 1e-12,
        "tol_gap_rel": 1e-12,
        "tol_feas": 1e-10,
        "max_step_fraction": 0.8,
        "accept_unknown": True,  # a stalled solve is judged by our own check
        "warm_start": False,  # or it keeps the first round's equilibration
    },
    "DAQP": {"primal_tol": 1e-11},
    "OSQP": {"eps_abs": 1e-9, "eps_rel": 1e-9, "max_iter": 200_000, "polishing": True},
    "SCS": {"eps_abs": 1e-9, "eps_rel": 1e-9},
}
_SIZE_LIMITS = {"diagonal": _limits.NAMED_SOLVER_DIAGONAL, "full": _limits.NAMED_SOLVER_FULL}


def as_solver(solver: Any, options: Any) -> tuple[str | None, dict[str, Any]]:
    """The name of an installed solver, or None, and its options."""
    if options is not None and not isinstance(options, Mapping):
        raise InputTypeError(f"`solver_options` must be a dict, not {type(options).__name__}.")
    if solver is None:
        if options:
            raise InputError("`solver_options` go to a named solver. Pass `solver` too.")
        return None, {}
    name = solver.upper() if isinstance(solver, str) else solver
    return as_choice(name, cp.installed_solvers(), "solver"), dict(options or {})


class NamedSolver:
    """Minimises ``sum_squares(root @ x - target)``, where root' root is H at unit scale."""

    def __init__(self, declaration: Declaration, name: str, options: dict[str, Any]) -> None:
        self.name, self._declaration = name, declaration
        self._options = _OPTIONS.get(name, {}) | options
        self._problems: dict[str, tuple[cp.Problem, list[cp.Parameter]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return NamedSolver, (self._declaration, self.name, self._options)

    def problem(self, kind: str) -> cp.Problem:
        """The problem for diagonal or for full metrics."""
        if kind not in self._problems:
            self._problems[kind] = self._build(kind)
        return self._problems[kind][0]

    def project(self, y: Array, metric: Metric, penalty: float, size: float) -> Array:
        """The solver's answer, not yet checked. `size` is about that of x."""
        unit, kind = metric.normalised(), "diagonal" if isinstance(metric, Diagonal) else "full"
        scale = 1 / min(max(size, peak(y)) or 1.0, 1.0)  # solvers' tolerances are absolute below 1
        with CVXPY_LOCK:
            problem = self.problem(kind)
            root, target, price = self._problems[kind][1]
            if isinstance(unit, Diagonal):
                root.value = np.sqrt(unit.weights) * scale
                target.value = root.value * y
            else:
                floor = np.sqrt(unit.floor)
                excess = (unit.basis.T * (np.sqrt(unit.spectrum) - floor)) @ unit.basis
                root.value = (excess + floor * np.eye(len(y))) * scale
                target.value = root.value @ y
            price.value = 2 * penalty / metric.largest * scale**2
            with _values_restored(problem):
                self._solve(problem)
                x = self._declaration.variable.value
        return np.array(densified(x), dtype=np.float64).ravel()

    def _build(self, kind: str) -> tuple[cp.Problem, list[cp.Parameter]]:
        variable, regularizer = self._declaration.variable, self._declaration.regularizer
        n = variable.size
        if n > _SIZE_LIMITS[kind]:
            raise SizeLimitError(
                f"With a named solver, a {kind} metric is limited to {_SIZE_LIMITS[kind]:,} "
                f"variables, and this set has {n:,}. Leave `solver` out."
            )
        x = cp.reshape(variable, (n,), order="C")
        root = cp.Parameter(n if kind == "diagonal" else (n, n), name="root")
        target, price = cp.Parameter(n, name="target"), cp.Parameter(nonneg=True, name="price")
        image = cp.multiply(root, x) if kind == "diagonal" else root @ x
        objective, level = cp.sum_squares(image - target), cp.Variable(name="regularizer")
        constraints = self._declaration.rewritten(ExactAtoms(), level)
        if regularizer is not None:  # through its epigraph, as it may hold parameters of its own
            objective += price * level
        return cp.Problem(cp.Minimize(objective), constraints), [root, target, price]

    def _solve(self, problem: cp.Problem) -> None:
        # OSQP prints a line about polishing even when it is not verbose.
        chatty = self.name == "OSQP" and not self._options.get("verbose")
        if problem.status is None:
            self._check_cones(problem)
        try:
            with contextlib.redirect_stdout(io.StringIO()) if chatty else contextlib.nullcontext():
                problem.solve(solver=self.name, **self._options)
        except cp.SolverError as error:
            raise ProjectionError(
                f"{self.name} failed: {error} Change `solver_options`, or leave `solver` out."
            ) from error
        except (TypeError, ValueError) as error:
            raise InputError(f"{self.name} refuses its `solver_options`: {error}") from error
        if problem.status not in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE):
            raise ProjectionError(
                f"{self.name} ended with the status {problem.status!r}. Change `solver_options`, "
                "or leave `solver` out."
            )

    def _check_cones(self, problem: cp.Problem) -> None:
        try:
            problem.get_problem_data(self.name)
        except cp.SolverError as error:
            raise InputError(
                f"The solver {self.name} cannot handle this set. Leave `solver` out, or name one "
                "that takes its cones, such as CLARABEL."
            ) from error


@contextlib.contextmanager
def _values_restored(problem: cp.Problem) -> Iterator[None]:
    """`solve` overwrites the values of the user's variables and constraints."""
    leaves = problem.variables() + [v for c in problem.constraints for v in c.dual_variables]
    saved = [leaf._value for leaf in leaves]
    try:
        with warnings.catch_warnings(action="ignore"):  # "inaccurate": the caller checks instead
            yield
    finally:
        for leaf, value in zip(leaves, saved, strict=True):
            leaf._value = value
