"""From a declaration to plain arrays, by way of CVXPY's interface to Clarabel."""

import math
import warnings
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from .._arrays import Array, Indices, norm
from ..errors import EmptySetError, InputError
from ..projection import ConicForm, Entries, Geometry, Pattern
from ._declaration import Declaration, value_of
from ._exact_atoms import ExactAtoms, RegularAtoms
from ._layout import Layout

Duals = Callable[[Array], list[Any]]


class Compiler:
    """Canonicalises once. With DPP constraints, later calls only fill in the parameters.

    CVXPY does not say which columns a variable gets, and rewrites those with attributes. So a plain
    variable is set equal to it and given the costs 1, 2, 3, ..., which mark its columns.
    """

    def __init__(self, declaration: Declaration, portable: bool, verbose: bool) -> None:
        self._declaration, self._verbose = declaration, verbose
        self._atoms = ExactAtoms if portable else RegularAtoms
        self._map: _ParameterMap | None = None
        declared = [part for _, part in declaration.parts()]
        self._dpp = not declaration.parameters or all(part.is_dpp() for part in declared)
        self._problem: cp.Problem | None = None
        self._lasting: tuple[Pattern, Indices] | None = None

    def _build(self) -> cp.Problem:
        variable, size = self._declaration.variable, self._declaration.variable.size
        marked = cp.Variable(size + (self._declaration.regularizer is not None))
        rewrite = self._atoms()
        constraints = self._declaration.rewritten(rewrite, marked[-1])
        constraints += [block for block, _ in rewrite.norms]
        self._norms = [cone for _, cone in rewrite.norms]
        link = marked[:size] == cp.reshape(variable, (size,), order="F")
        return cp.Problem(
            cp.Minimize(np.arange(1.0, marked.size + 1) @ marked), [*constraints, link]
        )

    def compile(self) -> tuple[Geometry, Duals]:
        """The set at the current parameter values, and a map to the constraints' multipliers."""
        values, b = self._canonicalise() if self._map is None else self._map.apply()
        finite = math.isfinite(norm(values) + norm(b))
        if finite and self._lasting:
            pattern, origins = self._lasting
            return Geometry(pattern, values[origins], b[self._layout.rows]), self._duals
        # An infinite bound removes its row, so such values get a pattern of their own.
        lasting = self._map if finite else None
        varying = lasting.varying if lasting else np.zeros(len(values) + len(b), dtype=bool)
        form, varies, origins = self._layout.form(values, b, varying)
        if not finite:
            self._check_numbers(form)
        pattern = Pattern(form, varies, self._verbose)
        if lasting:
            self._lasting = pattern, origins
        return Geometry(pattern, form.A.value, form.b), self._duals

    def _canonicalise(self) -> tuple[Array, Array]:
        with warnings.catch_warnings(action="ignore"):  # of backends and of long SOC chains
            if self._problem is None or not self._dpp:
                self._problem = self._build()
            try:
                data, chain, inverse = self._problem.get_problem_data(
                    cp.CLARABEL, ignore_dpp=not self._dpp, solver_opts={}
                )
            except (cp.SolverError, cp.DCPError, ValueError) as error:
                raise InputError(f"CVXPY cannot compile the constraints: {error}") from error
        layout, (m, n) = (
            Layout(data, self._declaration.variable.shape, self._norms),
            data["A"].shape,
        )
        parameters = self._declaration.parameters
        own = self._problem.constraints[: len(self._declaration.constraints)]

        def duals(z: Array) -> list[Any]:
            full = np.zeros(m)
            full[layout.rows] = z
            solved = SimpleNamespace(
                status="Solved", x=np.zeros(n), z=full, obj_val=0.0, solve_time=0.0, iterations=0
            )
            by_id = chain.invert(solved, inverse).dual_vars
            return [_shaped(by_id.get(c.id), c) for c in own]

        self._layout, self._duals = layout, duals
        if parameters and self._dpp and _ParameterMap.covers(data, parameters):
            self._map = _ParameterMap(data, parameters)
        return data["A"].data, data["b"]

    def _check_numbers(self, form: ConicForm) -> None:
        values, b = form.A.value, form.b
        bounds = slice(form.cones.equalities, form.cones.linear)
        if np.isinf(values).any() or np.isinf(np.delete(b, bounds)).any():
            raise self._declaration.blame(np.isinf, "an infinite value that is not a bound")
        if np.isnan(values).any() or np.isnan(b).any():
            raise self._declaration.blame(np.isnan, "NaN")
        if (b == -np.inf).any():
            raise EmptySetError("The set is empty: an infinite bound excludes every point.")


def _shaped(value: Any, constraint: cp.Constraint) -> Any:
    """A multiplier as CVXPY would report it, without touching the user's constraint."""
    if value is None:
        return np.zeros(constraint.shape)
    twin = constraint.copy()
    twin.save_dual_value(value)
    return twin.dual_value


class _ParameterMap:
    """DPP's affine map from the parameters to the stored values of A and b.

    `get_problem_data` applies the same map, but spends half a millisecond on sparse formats.
    """

    def __init__(self, data: dict[str, Any], parameters: list[cp.Parameter]) -> None:
        program, A = data["param_prob"], data["A"]
        (m, n), self._count = A.shape, A.nnz
        # The program's tensor has a row for each entry of [-A, b], column by column.
        stored = np.arange(n).repeat(np.diff(A.indptr)) * m + A.indices
        stored = np.concatenate([stored, n * m + np.arange(m)])
        tensor, order = sp.coo_array(program.A), stored.argsort()
        rows = order[stored.searchsorted(tensor.row, sorter=order)]
        values = np.where(rows < A.nnz, -tensor.data, tensor.data)
        entries = (values, (rows, tensor.col))
        whole = Entries.of(sp.coo_array(entries, (len(stored), tensor.shape[1])))
        last = tensor.shape[1] - 1  # the constant's column
        self._constants, varying = whole.dot(np.eye(1, last + 1, last)[0]), whole.column < last
        self.varying = whole.where(varying).row_counts() > 0
        self._places = self.varying.nonzero()[0]
        self._map = whole.where(varying).take_rows(self._places)
        self._vector = np.empty(last)
        self._slots = [(p, program.param_id_to_col[p.id]) for p in parameters]

    @staticmethod
    def covers(data: dict[str, Any], parameters: list[cp.Parameter]) -> bool:
        """CVXPY replaces some parameters, such as symmetric ones, by others of its own."""
        return all(p.id in data["param_prob"].param_id_to_col for p in parameters)

    def apply(self) -> tuple[Array, Array]:
        for parameter, start in self._slots:
            value = value_of(parameter)
            self._vector[start : start + value.size] = value.ravel(order="F")
        values = self._constants.copy()
        values[self._places] += self._map.dot(self._vector)
        return values[: self._count], values[self._count :]
