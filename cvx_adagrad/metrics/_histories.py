"""The accumulated gradients from which AdaGrad's metric is formed.

A history is immutable: `including` returns a new one, so a step that fails later loses nothing.
Neither kind squares a gradient, which would overflow at 1e154 and square the condition number.
"""

import math
import sys
from typing import Any, TypeAlias

import numpy as np

from .. import _limits
from .._arrays import EPS, Array, norm, peak
from .._lapack import TRANSPOSED, dgemv
from .._native import Input, InputTable, entry, jit
from ..errors import InputError, SizeLimitError
from ._rank_one import append_row
from ._values import Diagonal, Spectral, sum_of

_UPDATES_BETWEEN_REPAIRS = 128  # between re-orthonormalisations of the basis
_RANGE = 2.0**600  # a power of two that scales any float to where its square is representable
_LEAST_NORMAL = sys.float_info.min  # below it, rounding is absolute
# A singular value that decays below this times eps (or the largest) is dropped.
_NEGLIGIBLE = 1e-100
_NEW_DIRECTION = 1e-7  # a relative component outside the span above this is never rounding
_OVERFLOW = (
    "The metric overflows: the root of the sum of the squared gradients is past the largest float. "
    "Divide all gradients, and `eps`, by one constant, which leaves the iterates as they are."
)


class DiagonalHistory:
    """H = diag(sqrt(eps^2 + sum of g_j^2))."""

    __slots__ = ("eps", "metric")

    def __init__(
        self, eps: float, weights: Array, extremes: tuple[float, float] | None = None
    ) -> None:
        self.eps, self.metric = eps, Diagonal(weights, extremes)

    @classmethod
    def empty(cls, size: int, eps: float) -> "DiagonalHistory":
        return cls(eps, np.full(size, eps))

    def including(self, g: Array, decay: float = 1.0) -> "DiagonalHistory":
        weights = np.empty(len(g))
        extremes = accumulate(self.metric.weights, g, self.eps, decay, weights)
        if extremes[1] == math.inf:
            raise InputError(_OVERFLOW)
        return DiagonalHistory(self.eps, weights, extremes)

    def solve(self, v: Array) -> Array:
        """pinv(H) v, for a sum of the gradients."""
        return self.metric.solve(v)

    def saved(self) -> dict[str, Any]:
        return {"eps": self.eps, "weights": self.metric.weights}

    def restored(self, saved: dict[str, Any]) -> "DiagonalHistory":
        return DiagonalHistory(self.eps, saved["weights"])

    def traces(self) -> tuple[float, float]:
        """tr(H), and tr(H) at eps = 0."""
        return _traces(self.metric.weights, self.eps)


@entry
def _traces(weights: Input, eps: float) -> tuple[float, float]:
    total, without_eps = 0.0, 0.0
    for weight in weights:
        total += weight
        if weight > eps:
            without_eps += weight * math.sqrt((weight - eps) / weight * (1 + eps / weight))
    return total, without_eps


@entry
def accumulate(a: Input, b: Input, eps: float, decay: float, out: Array) -> tuple[float, float]:
    """Write to `out` the weights a updated by the gradient b. Returns their minimum and maximum.

    Without decay this is ``np.hypot``, in a form that can be vectorised. eps does not decay.
    """
    kept, floor = math.sqrt(decay), math.sqrt(1 - decay) * eps
    for j in range(len(a)):
        out[j] = math.sqrt((kept * a[j]) ** 2 + floor**2 + b[j] ** 2)
    least, most = _extremes(out[: len(a)])
    if least > _RANGE**-0.75 and most < _RANGE**0.75:
        return least, most
    for j in range(len(a)):  # again, with squares that stay in range
        size = a[j] + abs(b[j])
        scale = 1 / _RANGE if size > _RANGE**0.75 else _RANGE if size < _RANGE**-0.75 else 1.0
        squares = (kept * (scale * a[j])) ** 2 + (scale * floor) ** 2 + (scale * b[j]) ** 2
        out[j] = math.sqrt(squares) / scale
    return _extremes(out[: len(a)])


@jit
def _extremes(weights: Array) -> tuple[float, float]:
    """The minimum and maximum. Non-negative floats order as their bits do, which vectorises."""
    bits = weights.view(np.int64)
    least = most = bits[0]
    for j in range(len(bits)):
        least, most = min(least, bits[j]), max(most, bits[j])
    return np.int64(least).view(np.float64), np.int64(most).view(np.float64)


class FullHistory:
    """H = (eps^2 I + sum of g g')^(1/2), from the thin SVD of the stacked gradients.

    `roots` are the singular values, ascending, and the rows of `basis` the right vectors.

    With a `capacity` it is a frequent-directions sketch (Liberty, 2013): whenever it has that many
    directions, the smallest squared singular value is subtracted from them all. `shed` is the root
    of the total subtracted. shed^2 I is added back, so that the result is never below the true G
    (Feinberg et al., 2023).
    """

    __slots__ = ("basis", "capacity", "eps", "metric", "roots", "shed", "updates")

    def __init__(
        self, eps: float, roots: Array, basis: Array, updates: int, capacity: int = 0,
        shed: float = 0.0, newest: tuple[Array, Array] | None = None,
    ) -> None:  # fmt: skip
        floor = math.hypot(eps, shed)
        self.metric = Spectral(basis, np.hypot(roots, floor), floor, None, newest, capacity)
        self.eps, self.roots, self.basis, self.updates = eps, roots, self.metric.basis, updates
        self.capacity, self.shed = capacity, shed

    @classmethod
    def empty(cls, size: int, eps: float, capacity: int = 0) -> "FullHistory":
        _check_room(min(capacity, size), size)
        return cls(eps, np.empty(0), np.empty((0, size)), 0, capacity)

    def solve(self, v: Array) -> Array:
        """pinv(H) v, for a sum v of the gradients. v is in the span until a sketch shrinks."""
        return self.metric.solve_anywhere(v) if self.shed else self.metric.solve(v)

    def traces(self) -> tuple[float, float]:
        """tr(H), and tr(H) at eps = 0."""
        return self.metric.trace, sum_of(self.roots)

    def saved(self) -> dict[str, Any]:
        arrays = {"eps": self.eps, "roots": self.roots, "basis": self.basis}
        return arrays | {"updates": self.updates} | ({"shed": self.shed} if self.capacity else {})

    def restored(self, saved: dict[str, Any]) -> "FullHistory":
        state = saved["roots"], saved["basis"], saved["updates"]
        return FullHistory(self.eps, *state, self.capacity, saved.get("shed", 0.0))

    def including(self, g: Array, decay: float = 1.0) -> "FullHistory":
        """The history with g added, accurate relative to g's own norm however large the others."""
        roots, basis, shed, length = self.roots, self.basis, self.shed, norm(g)
        if decay < 1 or shed:
            roots, shed = math.sqrt(decay) * roots, math.sqrt(decay) * shed
            least = _NEGLIGIBLE * (self.eps or max(peak(roots), length)) if decay < 1 else 0.0
            gone = roots.searchsorted(least, "right")
            roots, basis = roots[gone:], basis[gone:]
        # A gradient this small, as from a saturated logistic loss, changes neither H nor x.
        if length <= _NEGLIGIBLE * min(self.eps, roots.item(-1) if len(roots) else 0.0):
            return FullHistory(self.eps, roots, basis, self.updates, self.capacity, shed)
        if length == math.inf:
            raise InputError(_OVERFLOW)
        noise = 16 * EPS * math.sqrt(len(g))
        row, doubtful = np.empty(len(basis)), False
        _coordinates(basis, g, length, noise, row)
        if len(basis) < len(g):
            outside = g / length
            outside -= basis.dot(outside).dot(basis)
            outside -= basis.dot(outside).dot(basis)  # Gram-Schmidt twice is enough
            if (share := norm(outside)) > noise * (1 + _LEAST_NORMAL / length):
                _check_room(len(basis) + 1, len(g))
                roots, row = np.append(0.0, roots), np.append(share * length, row)
                basis, doubtful = np.vstack([outside / share, basis]), share < _NEW_DIRECTION
        roots, basis, row = append_row(roots, row, basis)
        if not math.hypot(roots.item(-1), self.eps) < math.inf:
            raise InputError(_OVERFLOW)
        # Nearly parallel gradients magnify their rounding, which then looks like a new direction.
        if roots.item(0) <= (noise * (roots.item(-1) + _LEAST_NORMAL) if doubtful else 0.0):
            roots, basis, row = roots[1:], basis[1:], row[1:]
        if (self.updates + 1) % _UPDATES_BETWEEN_REPAIRS == 0:
            # One Newton-Schulz step squares the drift from orthonormality.
            basis = basis - (basis.dot(basis.T) - np.eye(len(basis))).dot(basis) / 2
        if len(roots) == self.capacity:
            # The emptied direction stays for this round, so that g is in the span.
            least = roots.item(0)
            roots = np.sqrt(roots - least) * np.hypot(np.sqrt(roots), math.sqrt(least))
            shed = math.hypot(shed, least)
        return FullHistory(self.eps, roots, basis, self.updates + 1, self.capacity, shed, (g, row))


@entry
def _coordinates(basis: InputTable, g: Input, length: float, noise: float, row: Array) -> None:
    """Set `row` to basis @ g. Rounding noise is zeroed, as it could swamp a weak direction."""
    rank, size = basis.shape
    dgemv(TRANSPOSED, size, rank, 1.0, basis, size, g, 1, 0.0, row, 1)
    for i in range(rank):
        if abs(row[i]) <= noise * length:
            # Keep it if it comes from small entries of g, and not from noise or cancellation.
            total, terms = 0.0, 0.0
            for j in range(size):
                term = basis[i, j] * g[j] if abs(basis[i, j]) > noise else 0.0
                total, terms = total + term, terms + abs(term)
            row[i] = row[i] if abs(total) > noise * terms else 0.0


def _check_room(rank: int, size: int) -> None:
    if rank * size > _limits.BASIS_ENTRIES:
        raise SizeLimitError(
            f"The metric would have rank {rank:,} in {size:,} variables, but holds at most "
            f"{_limits.BASIS_ENTRIES:,} numbers. Use the diagonal metric, or a smaller sketch."
        )


History: TypeAlias = DiagonalHistory | FullHistory
