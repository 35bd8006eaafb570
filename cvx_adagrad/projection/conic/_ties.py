"""The set of all minimisers under a singular metric, given one of them."""

import numpy as np
import scipy.sparse as sp

from ..._arrays import Array, Matrix, peak
from ...metrics import Diagonal
from ..cones import CurvedCone, Product
from ._newton import balance
from ._problem import Constraints, Problem, Solution


def minimisers(problem: Problem, solution: Solution, zero: float) -> tuple[Constraints, Solution]:
    """Constraints that describe the minimisers, and the given one as a point of theirs.

    All minimisers share H x. That slice only touches K, where no solver is accurate: on a curved
    boundary an error of 1e-16 opens it by 1e-8. But they also lie in the face that the multipliers
    expose, so each cone is replaced by that face, which the slice does cross. Slacks and
    multipliers below the share `zero` of the size count as zero.
    """
    c, u, s = problem.constraints, solution.u, solution.s
    z, cones = solution.z * balance(problem, solution), c.cones
    noise = zero * (problem.size(u, z) + cones.block_peaks(s))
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
