"""A convex set as plain arrays."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from .._arrays import Array, Indices, Mask, Matrix
from .._native import Index, index
from .cones import Product

LEAST_RUN = 16  # consecutive entries that are worth a vectorised loop


class Entries(NamedTuple):
    """The non-zeros of a matrix, sorted by row and then by column.

    On small sets, one scipy.sparse operation costs as much as fifty on these arrays.
    """

    row: Indices
    column: Indices
    value: Array
    shape: tuple[int, int]

    @classmethod
    def of(cls, matrix: Matrix) -> "Entries":
        rows = sp.csr_array(matrix)
        rows.sum_duplicates()
        row = np.arange(rows.shape[0]).repeat(np.diff(rows.indptr))
        return cls(row, rows.indices.astype(np.intp), rows.data, rows.shape).where(rows.data != 0)

    def where(self, kept: Mask | Indices) -> "Entries":
        return Entries(self.row[kept], self.column[kept], self.value[kept], self.shape)

    def take_rows(self, rows: Indices) -> "Entries":
        """The given distinct rows, in the given order."""
        position = np.full(self.shape[0], -1)
        position[rows] = np.arange(len(rows))
        row = position[self.row]
        order = row.argsort(kind="stable")[np.count_nonzero(row < 0) :]
        shape = (len(rows), self.shape[1])
        return Entries(row[order], self.column[order], self.value[order], shape)

    def take_columns(self, kept: Mask) -> "Entries":
        rest, shape = self.where(kept[self.column]), (self.shape[0], int(np.count_nonzero(kept)))
        return Entries(rest.row, (kept.cumsum() - 1)[rest.column], rest.value, shape)

    def row_counts(self) -> Indices:
        return np.bincount(self.row, minlength=self.shape[0])

    def row_peaks(self) -> Array:
        peaks = np.zeros(self.shape[0])
        np.maximum.at(peaks, self.row, abs(self.value))
        return peaks

    def row_norms(self) -> Array:
        return np.sqrt(add_up(self.row, self.value**2, self.shape[0]))

    def column_peaks(self) -> Array:
        return Entries(self.column, self.row, self.value, self.shape[::-1]).row_peaks()

    def magnitudes(self) -> "Entries":
        return self._replace(value=abs(self.value))

    def dot(self, v: Array) -> Array:
        return add_up(self.row, self.value * v[self.column], self.shape[0])

    def transpose_dot(self, v: Array) -> Array:
        return add_up(self.column, self.value * v[self.row], self.shape[1])

    def dense(self) -> Array:
        matrix = np.zeros(self.shape)
        matrix[self.row, self.column] = self.value
        return matrix

    def sparse(self) -> sp.csr_array:
        return sp.csr_array((self.value, self.column, starts_of(self.row_counts())), self.shape)


def starts_of(counts: NDArray[Any]) -> Indices:
    """Where each of these runs starts, and then where the last one ends."""
    starts = np.zeros(len(counts) + 1, np.intp)
    counts.cumsum(out=starts[1:])
    return starts


def runs(firsts: Indices, counts: Indices) -> Indices:
    """The ranges of these lengths that begin at `firsts`, end to end."""
    starts = starts_of(counts)
    return np.arange(starts[-1]) + (firsts - starts[:-1]).repeat(counts)


def run_ends(starts: Indices, columns: Indices) -> Index:
    """Per row, the end of its leading run of consecutive columns; its start if that is short."""
    breaks = np.append((np.diff(columns) != 1).nonzero()[0] + 1, len(columns))
    firsts = starts[:-1]
    ends = np.minimum(breaks[breaks[:-1].searchsorted(firsts, "right")], starts[1:])
    return index(np.where(ends - firsts >= LEAST_RUN, ends, firsts))


def add_up(index: Indices, values: NDArray[Any], size: int) -> Array:
    """The sum of the values at each index."""
    return np.bincount(index, values, size).astype(np.float64, copy=False)


class ConicForm(NamedTuple):
    """The set {u[at]: b - A u in cones}, and a convex function on it: the least cost @ u.

    The user's entries are the first columns, `visible` in number; auxiliary ones follow. `at`
    names a column twice where two entries are equal by declaration, as in a symmetric matrix.
    The cost is zero but for the last column, and there only with a regulariser.
    """

    A: Entries
    b: Array
    cones: Product
    at: Indices
    visible: int
    cost: Array

    @property
    def lifted(self) -> bool:
        """Whether there are auxiliary variables."""
        return self.A.shape[1] > self.visible

    def in_units(self, units: Array) -> "ConicForm":
        """The same set, with the visible columns in these units."""
        units = np.append(units, np.ones(len(self.cost) - self.visible))
        return self._replace(A=self.A._replace(value=self.A.value * units[self.A.column]))

    def least_length(self) -> float:
        """The smallest length that the constraints state; infinite for a cone."""
        offsets, slopes = self.cones.block_peaks(self.b), self.cones.block_peaks(self.A.row_peaks())
        stated = (offsets > 0) & (slopes > 0)
        return float((offsets[stated] / slopes[stated]).min(initial=np.inf))


class Varying(NamedTuple):
    """Masks of the entries of A and of b that depend on parameters."""

    values: Mask
    offsets: Mask
