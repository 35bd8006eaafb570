"""The projection as one DPP problem, re-solved by a CVXPY solver of the user's choice."""

from collections.abc import Mapping
from typing import Any

import cvxpy as cp
import numpy as np

from .. import _limits
from .._arrays import Array, peak
from .._inputs import as_choice
from ..errors import InputError, InputTypeError, ProjectionError, SizeLimitError
from ..metrics import Diagonal, Metric
from ..projection import Geometry
from ._exclusive import using_cvxpy
from ._restated import Restated

# CVXPY's own defaults leave errors of 1e-4 in x. Short steps keep Clarabel near the central path,
# which gains three digits on curved sets. The user's options override these.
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
    """Minimises ``sum_squares(root @ x - target)``, where root' root is the normalised H.

    The constraints are the compiled ones, so that the verifier gets a multiplier for every row.
    """

    def __init__(self, name: str, options: dict[str, Any]) -> None:
        self.name, self._options = name, _OPTIONS.get(name, {}) | options
        self._problems: dict[str, tuple[cp.Problem, Restated, list[cp.Parameter]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return NamedSolver, (self.name, self._options)

    def problem(self, geometry: Geometry, kind: str) -> cp.Problem:
        """The problem for diagonal or for full metrics."""
        if kind not in self._problems or self._problems[kind][1].pattern is not geometry.pattern:
            self._problems[kind] = _build(geometry, kind, self.name)
        self._problems[kind][1].load(geometry.form)
        return self._problems[kind][0]

    def solve(
        self, geometry: Geometry, y: Array, metric: Metric, penalty: float
    ) -> tuple[Array, Array]:
        """The solver's unverified u and multipliers, the latter for H / its largest eigenvalue."""
        unit, kind = metric.normalised(), "diagonal" if isinstance(metric, Diagonal) else "full"
        size = max(peak(y), peak(geometry.start)) or 1.0
        scale = 1 / min(size, 1.0)  # solvers' tolerances are absolute below 1
        with using_cvxpy():
            problem = self.problem(geometry, kind)
            _, restated, (root, target, price) = self._problems[kind]
            if isinstance(unit, Diagonal):
                root.value = np.sqrt(unit.weights) * scale
                target.value = root.value * y
            else:
                floor = np.sqrt(unit.floor)
                excess = (unit.basis.T * (np.sqrt(unit.spectrum) - floor)) @ unit.basis
                root.value = (excess + floor * np.eye(len(y))) * scale
                target.value = root.value @ y
            price.value = 2 * penalty / metric.largest * scale**2
            self._solve(problem)
            return np.array(restated.u.value, np.float64), restated.multipliers() / (2 * scale**2)

    def _solve(self, problem: cp.Problem) -> None:
        if problem.status is None:
            self._check_cones(problem)
        try:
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


def _build(
    geometry: Geometry, kind: str, solver: str
) -> tuple[cp.Problem, Restated, list[cp.Parameter]]:
    form, n = geometry.form, geometry.size
    if n > _SIZE_LIMITS[kind]:
        raise SizeLimitError(
            f"With a named solver, a {kind} metric is limited to {_SIZE_LIMITS[kind]:,} "
            f"variables, and this set has {n:,}. Leave `solver` out."
        )
    restated = Restated(geometry)
    x = restated.u[form.at]
    root = cp.Parameter(n if kind == "diagonal" else (n, n), name="root")
    target, price = cp.Parameter(n, name="target"), cp.Parameter(nonneg=True, name="price")
    image = cp.multiply(root, x) if kind == "diagonal" else root @ x
    objective = cp.sum_squares(image - target)
    if form.cost.any():
        objective += price * (form.cost @ restated.u)
    # With no active constraint, OSQP prints a line about polishing even when it is not verbose.
    active = [cp.Variable(name="idle") == 0] if solver == "OSQP" else []
    return (
        cp.Problem(cp.Minimize(objective), restated.constraints + active),
        restated,
        [root, target, price],
    )
