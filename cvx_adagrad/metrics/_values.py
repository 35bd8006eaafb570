"""Positive semidefinite metrics. Both kinds are immutable and offer the same operations."""

import math
from typing import TypeAlias

import numpy as np

from .. import _limits
from .._arrays import Array
from .._lapack import LOWER, PLAIN, dsyrk
from .._loops import axpy, fill, largest
from .._native import Input, InputTable, Table, entry, jit_sum
from .._space import Point, Space
from ..errors import SizeLimitError

# Within this factor of 1, numbers can be multiplied in any order without overflow.
_SAFE_RANGE = 1e50
_LEAST_SCALE = 5e-324  # stands for the largest eigenvalue of H = 0


class Diagonal:
    """H = diag(weights)."""

    __slots__ = ("_least", "largest", "singular", "weights")

    def __init__(self, weights: Array, extremes: tuple[float, float] | None = None) -> None:
        self.weights = weights
        least, largest = extremes or (
            weights.item(weights.argmin()),
            weights.item(weights.argmax()),
        )
        self._least: float = least
        self.largest: float = largest
        self.singular: bool = least == 0

    @property
    def smallest(self) -> float:
        """The smallest eigenvalue that is not zero."""
        return self._least or float(self.weights[self.weights > 0].min())

    def apply(self, v: Array) -> Array:
        return self.weights * v

    def solve(self, v: Array) -> Array:
        """pinv(H) v."""
        if self.singular:
            return np.divide(v, self.weights, out=np.zeros(len(v)), where=self.weights > 0)
        return v / self.weights

    solve_anywhere = solve

    def descend(self, x: Array, eta: float, g: Array) -> Array | None:
        """x - eta pinv(H) g, or None if that overflows."""
        y = np.empty(len(x))
        return y if descend(x, eta, g, self.weights, y) else None

    def squared_distance(self, a: Array, b: Array, unit: float) -> float:
        """|a - b|_H^2 / (unit^2 times H's largest eigenvalue)."""
        return squared_distance(self.weights, self.largest, a, b, unit)

    def relative_trace(self) -> float:
        """The trace over the largest eigenvalue."""
        return relative_sum(self.weights, self.largest)

    def laid_out(self, space: Space) -> Point:
        """A copy of the weights, shaped like the user's variables."""
        return space.weights(self.weights)

    def range_part(self, v: Array) -> Array:
        """The orthogonal projection of v onto the range of H."""
        return np.where(self.weights > 0, v, 0.0)

    def normalised(self) -> "Diagonal":
        """The multiple of H whose largest eigenvalue is 1."""
        return Diagonal(self.weights / self.largest)

    def in_units(self, units: Array) -> "Diagonal":
        """The same metric for x / units."""
        return Diagonal(self.weights * units**2)

    def squared(self) -> "Diagonal":
        return Diagonal(self.weights**2)

    def array(self) -> Array:
        """The weights, as a vector."""
        return self.weights


@entry
def squared_distance(weights: Input, scale: float, a: Input, b: Input, unit: float) -> float:
    return _squared_distance(weights, max(scale, _LEAST_SCALE), a, b, unit)


@jit_sum
def _squared_distance(weights: Input, scale: float, a: Input, b: Input, unit: float) -> float:
    total, per_scale, per_unit = 0.0, 1 / scale, 1 / unit
    # Multiplying by reciprocals is faster than dividing, where it is safe.
    if max(per_scale, per_unit) < _SAFE_RANGE and min(per_scale, per_unit) > 1 / _SAFE_RANGE:
        for j in range(len(a)):
            move = (a[j] - b[j]) * per_unit
            total += weights[j] * per_scale * (move * move)
        return total
    for j in range(len(a)):
        total += weights[j] / scale * ((a[j] - b[j]) / unit) ** 2
    return total


@entry
def relative_sum(weights: Input, scale: float) -> float:
    return _relative_sum(weights, max(scale, _LEAST_SCALE))


@jit_sum
def _relative_sum(weights: Input, scale: float) -> float:
    total = 0.0
    for j in range(len(weights)):
        total += weights[j] / scale
    return total


@entry
def descend(x: Input, eta: float, g: Input, weights: Input, y: Array) -> bool:
    """Set y = x - eta g / weights, with no step where a weight is 0. Returns False on overflow."""
    for j in range(len(x)):
        y[j] = x[j] - eta * (g[j] / weights[j] if weights[j] else 0.0)
    return largest(y) < math.inf


class Spectral:
    """H = B' diag(spectrum) B + floor (I - B'B), for a basis B with orthonormal rows.

    The spectrum is positive, ascending and at least `floor`. With r rows the metric takes O(d r)
    memory until `array` is called.

    `known` is a pair (v, B v) whose coordinates are each accurate. Recomputing B v would give them
    all the same absolute error, which dividing by a widely spread spectrum would amplify.

    A sketch has a `capacity`: the most rows that B will ever have.
    """

    __slots__ = (
        "_known", "_matrix", "basis", "capacity", "floor", "largest", "singular", "smallest",
        "spectrum", "thin",
    )  # fmt: skip

    def __init__(
        self, basis: Array, spectrum: Array, floor: float, matrix: Array | None = None,
        known: tuple[Array, Array] | None = None, capacity: int = 0,
    ) -> None:  # fmt: skip
        self.basis, self._known, self.capacity = np.ascontiguousarray(basis), known, capacity
        self.spectrum, self.floor, self._matrix = spectrum, floor, matrix
        self.thin: bool = len(basis) < basis.shape[1]
        self.singular: bool = self.thin and floor == 0
        self.largest: float = spectrum.item(-1) if len(spectrum) else floor
        self.smallest: float = (self.thin and floor) or (spectrum.item(0) if len(spectrum) else 0.0)
        """The smallest eigenvalue that is not zero."""

    @property
    def trace(self) -> float:
        rank, size = self.basis.shape
        return sum_of(self.spectrum) + self.floor * (size - rank)

    def apply(self, v: Array) -> Array:
        if self._matrix is not None:
            return self._matrix.dot(v)
        if self.thin and self.floor:
            return ((self.spectrum - self.floor) * self.basis.dot(v)).dot(
                self.basis
            ) + self.floor * v
        return (self.spectrum * self.basis.dot(v)).dot(self.basis)

    def solve(self, v: Array) -> Array:
        """pinv(H) v, for v in the span of the basis.

        What lies outside the span is rounding noise, which a small floor would amplify.
        """
        return (self._coordinates(v) / self.spectrum).dot(self.basis)

    def descend(self, x: Array, eta: float, g: Array) -> Array | None:
        """x - eta pinv(H) g, or None if that overflows."""
        y, along = np.empty(len(x)), self._coordinates(g)
        return y if _descend_in_basis(x, eta, along, self.basis, self.spectrum, y) else None

    def _coordinates(self, v: Array) -> Array:
        known = self._known
        return known[1] if known and known[0] is v else self.basis.dot(v)

    def solve_anywhere(self, v: Array) -> Array:
        """pinv(H) v, for any v."""
        if self.thin and self.floor:
            return self.solve(v) + (v - self.basis.dot(v).dot(self.basis)) / self.floor
        return self.solve(v)

    def squared_distance(self, a: Array, b: Array, unit: float) -> float:
        """|a - b|_H^2 / (unit^2 times H's largest eigenvalue)."""
        v, scale = (a - b) / unit, max(self.largest, _LEAST_SCALE)
        along = self.basis.dot(v)
        excess = ((self.spectrum - self.floor) / scale * along).dot(along)
        return float(excess + self.floor / scale * v.dot(v))

    def relative_trace(self) -> float:
        """The trace over the largest eigenvalue."""
        (rank, size), scale = self.basis.shape, max(self.largest, _LEAST_SCALE)
        return relative_sum(self.spectrum, scale) + self.floor / scale * (size - rank)

    def laid_out(self, space: Space) -> Point:
        """A copy of H as a dense matrix, for the user."""
        return self.array().copy()

    def range_part(self, v: Array) -> Array:
        """The orthogonal projection of v onto the range of H."""
        return self.basis.dot(v).dot(self.basis) if self.singular else v

    def normalised(self) -> "Spectral":
        """The multiple of H whose largest eigenvalue is 1."""
        scale = self.largest
        matrix = None if self._matrix is None else self._matrix / scale
        return Spectral(
            self.basis, self.spectrum / scale, self.floor / scale, matrix, None, self.capacity
        )

    def shifted(self, shift: float) -> "Spectral":
        """H + shift I."""
        return Spectral(
            self.basis, self.spectrum + shift, self.floor + shift, None, None, self.capacity
        )

    def in_units(self, units: Array) -> "Spectral":
        """The same metric for x / units. It must be singular."""
        root = np.sqrt(self.spectrum)[:, None] * self.basis * units
        _, values, basis = np.linalg.svd(root, full_matrices=False)
        return Spectral(basis[::-1], values[::-1] ** 2, 0.0)

    def squared(self) -> "Spectral":
        return Spectral(self.basis, self.spectrum**2, self.floor**2, None, self._known)

    def array(self) -> Array:
        """H as a dense matrix."""
        if self._matrix is None:
            size = self.basis.shape[1]
            check_dense_size(size)
            matrix, floor = np.empty((size, size)), self.floor if self.thin else 0.0
            _compose(self.basis, self.spectrum, floor, matrix, np.empty(self.basis.shape))
            self._matrix = matrix
        return self._matrix


class Decomposed(Spectral):
    """A `Spectral` metric from the eigendecomposition of a dense matrix.

    Its factors are no more accurate than that matrix, so projections skip the routes that keep a
    plain `Spectral` in factored form.
    """

    __slots__ = ()


@entry
def _descend_in_basis(
    x: Input, eta: float, along: Input, basis: InputTable, spectrum: Input, y: Array
) -> bool:
    fill(y, 0.0)
    for i in range(len(basis)):
        axpy(-eta * (along[i] / spectrum[i]), basis[i], y)
    axpy(1.0, x, y)
    return largest(y) < math.inf


@entry
def _compose(basis: InputTable, spectrum: Input, floor: float, matrix: Table, root: Table) -> None:
    rank, size = basis.shape
    for i in range(rank):
        scale = math.sqrt(max(spectrum[i] - floor, 0.0))
        for j in range(size):
            root[i, j] = scale * basis[i, j]
    dsyrk(LOWER, PLAIN, size, rank, 1.0, root, size, 0.0, matrix, size)
    for i in range(size):
        matrix[i, i] += floor
        for j in range(i):
            matrix[i, j] = matrix[j, i]


@np.errstate(over="ignore")
def sum_of(values: Array) -> float:
    """The sum, which is infinite, with no warning, if it overflows."""
    return float(values.sum())


Metric: TypeAlias = Diagonal | Spectral


def check_dense_size(size: int) -> None:
    if size > _limits.DENSE_METRIC:
        raise SizeLimitError(
            f"A full metric on {size:,} variables is past the limit of {_limits.DENSE_METRIC:,}. "
            "Use the diagonal metric; or a sketch with eps > 0; or a Euclidean ball, where the "
            "full metric stays in low-rank form."
        )
