"""The singular values and right vectors of a diagonal matrix with one more row."""

import math

import numpy as np

from .._arrays import EPS, Array, norm
from .._lapack import PLAIN, dgemm
from .._loops import dot, largest
from .._native import Input, InputTable, Table, entry, jit, jit_sum

_FAINT = EPS * EPS  # beside the largest value, the secular equation cannot place anything smaller
_STEPS = 60


def append_row(values: Array, row: Array, basis: Array) -> tuple[Array, Array]:
    """Ascending singular values and right vectors of ``[diag(values); row] @ basis``."""
    k = len(values)
    new_values, new_basis = np.empty(k), np.empty(basis.shape)
    if _solve_secular(values, row, basis, new_values, new_basis, np.empty((k + 3, k))):
        return new_values, new_basis
    live = abs(row) > _FAINT * norm(row)
    if live.all():  # repeated values are rare, and left to a plain SVD
        _, values, rotation = np.linalg.svd(np.vstack([row, np.diag(values)[::-1]]), False)
        return values[::-1].copy(), rotation[::-1].dot(basis)
    # Deflation: a direction that the row does not touch is a singular vector already.
    values, basis = values.copy(), basis.copy()
    if live.any():
        values[live], basis[live] = append_row(values[live], row[live], basis[live])
    order = values.argsort(kind="stable")
    return values[order], basis[order]


@entry
def _solve_secular(
    values: Input, row: Input, basis: InputTable, new_values: Array, new_basis: Table, work: Table
) -> bool:
    """The eigenvalues of diag(values)^2 + row row' in O(k^2), unless it needs deflation first.

    Each root is found relative to its nearest pole, and the row is then recomputed from the roots,
    as in Gu and Eisenstat (1994). So squaring loses nothing, and the vectors are orthogonal.
    """
    (k, size), poles, masses, exact, vectors = basis.shape, work[0], work[1], work[2], work[3:]
    scale, height, total = max(largest(values), largest(row)), largest(row), 0.0
    for i in range(k):
        poles[i], masses[i], exact[i] = (values[i] / scale) ** 2, (row[i] / scale) ** 2, 1.0
        total += masses[i]
        if not (abs(row[i]) > _FAINT * height > _FAINT * _FAINT * scale):
            return False
        if i and not poles[i] > poles[i - 1] * (1 + 8 * EPS) + _FAINT * _FAINT:
            return False
    for i in range(k):
        gaps = vectors[i]  # from the root to each pole
        new_values[i] = math.sqrt(_root(poles, masses, total, i, gaps)) * scale
        if not new_values[i] > 0:
            return False
        for j in range(k):
            exact[j] *= gaps[j] / (poles[j] - poles[i] if j != i else -1.0)
    for j in range(k):
        exact[j] = math.copysign(math.sqrt(exact[j]), row[j])
    for i in range(k):
        vector = vectors[i]
        for j in range(k):
            vector[j] = exact[j] / vector[j]
        length = 1 / math.sqrt(dot(vector, vector))
        if not 0 < length < math.inf:
            return False
        for j in range(k):
            vector[j] *= length
    dgemm(PLAIN, PLAIN, size, k, k, 1.0, basis, size, vectors, k, 0.0, new_basis, size)
    return True


@jit
def _root(poles: Array, masses: Array, total: float, i: int, gaps: Array) -> float:
    """The root above pole i of 1 + sum(masses / (poles - root)), or NaN. Sets poles - root.

    Each step matches the terms on either side by one pole each: Li's (1993) "middle way".
    """
    inner = i + 1 < len(poles)
    width = poles[i + 1] - poles[i] if inner else 4 * total
    origin, shift, low, high = poles[i], width / 2, 0.0, width
    for step in range(_STEPS):
        below, below_slope, above, above_slope = _sums(poles, masses, origin, shift, gaps)
        value, slope = 1 + below + above, below_slope + above_slope
        if abs(value) <= 2 * EPS * (1 + 2 * (above - below) + abs(shift) * slope):
            return origin + shift
        if step == 0 and inner and value < 0:
            origin, shift, high = poles[i + 1], -shift, 0.0
        low, high = (shift, high) if value < 0 else (low, shift)
        left, right = gaps[i], gaps[i + 1] if inner else 0.0
        # The model is c + a / (left - move) + b / (right - move). Solve for shift + move.
        a, b = below_slope * left * left, above_slope * right * right
        c, ahead = value - below_slope * left - above_slope * right, origin == poles[i]
        if not inner:
            guess = a / c
        else:
            linear, constant = (
                (a + b + c * width, a * width) if ahead else (a + b - c * width, -b * width)
            )
            root = math.sqrt(abs(linear * linear - 4 * c * constant))
            guess = 2 * constant / (linear + root) if linear > 0 else (linear - root) / (2 * c)
        if abs(guess - shift) <= 2 * EPS * abs(shift):
            return origin + shift
        shift = guess if low < guess < high else (low + high) / 2
    return math.nan


@jit_sum
def _sums(
    poles: Array, masses: Array, origin: float, shift: float, gaps: Array
) -> tuple[float, float, float, float]:
    """The terms of the poles below the root and their derivative, and the same for the rest."""
    _set_gaps(poles, origin, shift, gaps)
    below, below_slope, above, above_slope = 0.0, 0.0, 0.0, 0.0
    for j in range(len(poles)):
        inverse = 1 / gaps[j]
        term = masses[j] * inverse
        lower, upper = min(term, 0.0), max(term, 0.0)
        below, below_slope = below + lower, below_slope + lower * inverse
        above, above_slope = above + upper, above_slope + upper * inverse
    return below, below_slope, above, above_slope


@jit
def _set_gaps(poles: Array, origin: float, shift: float, gaps: Array) -> None:
    """Apart from `_sums`, as the order of these subtractions matters."""
    for j in range(len(poles)):
        gaps[j] = (poles[j] - origin) - shift
