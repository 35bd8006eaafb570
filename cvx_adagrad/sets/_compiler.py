"""From a declaration to plain arrays, through CVXPY's public interface to Clarabel."""

import warnings
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import cvxpy as cp
import numpy as np

from .. import _limits
from .._arrays import Array, Indices
from ..errors import EmptySetError, InputError, SizeLimitError
from ..projection import ConicForm, Entries
from ..projection.cones import CurvedCone, Exponential, Power, Product, SecondOrder, Semidefinite
from ._declaration import Declaration
from ._exact_powers import with_exact_powers

Duals = Callable[[Array], list[Any]]


class Compiler:
    """Canonicalises once. With DPP constraints, later calls only fill in the parameters.

    CVXPY does not say which columns a variable gets, and rewrites those with attributes. So a plain
    variable is set equal to it and given the costs 1, 2, 3, ..., which mark its columns.
    """

    def __init__(self, declaration: Declaration) -> None:
        self._declaration, self._size = declaration, declaration.variable.size
        self._constraints = declaration.exact_constraints()
        variable, regularizer = declaration.variable, declaration.regularizer
        marked = cp.Variable(self._size + (regularizer is not None))
        with warnings.catch_warnings(action="ignore"):
            links = [marked[: self._size] == cp.reshape(variable, (self._size,), order="F")]
            if regularizer is not None:
                links.append(with_exact_powers(regularizer) <= marked[self._size])
            objective = cp.Minimize(np.arange(1.0, marked.size + 1) @ marked)
            self._problem = cp.Problem(objective, links + self._constraints)
        self._recompile = bool(declaration.parameters) and not self._problem.is_dpp()
        self._layout: _Layout | None = None

    def compile(self) -> tuple[ConicForm, Duals]:
        """The form at the current parameter values, and a map to the constraints' multipliers."""
        with warnings.catch_warnings(action="ignore"):  # of backends and of long SOC chains
            try:
                data, chain, inverse = self._problem.get_problem_data(
                    cp.CLARABEL, ignore_dpp=self._recompile, solver_opts={}
                )
            except (cp.SolverError, cp.DCPError, ValueError) as error:
                raise InputError(f"CVXPY cannot compile the constraints: {error}") from error
        if self._layout is None or not self._layout.fits(data):
            self._layout = _Layout(data, self._declaration.variable.shape)
        layout = self._layout
        form = layout.form(data)
        self._check_numbers(form)

        def duals(z: Array) -> list[Any]:
            full = np.zeros(len(data["b"]))
            full[layout.rows] = z
            solved = SimpleNamespace(
                status="Solved", x=np.zeros(len(data["c"])), z=full,
                obj_val=0.0, solve_time=0.0, iterations=0,
            )  # fmt: skip
            by_id = chain.invert(solved, inverse).dual_vars
            return [_shaped(by_id.get(c.id), c) for c in self._constraints]

        return form, duals

    def _check_numbers(self, form: ConicForm) -> None:
        values, b = form.A.value, form.b
        if np.isfinite(values).all() and np.isfinite(b).all():
            return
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


class _Layout:
    """Where each entry of CVXPY's data goes. It depends on the pattern alone."""

    def __init__(self, data: dict[str, Any], shape: tuple[int, ...]) -> None:
        A, (m, n) = data["A"], data["A"].shape
        self._pattern = (A.indptr, A.indices)
        row, column = A.indices.astype(np.intp), np.arange(n).repeat(np.diff(A.indptr))
        marked = data["c"].nonzero()[0]
        marked = marked[data["c"][marked].argsort()]
        size = int(np.prod(shape))
        # A marked column has one entry, in its link. The link's other entry, if any, is the column
        # of the variable itself; entries that are zero by declaration have none and keep the link.
        link, own = row[A.indptr[marked[:size]]], np.full(m, -1)
        is_own = (data["c"][column] == 0) & (A.data != 0)
        own[row[is_own]] = column[is_own]
        linked = own[link] >= 0
        at = np.where(linked, own[link], marked[:size]).reshape(shape, order="F").ravel()
        visible = at[np.sort(np.unique(at, return_index=True)[1])]
        hidden = np.ones(n, dtype=bool)
        hidden[visible] = hidden[marked[:size]] = False
        columns = np.concatenate([visible, hidden.nonzero()[0]])

        self.cones, self.rows = _cones(data["dims"], link[linked])
        renumbered = np.full(n, -1)
        renumbered[columns] = np.arange(len(columns))
        order = np.lexsort((renumbered[column], row))
        origins = order.astype(np.float64)  # carried along in the place of the values
        sources = Entries(row[order], renumbered[column[order]], origins, (m, len(columns)))
        self._sources = sources.take_rows(self.rows)
        self._origins = self._sources.value.astype(np.intp)
        self._at, self._visible = renumbered[at], len(visible)
        self._cost = np.zeros(len(columns))
        self._cost[renumbered[marked[size:]]] = 1
        self._dims = repr(data["dims"])

    def fits(self, data: dict[str, Any]) -> bool:
        A, (starts, rows) = data["A"], self._pattern
        same = np.array_equal(A.indptr, starts) and np.array_equal(A.indices, rows)
        return same and repr(data["dims"]) == self._dims

    def form(self, data: dict[str, Any]) -> ConicForm:
        A = self._sources._replace(value=data["A"].data[self._origins])
        b = data["b"][self.rows]
        return ConicForm(A.where(A.value != 0), b, self.cones, self._at, self._visible, self._cost)


def _cones(dims: Any, dropped: Indices) -> tuple[Product, Indices]:
    """The cones with equal blocks batched, and CVXPY's rows in that order, less some equalities."""
    if dims.psd and max(dims.psd) > _limits.PSD_SIDE:
        raise SizeLimitError(
            f"The constraints need a semidefinite block of side {max(dims.psd)}, past the limit of "
            f"{_limits.PSD_SIDE}. Use a smaller matrix, or a projection written for this set."
        )
    start = dims.zero + dims.nonneg
    rows = [np.delete(np.arange(start), dropped)]
    curved: list[CurvedCone] = []
    alphas = [[alpha, 1 - alpha] for alpha in dims.p3d] + list(dims.pnd)
    kinds: list[tuple[list[int], Callable[[Indices], CurvedCone]]] = [
        (dims.soc, lambda i: SecondOrder(len(i), dims.soc[i[0]])),
        ([k * (k + 1) // 2 for k in dims.psd], lambda i: Semidefinite(len(i), dims.psd[i[0]])),
        ([3] * dims.exp, lambda i: Exponential(len(i))),
        ([len(a) + 1 for a in alphas], lambda i: Power(np.array([alphas[j] for j in i], float))),
    ]
    for listed, batch in kinds:
        sizes = np.array(listed, np.intp)
        starts = start + sizes.cumsum() - sizes
        for dim in np.unique(sizes):
            chosen = (sizes == dim).nonzero()[0]
            curved.append(batch(chosen))
            rows.append((starts[chosen, None] + np.arange(dim)).ravel())
        start += sizes.sum()
    return Product(dims.zero - len(dropped), dims.nonneg, curved), np.concatenate(rows)
