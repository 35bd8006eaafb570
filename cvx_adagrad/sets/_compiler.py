"""Compile a declaration to a conic form, through CVXPY's interface to Clarabel."""

import contextlib
import math
from types import SimpleNamespace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from .._arrays import Array, Indices, norm
from ..errors import EmptySetError, InputError
from ..projection import ConicForm, Entries, Pattern
from ..projection.cones import MatrixNorm
from ._compiled import CompiledSet
from ._conic_atoms import ConicAtoms, RegularAtoms
from ._constraints import not_convex
from ._declaration import Declaration
from ._duals import Duals
from ._exact_atoms import exact
from ._exclusive import using_cvxpy
from ._layout import Layout
from ._private_copy import NeedsValues, PrivateCopy, Reader


class Program(NamedTuple):
    """A CVXPY problem to canonicalise, with what is needed to interpret the result."""

    problem: cp.Problem
    dual_count: int  # the multipliers of this many leading constraints are read back
    norms: list[MatrixNorm]
    placeholders: list[tuple[cp.Parameter, Reader]]


class Compiler:
    """Canonicalises a DPP declaration once, and any other whenever its parameters change.

    CVXPY does not say which columns a variable gets, and rewrites variables with attributes. So a
    plain variable, `marked`, is set equal to the coordinates and given the costs 1, 2, 3, ...,
    which identify its columns in the compiled cost vector.

    With `portable`, only the cones that CVXPY itself would use appear, as a named solver needs.
    """

    def __init__(
        self, declaration: Declaration, portable: bool = False, verbose: bool = False
    ) -> None:
        self.declaration, self._portable, self._verbose = declaration, portable, verbose
        self._keep_parameters = bool(declaration.parameters)  # unless they are not DPP
        self._map: _ParameterMap | None = None
        self._cached_pattern: tuple[Pattern, Indices] | None = None
        self._current: tuple[CompiledSet, list[bytes]] | None = None  # with its fingerprint
        self._known_nonempty: CompiledSet | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """CVXPY's compiled problems cannot be pickled, so a copy compiles again when it is used."""
        return Compiler, (self.declaration, self._portable, self._verbose)

    def with_regularizer(self, regularizer: Any) -> "Compiler":
        variable, constraints = self.declaration.variables.declared, self.declaration.constraints
        declaration = Declaration(variable, constraints, regularizer)
        return Compiler(declaration, self._portable, self._verbose)

    def current(self) -> CompiledSet:
        """The set at the current parameter values. It is the same object until they change."""
        cached, declaration = self._current, self.declaration
        if cached and not declaration.parameters:
            return cached[0]
        fingerprint = declaration.fingerprint()
        if not cached or fingerprint != cached[1]:
            with using_cvxpy():
                self._current = cached = self._compile(), fingerprint
        return cached[0]

    def nonempty(self) -> CompiledSet:
        """Like `current`, but raises `EmptySetError` if the set is shown to be empty."""
        if (compiled := self.current()) is not self._known_nonempty:
            compiled.check_nonempty()
            self._known_nonempty = compiled
        return compiled

    def form(self) -> ConicForm:
        """The conic form at the current parameter values, before presolve."""
        form = self._unchecked_form()
        self._check_numbers(form)
        return form

    def _compile(self) -> CompiledSet:
        values, b = self._canonicalise() if self._map is None else self._map.apply()
        finite = math.isfinite(norm(values) + norm(b))
        if finite and self._cached_pattern:
            pattern, origins = self._cached_pattern
            return CompiledSet(pattern, values[origins], b[self._layout.rows], self._duals)
        # An infinite bound removes its row, so such values get a pattern of their own.
        parameter_map = self._map if finite else None
        varying = (
            parameter_map.varying if parameter_map else np.zeros(len(values) + len(b), dtype=bool)
        )
        form, varies, origins = self._layout.form(values, b, varying)
        if not finite:
            self._check_numbers(form)
        pattern = Pattern(form, varies, self._verbose)
        if parameter_map:
            self._cached_pattern = pattern, origins
        return CompiledSet(pattern, form.A.value, form.b, self._duals)

    def _unchecked_form(self) -> ConicForm:
        values, b = self._canonicalise()
        return self._layout.form(values, b, np.zeros(len(values) + len(b), dtype=bool))[0]

    def _inner(self, declaration: Declaration) -> "Compiler":
        return Compiler(declaration, self._portable)

    def _program(self) -> Program:
        """The problem with symbolic parameters if it is DPP, and otherwise with their values."""
        if self._keep_parameters:
            with contextlib.suppress(NeedsValues):
                if (program := self._build()).problem.is_dpp():
                    return program
            self._keep_parameters = False
        return self._build()

    def _build(self) -> Program:
        """The constraints in order, the regulariser's epigraph, then auxiliary constraints."""
        declaration, variables = self.declaration, self.declaration.variables
        size = variables.space.size
        copy = PrivateCopy(self._keep_parameters)
        rewrite = (ConicAtoms if self._portable else RegularAtoms)(self._inner)
        marked = cp.Variable(size + (declaration.regularizer is not None))
        point, constraints, own = copy(variables.vector()), [], declaration.constraints
        for label, declared in zip(own.labels(), own, strict=True):
            # Check DCP again: a rounded or unset exponent may have hidden the curvature.
            if not (constraint := copy(exact(declared))).is_dcp():
                raise not_convex(label, declared)
            constraints.append(rewrite(constraint))
        if declaration.regularizer is not None:
            constraints.append(rewrite(copy(exact(declaration.regularizer))) <= marked[-1])
        constraints += [*map(rewrite, copy.bounds), *rewrite.extra_constraints]
        constraints += [block for block, _ in rewrite.norms]
        problem = marked_problem(point, marked, constraints)
        return Program(problem, len(own), [cone for _, cone in rewrite.norms], copy.placeholders)

    def _canonicalise(self) -> tuple[Array, Array]:
        """Run CVXPY's reductions, and return the stored values of A, and b."""
        problem, count, norms, placeholders = self._program()
        try:
            data, chain, inverse = problem.get_problem_data(cp.CLARABEL, solver_opts={})
        except (cp.SolverError, cp.DCPError, ValueError) as error:
            raise InputError(f"CVXPY cannot compile the constraints: {error}") from error
        layout, (m, n) = (
            Layout(data, self.declaration.variables.space.size, norms),
            data["A"].shape,
        )
        own = problem.constraints[:count]

        def invert(z: Array) -> list[Any]:
            full = np.zeros(m)
            full[layout.rows] = z
            solved = SimpleNamespace(
                status="Solved", x=np.zeros(n), z=full, obj_val=0.0, solve_time=0.0, iterations=0
            )
            with using_cvxpy():
                by_id = chain.invert(solved, inverse).dual_vars
                return [_shaped(by_id.get(c.id), c) for c in own]

        self._layout, self._duals = (
            layout,
            Duals(self.declaration.constraints, invert, len(layout.rows)),
        )
        if placeholders:
            self._map = _ParameterMap(data, placeholders)
        return data["A"].data, data["b"]

    def _check_numbers(self, form: ConicForm) -> None:
        values, b = form.A.value, form.b
        bounds = slice(form.cones.equalities, form.cones.linear)
        if np.isinf(values).any() or np.isinf(np.delete(b, bounds)).any():
            raise self.declaration.bad_number_error(
                np.isinf, "an infinite value that is not a bound"
            )
        if np.isnan(values).any() or np.isnan(b).any():
            raise self.declaration.bad_number_error(np.isnan, "NaN")
        if (b == -np.inf).any():
            raise EmptySetError("The set is empty: an infinite bound excludes every point.")


def marked_problem(point: cp.Expression, marked: cp.Variable, constraints: list[Any]) -> cp.Problem:
    """The problem with costs 1, 2, 3, ... on `marked`, whose leading entries equal `point`."""
    costs = np.arange(1.0, marked.size + 1)
    return cp.Problem(cp.Minimize(costs @ marked), [*constraints, marked[: point.size] == point])


def _shaped(value: Any, constraint: cp.Constraint) -> Any:
    """A multiplier as CVXPY would report it."""
    if value is None:
        return np.zeros(constraint.shape)
    constraint.save_dual_value(value)
    return constraint.dual_value


class _ParameterMap:
    """DPP's affine map from the parameters to the stored values of A and b.

    `get_problem_data` applies the same map, but spends half a millisecond on sparse formats.
    """

    def __init__(
        self, data: dict[str, Any], placeholders: list[tuple[cp.Parameter, Reader]]
    ) -> None:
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
        starts = program.param_id_to_col
        self._slots = [(read, starts[p.id]) for p, read in placeholders if p.id in starts]

    def apply(self) -> tuple[Array, Array]:
        for read, start in self._slots:
            value = read()
            self._vector[start : start + value.size] = value.ravel(order="F")
        values = self._constants.copy()
        values[self._places] += self._map.dot(self._vector)
        return values[: self._count], values[self._count :]
