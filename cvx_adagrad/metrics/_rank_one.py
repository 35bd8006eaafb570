"""The singular values and right vectors of a diagonal matrix with one more row."""

import math

import numpy as np

from .._arrays import EPS, Array, norm
from .._lapack import PLAIN, dgemm, dlaed9
from .._loops import largest
from .._native import Input, InputTable, Table, entry

_FAINT = EPS * EPS  # beside the largest value, the secular equation cannot place anything smaller


def append_row(values: Array, row: Array, basis: Array) -> tuple[Array, Array]:
    """Ascending singular values and right vectors of ``[diag(values); row] @ basis``."""
    k = len(values)
    new_values, new_basis = np.empty(k), np.empty(basis.shape)
    if _solve_secular(values, row, basis, new_values, new_basis, np.empty((2 * k + 2, k))):
        return new_values, new_basis
    live = abs(row) > _FAINT * norm(row)
    if live.all():  # repeated values are rare, and left to a plain SVD
        _, values, rotation = np.linalg.svd(np.vstack([row, np.diag(values)[::-1]]), False)
        return values[::-1].copy(), rotation[::-1].dot(basis)
    # Deflation: a direction that the row does not touch is a singular vector already.
    values, basis = values.copy(), basis.copy()
    values[live], basis[live] = append_row(values[live], row[live], basis[live])
    order = values.argsort(kind="stable")
    return values[order], basis[order]


@entry
def _solve_secular(
    values: Input, row: Input, basis: InputTable, new_values: Array, new_basis: Table, work: Table
) -> bool:
    """The eigenvalues of diag(values)^2 + row row' in O(k^2), unless it needs deflation first.

    LAPACK's dlaed9 finds each root relative to its nearest pole and recomputes the row as in Gu and
    Eisenstat (1994). So squaring loses nothing, and the vectors are orthogonal to rounding.
    """
    (k, size), poles, unit, height = basis.shape, work[0], work[1], largest(row)
    scale, squares = max(largest(values), height), 0.0
    for i in range(k):
        poles[i], unit[i] = (values[i] / scale) ** 2, row[i] / height
        squares += unit[i] * unit[i]
        if not abs(unit[i]) > _FAINT:
            return False
        if i and not poles[i] > poles[i - 1] * (1 + 8 * EPS) + _FAINT * _FAINT:
            return False
    for i in range(k):
        unit[i] /= math.sqrt(squares)
    rho, vectors = squares * (height / scale) ** 2, work[2:]
    if rho < _FAINT * _FAINT or dlaed9(k, 1, k, k, new_values, work[2 + k :], k, rho, poles, unit, vectors, k):
        return False
    for i in range(k):
        new_values[i] = math.sqrt(new_values[i]) * scale
    dgemm(PLAIN, PLAIN, size, k, k, 1.0, basis, size, vectors, k, 0.0, new_basis, size)
    return True
