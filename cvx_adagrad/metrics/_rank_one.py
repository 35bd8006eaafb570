"""The singular values and right vectors of a diagonal matrix with one more row."""

import math

import numpy as np
from scipy.linalg.lapack import dgejsv

from .._arrays import EPS, Array
from .._lapack import PLAIN, dgemm
from .._loops import dot, largest
from .._native import Input, InputTable, Table, entry, jit, jit_sum
from ..errors import InputError

# Relative to the largest value, the least that the secular equation resolves.
_RESOLUTION = EPS * EPS
_TIED = 8 * EPS  # values with a smaller relative difference count as equal
_MAX_STEPS = 60  # the most iterations for one root
_SEPARATE = 64  # values whose binary exponents differ by this much decouple
_WIDEST = 970  # the range of binary exponents that one Jacobi SVD can handle


def append_row(values: Array, row: Array, basis: Array) -> tuple[Array, Array, Array]:
    """The SVD of ``[diag(values); row] @ basis``.

    Returns the singular values, ascending; the right vectors; and the last row's coordinates in
    them. Each value and coordinate is accurate relative to its singular value, however small.
    """
    if solved := _by_secular_equation(values, row, basis):
        return solved
    # Deflation: a direction that the row does not touch is a singular vector already.
    values, row, basis = values.copy(), row.copy(), basis.copy()
    touched = (abs(row) > EPS * values).nonzero()[0]
    live, tied = np.zeros(len(row), bool), np.diff(values[touched]) <= _TIED * values[touched[1:]]
    live[touched] = True
    for i, j in zip(touched[:-1][tied], touched[1:][tied], strict=True):
        # Of two directions with equal values, a rotation leaves the row in only one.
        pair = row[[i, j]] / max(abs(row[i]), abs(row[j]))
        sine, cosine = pair / math.hypot(*pair)
        basis[[i, j]] = np.array([[cosine, -sine], [sine, cosine]]).dot(basis[[i, j]])
        row[i], row[j], live[i] = 0.0, math.hypot(row[i], row[j]), False
    if live.any():
        part = values[live], row[live], basis[live]
        values[live], basis[live], row[live] = _by_secular_equation(*part) or _by_jacobi(*part)
    order = values.argsort(kind="stable")
    return values[order], basis[order], row[order]


def _by_secular_equation(
    values: Array, row: Array, basis: Array
) -> tuple[Array, Array, Array] | None:
    k = len(values)
    new_values, new_basis, new_row = np.empty(k), np.empty(basis.shape), np.empty(k)
    solved = _solve_secular(
        values, row, basis, new_values, new_basis, new_row, np.empty((k + 3, k))
    )
    return (new_values, new_basis, new_row) if solved else None


def _by_jacobi(values: Array, row: Array, basis: Array) -> tuple[Array, Array, Array]:
    """`append_row` in O(k^3), for values too far apart to square (Drmac and Veselic, 2008)."""
    # Far below the row, a singular value is in proportion to the next of `values` above it. So the
    # wide gaps there can be narrowed by powers of two, which brings all sizes within range.
    exponents, (_, sizes) = np.frexp(values)[1], np.frexp(row)
    least, spread = sizes.min(), np.ptp(sizes)
    gaps = np.diff(np.minimum(exponents, least), append=least) * (values > 0)
    lifts = np.maximum(gaps - _SEPARATE - spread, 0)[::-1].cumsum()[::-1]
    top = max(sizes.max(), exponents[-1] if values[-1] else least)
    matrix = np.vstack([np.ldexp(row, -top), np.diag(np.ldexp(values, lifts - top))])
    if (exponents + lifts)[values > 0].min(initial=least) < top - _WIDEST:
        raise InputError(
            "The gradients have too many sizes, over more than 290 orders of magnitude, for one "
            "full metric. Use the diagonal metric."
        )
    # Pivot on both rows and columns, and neither drop nor perturb tiny numbers.
    scaled, left, right, factors, _, failed = dgejsv(matrix, joba=2, jobr=0, jobt=0, jobp=0)
    if failed:
        raise InputError("The SVD of the gradients did not converge. Use the diagonal metric.")
    with np.errstate(over="ignore", invalid="ignore"):  # the caller checks for overflow
        values = np.ldexp(scaled[::-1] * (factors[0] / factors[1]), top - np.append(lifts[1:], 0))
        return values, right.T[::-1].dot(basis), values * left[0, ::-1]


@entry
def _solve_secular(
    values: Input, row: Input, basis: InputTable, new_values: Array, new_basis: Table,
    new_row: Array, work: Table,
) -> bool:  # fmt: skip
    """The eigenvalues of diag(values)^2 + row row' in O(k^2), unless it needs deflation first.

    Each root is found relative to its nearest pole, and the row is then recomputed from the roots,
    as in Gu and Eisenstat (1994). So squaring loses nothing, and the vectors are orthogonal.
    """
    (k, size), poles, masses, exact, vectors = basis.shape, work[0], work[1], work[2], work[3:]
    scale, total = max(largest(values), largest(row)), 0.0
    for i in range(k):
        poles[i], masses[i], exact[i] = (values[i] / scale) ** 2, (row[i] / scale) ** 2, 1.0
        total += masses[i]
        if not masses[i] > _RESOLUTION * _RESOLUTION:
            return False
        if i and not poles[i] > poles[i - 1] * (1 + _TIED) + _RESOLUTION * _RESOLUTION:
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
        new_row[i] = -length * scale  # by the secular equation, row @ vector was -1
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
    for step in range(_MAX_STEPS):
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
    """The secular sum over the poles below the root and its derivative; then over those above."""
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
    """Set poles - root, compiled apart from `_sums` so that the subtractions keep their order."""
    for j in range(len(poles)):
        gaps[j] = (poles[j] - origin) - shift
