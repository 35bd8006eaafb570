"""Put every row and auxiliary variable in the units of x."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import spsolve

from ..._arrays import Array
from .._form import ConicForm
from ..cones import CurvedCone, Exponential, Product, Rotated, SecondOrder
from ._problem import Constraints

# Weights in the fit of the logarithms, beside 1 for an entry of A. A constant beside x may be a far
# centre rather than a size, and a bound on one entry is often loose on purpose.
_OFFSET_WEIGHT, _BOUND_WEIGHT = 1e-1, 1e-3
_SHEAR_WEIGHT = 1e-4  # leave exponential cones as they are if nothing else decides
_RIDGE = 1e-6


class Scaling:
    """The form with A replaced by ``rows @ A @ diag(columns)``, where `rows` keeps each cone.

    A set that differs from another only in its units, or in the scale of a constraint, comes out
    the same. `length` is the size of x if that is known; otherwise the data suggest it.
    """

    def __init__(self, form: ConicForm, length: float | None = None) -> None:
        self.entries = form.A
        row_logs, self.columns, self._length = _fit_logarithms(form, length)
        rows = _automorphism(form.cones, row_logs)
        A = rows @ form.A._replace(value=form.A.value * self.columns[form.A.column]).sparse()
        peaks = np.zeros(A.shape[0])
        np.maximum.at(peaks, np.arange(len(peaks)).repeat(np.diff(A.indptr)), abs(A.data))
        # Powers of two, so that a row such as x >= 0.1 stays exact.
        unit = np.ldexp(1.0, 1 - np.frexp(form.cones.block_peaks(peaks))[1])
        for matrix in (rows, A):
            matrix.data *= unit.repeat(np.diff(matrix.indptr))
        curved: list[CurvedCone] = [
            SecondOrder(cone.count, cone.dim) if isinstance(cone, Rotated) else cone
            for cone in form.cones.curved
        ]
        equalities = form.cones.equalities
        cones = Product(equalities, form.cones.linear - equalities, curved)
        self.rows = rows
        self.constraints = Constraints(A, rows @ form.b, cones, form.at)

    def suits(self, length: float) -> bool:
        """Whether a scaling for this size of x would be about the same."""
        return self._length is None or 1 / 30 < length / self._length < 30


def _fit_logarithms(form: ConicForm, length: float | None) -> tuple[Array, Array, float | None]:
    """Log row scales and column scales that bring the entries nearest 1 (Curtis and Reid, 1972).

    The columns of x keep their scale, and b counts as one more column. Its scale gives the size
    of x, which is returned too unless it is of no account.
    """
    A, (m, n) = form.A, form.A.shape
    hidden = A.where(A.column >= form.visible)
    plain = all(isinstance(cone, SecondOrder) for cone in form.cones.curved)
    if plain and (abs(hidden.value) == 1).all() and _unit_links(form):
        return np.zeros(m), np.ones(n), None
    peaks = A.where(A.column < form.visible).row_peaks()
    shown, offset = peaks.nonzero()[0], form.b.nonzero()[0]
    rows = np.concatenate([hidden.row, offset, shown])
    logs = np.log(abs(np.concatenate([hidden.value, form.b[offset], peaks[shown]])))
    weights = np.ones(len(rows))
    is_offset = slice(len(hidden.row), len(hidden.row) + len(offset))
    is_bound = (A.row_counts()[offset] == 1) & (offset < form.cones.linear)
    beside_x = np.where(is_bound, _BOUND_WEIGHT, _OFFSET_WEIGHT)
    weights[is_offset] = np.where(peaks[offset] > 0, beside_x, 1.0)
    columns = np.append(hidden.column, np.full(len(offset), n)) - form.visible
    if length is not None:
        logs[is_offset] -= np.log(length)
        columns = columns[: len(hidden.row)]

    basis, ridge = _row_basis(form.cones)
    shape = (len(rows), n - form.visible + 1)
    choice = sp.csr_array((np.ones(len(columns)), (np.arange(len(columns)), columns)), shape)
    design = sp.diags_array(weights) @ sp.hstack([basis[rows], choice], format="csr")
    penalty = sp.diags_array(np.append(ridge, np.full(shape[1], _RIDGE)) ** 2)
    fit = spsolve((design.T @ design + penalty).tocsc(), -design.T @ (weights * logs))
    row_logs = basis @ fit[: len(ridge)]
    row_logs[: form.cones.linear] = 0  # normalised later, exactly
    scales = np.exp2(np.round(fit[len(ridge) : -1] / np.log(2)))
    length = None if plain else length or float(np.exp(-fit[-1]))
    return row_logs, np.append(np.ones(form.visible), scales), length


def _unit_links(form: ConicForm) -> bool:
    """Whether x has coefficients of 1 wherever it meets an auxiliary variable, as in norm1(x)."""
    A = form.A
    linked = np.zeros(form.cones.size)
    linked[A.row[A.column >= form.visible]] = 1
    return bool((abs(A.value[form.cones.block_peaks(linked)[A.row] > 0]) == 1).all())


def _row_basis(cones: Product) -> tuple[sp.csr_array, Array]:
    """The log row scales that keep the cones, as a matrix, and a penalty for each column."""
    values, columns, widths, ridge = [], [], [], []
    total = 0
    for cone, _ in cones:
        basis = cone.row_scalings()
        k = basis.shape[2]
        block, row, index = basis.nonzero()
        values.append(basis[block, row, index])
        columns.append(total + block * k + index)
        widths.append(np.count_nonzero(basis, axis=2).ravel())
        penalties = [_RIDGE, _SHEAR_WEIGHT] if isinstance(cone, Exponential) else [_RIDGE] * k
        ridge.append(np.tile(penalties, cone.count))
        total += cone.count * k
    starts = np.append(0, np.concatenate(widths).cumsum())
    matrix = (np.concatenate(values), np.concatenate(columns), starts)
    return sp.csr_array(matrix, (cones.size, total)), np.concatenate(ridge)


def _automorphism(cones: Product, logs: Array) -> sp.csr_array:
    """Scale the rows by exp(logs), turning rotated cones into second-order ones."""
    diagonal, every = np.exp(logs), np.arange(cones.size)
    rows, columns, values = [every], [every], [diagonal]
    for cone, at in cones.curved_rows():
        if isinstance(cone, Rotated):  # (a, b) becomes ((a + b) / 2, (a - b) / 2)
            a, b = at[:, 0], at[:, 1]
            rows += [a, b]
            columns += [b, a]
            values += [diagonal[b] / 2, diagonal[a] / 2]
            diagonal[a], diagonal[b] = diagonal[a] / 2, -diagonal[b] / 2
        elif isinstance(cone, Exponential):
            r, s, t = at.T
            rows.append(r)
            columns.append(s)
            values.append(diagonal[s] * (logs[t] - logs[s]))
    positions = (np.concatenate(rows), np.concatenate(columns))
    return sp.csr_array((np.concatenate(values), positions), (cones.size, cones.size))
