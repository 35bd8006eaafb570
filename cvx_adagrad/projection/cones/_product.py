"""The product of all the cones of a conic form."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import scipy.sparse as sp

from ..._arrays import Array, Indices, Matrix
from ._base import Cone, CurvedCone, Directions, Linearisation, Nonnegative, Zero

Jacobian = Callable[[bool], tuple[Matrix, Array, Array]]


class Product:
    """Equalities, then inequalities, then the curved batches, over one flat vector."""

    def __init__(self, equalities: int, inequalities: int, curved: Sequence[CurvedCone]) -> None:
        self.equalities, self.linear = equalities, equalities + inequalities
        self.curved = [cone for cone in curved if cone.count]
        self._spans: list[tuple[Cone, slice]] = []
        self.size = 0
        for cone in (Zero(equalities), Nonnegative(inequalities), *self.curved):
            if cone.count:
                self._spans.append((cone, slice(self.size, self.size + cone.size)))
                self.size += cone.size

    def __iter__(self) -> Iterator[tuple[Cone, slice]]:
        return iter(self._spans)

    def curved_rows(self) -> Iterator[tuple[CurvedCone, Indices]]:
        """Each curved batch, with its rows in the shape (count, dim)."""
        for cone, span in self:
            if isinstance(cone, CurvedCone):
                yield cone, span.start + cone.positions()

    def block_peaks(self, v: Array) -> Array:
        """For each row, the largest magnitude in its block."""
        peaks = abs(v)
        for _, rows in self.curved_rows():
            peaks[rows] = peaks[rows].max(axis=1, keepdims=True)
        return peaks

    def project(self, v: Array, roots: Array | None = None) -> tuple[Array, Jacobian]:
        """The projection of v, and a function that gives its Jacobian, dense or sparse.

        The Jacobian comes as the rows, slopes and signs that `Directions` describes. `roots`, as
        long as v, speeds up a sequence of nearby projections.
        """
        s, roots = np.empty(self.size), np.zeros(self.size) if roots is None else roots
        parts: list[tuple[int, Linearisation]] = []
        for cone, span in self:
            projected, linearise = cone.project(
                v[span].reshape(cone.count, cone.dim), roots[span][:: cone.dim]
            )
            s[span] = projected.ravel()
            parts.append((span.start, linearise))

        def jacobian(dense: bool) -> tuple[Matrix, Array, Array]:
            listed = [(start, d) for start, part in parts for d in part() if len(d.slopes)]
            return self._assemble(listed, dense)

        return s, jacobian

    def _assemble(
        self, listed: list[tuple[int, Directions]], dense: bool
    ) -> tuple[Matrix, Array, Array]:
        shape = (sum(len(d.slopes) for _, d in listed), self.size)
        slopes, signs, at = np.empty(shape[0]), np.empty(shape[0]), 0
        rows = np.zeros(shape) if dense else None
        for start, d in listed:
            span = slice(at, at := at + len(d.slopes))
            slopes[span], signs[span] = d.slopes, d.sign
            if rows is not None:
                rows[np.arange(span.start, at)[:, None], d.columns + start] = d.values
        if rows is not None or not listed:
            return sp.csr_array(shape) if rows is None else rows, slopes, signs
        widths = np.repeat(
            [d.columns.shape[1] for _, d in listed], [len(d.slopes) for _, d in listed]
        )
        columns = np.concatenate([d.columns.ravel() + start for start, d in listed])
        values = np.concatenate([d.values.ravel() for _, d in listed])
        return sp.csr_array((values, columns, np.append(0, widths.cumsum())), shape), slopes, signs
