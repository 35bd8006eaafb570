"""The set of all minimisers under a singular metric, given one of them."""

import numpy as np
import scipy.sparse as sp

from ..._arrays import Array, Matrix, peak
from ...metrics import Diagonal
from ..cones import CurvedCone, Product
from ._newton import balance
from ._problem import Constraints, Problem, Solution

_RANK = 1e-9  # smaller singular values of rows of unit size are errors of the first stage


def minimisers(problem: Problem, solution: Solution, zero: float) -> tuple[Constraints, Solution]:
    """Constraints that describe the minimisers, and the given one as a point of theirs.

    All minimisers share H x. That slice only touches K, where no solver is accurate: on a curved
    boundary an error of 1e-16 opens it by 1e-8. But they also lie in the face that the multipliers
    expose, so each cone is replaced by that face, which the slice does cross. Slacks and
    multipliers below the share `zero` of the size count as zero.
    """
    c, u, s = problem.constraints, solution.u, solution.s
    z, cones = solution.z * balance(problem, solution), c.cones
    distance = peak(u[c.at] - problem.y)
    noise = zero * (distance + cones.block_peaks(s)) + 1e-14 * problem.size(u, z)
    linear = np.arange(cones.linear)
    # An inequality may safely stay one, so only a clear multiplier makes it an equality.
    tight = (linear < cones.equalities) | (z[linear] > 1e2 * noise[linear] + 1e-7 * peak(z))
    identity = sp.eye_array(cones.size, format="csr")
    equalities, inequalities = [identity[linear[tight]]], [identity[linear[~tight]]]
    curved: list[tuple[CurvedCone, Matrix]] = []
    for cone, rows in cones.curved_rows():
        exposed = abs(z[rows]).max(axis=1) > noise[rows[:, 0]]
        curved.append((cone.select(~exposed), identity[rows[~exposed].ravel()]))
        for block in rows[exposed]:
            span, face = cone.face(s[block], z[block], noise[block[0]])
            across = np.linalg.qr(span.T, mode="complete")[0].T[len(span) :]
            equalities.append(_spread(across, block, cones.size))
            if isinstance(face, CurvedCone):
                curved.append((face, _spread(span, block, cones.size)))
            else:
                inequalities.append(_spread(span, block, cones.size))

    pinned = _range_rows(problem)
    counts = [sum(rows.shape[0] for rows in group) for group in (equalities, inequalities)]
    faces = Product(pinned.shape[0] + counts[0], counts[1], [face for face, _ in curved])
    choice = sp.vstack([*equalities, *inequalities, *(rows for _, rows in curved)], format="csr")
    A = sp.vstack([pinned, choice @ c.by_columns], format="csr")
    slack = faces.project(np.append(np.zeros(pinned.shape[0]), choice @ s))[0]
    return Constraints(A, A @ u + slack, faces, c.at), Solution(u, slack, np.zeros(len(slack)))


def _range_rows(problem: Problem) -> Matrix:
    """Orthonormal rows that span the range of H, over the columns of u."""
    c, metric = problem.constraints, problem.metric
    assert metric is not None
    entries = sp.eye_array(c.A.shape[1], format="csr")[c.at]
    if isinstance(metric, Diagonal):
        return entries[metric.weights.nonzero()[0]]
    return sp.csr_array(metric.basis) @ entries


def _spread(rows: Array, columns: Array, size: int) -> Matrix:
    starts = np.arange(len(rows) + 1) * len(columns)
    return sp.csr_array((rows.ravel(), np.tile(columns, len(rows)), starts), (len(rows), size))


class Slice:
    """Constraints with their equalities eliminated: u = origin + basis @ w, and w = 0 is a member.

    The equalities of a tie are dependent, which costs a solver accuracy. In w there are none, and
    its first coordinates are orthonormal ones for x. Mostly there are none of those either, as the
    minimiser is unique.
    """

    def __init__(self, constraints: Constraints, origin: Solution) -> None:
        A, cones = constraints.by_columns.tocsr(), constraints.cones
        self._origin, self._at = origin.u, constraints.at
        free = _null_space(A[: cones.equalities])
        left, values, right = np.linalg.svd(free[self._at], len(free.T) > len(self._at))
        rank = int(np.count_nonzero(values > _RANK))
        self._axes, self._basis = left[:, :rank], free @ right.T
        self._basis[:, :rank] /= values[:rank]
        self.is_point = rank == 0
        if self.is_point:
            return
        rows = A @ self._basis
        peaks = cones.block_peaks(abs(rows).max(axis=1))
        live = (peaks > _RANK) & (np.arange(cones.size) >= cones.equalities)
        curved = [cone.select(live[block[:, 0]]) for cone, block in cones.curved_rows()]
        cones = Product(0, int(live[: cones.linear].sum()), curved)
        b = origin.s[live] / peaks[live]
        self.constraints = Constraints(rows[live] / peaks[live, None], b, cones, np.arange(rank))
        self.origin = Solution(np.zeros(len(free.T)), b, np.zeros(len(b)))

    def coordinates(self, y: Array) -> Array:
        return (y - self._origin[self._at]) @ self._axes

    def point(self, w: Array) -> Array:
        return self._origin + self._basis @ w


def _null_space(rows: Matrix) -> Array:
    """Orthonormal columns. Rows with one entry, often most, need no decomposition."""
    single, size = np.diff(rows.indptr) == 1, rows.shape[1]
    pinned = rows[single]
    free = np.setdiff1d(np.arange(size), pinned.indices[abs(pinned.data) > _RANK])
    rest = rows[~single].toarray()[:, free]
    _, values, right = np.linalg.svd(rest, len(rest) < len(free))
    kernel = right[np.count_nonzero(values > _RANK) :]
    basis = np.zeros((size, len(kernel)))
    basis[free] = kernel.T
    return basis
