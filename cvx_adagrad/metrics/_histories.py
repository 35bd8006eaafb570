"""What AdaGrad remembers of its gradients.

A history is immutable: `including` returns a new one, so a step that fails later loses nothing.
Neither kind squares a gradient, which would overflow at 1e154 and square the condition number.
"""

import math
from typing import TypeAlias

import numpy as np

from .. import _limits
from .._arrays import EPS, Array, norm
from .._native import Input, entry
from ..errors import SizeLimitError
from ._rank_one import append_row
from ._values import Diagonal, Spectral

_UPDATES_BETWEEN_REPAIRS = 128
_RANGE = 2.0**600  # an exact factor that brings any float to where it can be squared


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

    def including(self, g: Array) -> "DiagonalHistory":
        weights = np.empty(len(g))
        return DiagonalHistory(self.eps, weights, _hypot(self.metric.weights, g, weights))

    @property
    def roots(self) -> Array:
        """The eigenvalues that H would have at eps = 0."""
        weights = self.metric.weights
        return np.sqrt(weights - self.eps) * np.sqrt(weights + self.eps)


@entry
def _hypot(a: Input, b: Input, out: Array) -> tuple[float, float]:
    """``np.hypot`` in a form that can be vectorised, and the least and the largest result."""
    for j in range(len(a)):
        size = a[j] + abs(b[j])
        scale = 1 / _RANGE if size > _RANGE**0.75 else _RANGE if size < _RANGE**-0.75 else 1.0
        out[j] = math.sqrt((scale * a[j]) ** 2 + (scale * b[j]) ** 2) / scale
    least = most = out[0]
    for j in range(len(a)):
        least, most = min(least, out[j]), max(most, out[j])
    return least, most


class FullHistory:
    """H = (eps^2 I + sum of g g')^(1/2), from the thin SVD of the stacked gradients.

    `roots` are the singular values, ascending, and the rows of `basis` the right vectors.
    """

    __slots__ = ("basis", "eps", "metric", "roots", "updates")

    def __init__(self, eps: float, roots: Array, basis: Array, updates: int) -> None:
        self.metric = Spectral(basis, np.hypot(roots, eps), eps)
        self.eps, self.roots, self.basis, self.updates = eps, roots, self.metric.basis, updates

    @classmethod
    def empty(cls, size: int, eps: float) -> "FullHistory":
        return cls(eps, np.empty(0), np.empty((0, size)), 0)

    def including(self, g: Array) -> "FullHistory":
        roots, basis, row = self.roots, self.basis, self.basis.dot(g)
        noise = 16 * EPS * math.sqrt(len(g))  # rounding, relative to the largest singular value
        if len(basis) < len(g):
            if not (length := norm(g)):
                return self
            outside = g - row.dot(basis)
            outside -= basis.dot(outside).dot(basis)  # Gram-Schmidt twice is enough
            if (height := norm(outside)) > noise * length:
                _check_room(len(basis) + 1, len(g))
                roots, row = np.append(0.0, roots), np.append(height, row)
                basis = np.vstack([outside / height, basis])
        roots, basis = append_row(roots, row, basis)
        if roots.item(0) <= noise * roots.item(-1):
            kept = roots > noise * roots[-1]
            roots, basis = roots[kept], basis[kept]
        if (self.updates + 1) % _UPDATES_BETWEEN_REPAIRS == 0:
            # One Newton-Schulz step squares the drift from orthonormality.
            basis = basis - (basis.dot(basis.T) - np.eye(len(basis))).dot(basis) / 2
        return FullHistory(self.eps, roots, basis, self.updates + 1)


def _check_room(rank: int, size: int) -> None:
    if rank * size > _limits.BASIS_ENTRIES:
        raise SizeLimitError(
            f"The gradients now have rank {rank:,} in {size:,} variables, and the full metric "
            f"holds at most {_limits.BASIS_ENTRIES:,} numbers. Use the diagonal metric."
        )


History: TypeAlias = DiagonalHistory | FullHistory
HISTORIES: dict[str, type[History]] = {"diagonal": DiagonalHistory, "full": FullHistory}
