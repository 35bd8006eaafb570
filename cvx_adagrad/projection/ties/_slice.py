"""Eliminate the equalities from constraints of which one member is known."""

import numpy as np
import scipy.linalg

from ..._arrays import Array, Matrix
from .. import _tolerances as tol
from .._form import ConicForm, Entries
from ..cones import Product


class Slice:
    """A form with its equalities eliminated: u = origin + basis @ (w - 1), for a member origin.

    The equalities of a tie are dependent, which costs a solver accuracy. In w there are none, and
    its first coordinates are orthonormal ones for x. Usually x has no such coordinates, as the
    minimiser is unique. Singular values below `face_error` are errors of the first stage.
    """

    def __init__(
        self, form: ConicForm, origin: Array, slack: Array, face_error: float, shape: Array
    ) -> None:
        A, cones = form.A.sparse(), form.cones
        self._origin, self._at = origin, form.at
        free = _null_space(A[: cones.equalities], face_error)
        left, values, right = np.linalg.svd(free[self._at], len(free.T) > len(self._at))
        rank = int(np.count_nonzero(values > face_error))
        self._axes, self._basis = left[:, :rank], free @ right.T
        self._basis[:, :rank] /= values[:rank]
        self.form: ConicForm | None = None  # if x is not unique
        if rank == 0:
            return
        self.lengths = np.ones(rank) if shape.min() == 1 else self._orthogonalise(shape)
        rows = A @ self._basis
        peaks = cones.block_peaks(abs(rows).max(axis=1))
        live = (peaks > face_error) & (np.arange(cones.size) >= cones.equalities)
        curved = [cone.select(live[block[:, 0]]) for cone, block in cones.curved_rows()]
        cones = Product(0, int(live[: cones.linear].sum()), curved)
        rows = rows[live] / peaks[live, None]
        # Around 1 rather than 0, so that w has the size against which the slack was computed.
        A, b = Entries.of(rows), slack[live] / peaks[live] + rows.sum(axis=1)
        self.form = ConicForm(A, b, cones, np.arange(rank), rank, np.zeros(len(free.T)))

    def _orthogonalise(self, shape: Array) -> Array:
        """Make the axes orthogonal in |shape * x|, and return their lengths in that norm."""
        axes = np.where(abs(self._axes) > tol.CONVERGED, self._axes, 0.0)
        # With its rows in falling order, a pivoted QR keeps the digits of the small ones.
        order = np.argsort(-shape)
        Q, R, pivots = scipy.linalg.qr((shape * axes.T).T[order], mode="economic", pivoting=True)
        lengths = abs(R.diagonal())
        self._basis[:, : len(R)] = self._basis[:, pivots] @ np.linalg.inv(R / lengths[:, None])
        self._axes = shape[:, None] * Q[order.argsort()] / lengths
        return lengths

    def coordinates(self, y: Array) -> Array:
        return (y - self._origin[self._at]) @ self._axes + 1

    def point(self, w: Array) -> Array:
        return self._origin + self._basis @ (w - 1)


def _null_space(rows: Matrix, face_error: float) -> Array:
    """Orthonormal columns for the null space. Rows with one entry, often most, skip the SVD."""
    single, size = np.diff(rows.indptr) == 1, rows.shape[1]
    pinned = rows[single]
    free = np.setdiff1d(np.arange(size), pinned.indices[abs(pinned.data) > face_error])
    rest = rows[~single].toarray()[:, free]
    _, values, right = np.linalg.svd(rest, len(rest) < len(free))
    kernel = right[np.count_nonzero(values > face_error) :]
    basis = np.zeros((size, len(kernel)))
    basis[free] = kernel.T
    return basis
