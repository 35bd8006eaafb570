"""The second stage under a singular metric: from any minimiser to the one nearest y."""

import contextlib

import numpy as np
import scipy.sparse as sp

from ..._arrays import Array, Matrix, peak
from ...errors import EmptySetError
from ...metrics import Diagonal
from ..cones import CurvedCone, Product
from ._grazing import from_inside, is_balanced, may_graze
from ._newton import balance
from ._problem import Constraints, Problem, Solution
from ._search import Found, Search
from ._slice import Slice

_ELIMINATED = 1_500  # columns up to which the equalities are eliminated, by a dense SVD


def nearest_minimiser(problem: Problem, solution: Solution, tried: list[str]) -> Array | None:
    """The u whose x is the minimiser nearest y, given any solution; None if none is verified."""
    if problem.constraints.cones.curved:
        if not (doubtful := may_graze(problem, solution)):
            u = _second_stage(problem, solution, tried, wary=True)
            if u is not None:
                return u
        if sharper := from_inside(problem, solution):
            return _second_stage(problem, sharper, tried, wary=False, blur=1e-6)
        if doubtful and not is_balanced(problem, solution):
            return None
    return _second_stage(problem, solution, tried, wary=False)


def _second_stage(
    problem: Problem, solution: Solution, tried: list[str], wary: bool, blur: float = 1e-9
) -> Array | None:
    """If `wary`, give up at any sign that the minimisers only touch a cone.

    `blur` is the error to allow for in the directions of the faces.
    """
    u, y = solution.u, problem.y

    def search(constraints: Constraints, target: Array) -> Search:
        return Search(Problem(constraints, target, Diagonal(np.ones(len(target)))), tried)

    def solve(constraints: Constraints, member: Solution, target: Array) -> Found | None:
        attempts = search(constraints, target)
        found = attempts.quickly(member)
        if wary:
            return (
                found if found and peak(found.solution.z) <= 1e3 * attempts.problem.reach else None
            )
        return found or attempts.patiently()

    # A multiplier taken for zero only makes this stage fail, whereas noise taken for a multiplier
    # would cut off minimisers. So the stricter reading comes last.
    for zero in (max(1e-9 * problem.softness, 1e-12), 1e-13):
        ties, slack = _minimisers(problem, solution, zero)
        start = Solution(u, ties.cones.project(slack)[0], np.zeros(len(slack)))
        # Where the boundary is flat, as on the axes of a 4-norm ball, residuals of 1e-15 leave the
        # first stage 1e-5 off its face. The face itself is the better evidence, if x can reach it.
        if peak(start.s - slack) > 1e-10 * problem.size(u, solution.z):
            with contextlib.suppress(EmptySetError):
                if found := search(ties, y).quickly(start):
                    return found.solution.u
        ties = ties.with_offsets(ties.b + start.s - slack)
        if len(u) <= _ELIMINATED:
            reduced = Slice(ties, start, blur)
            if reduced.is_point:
                return u
            if found := solve(reduced.constraints, reduced.origin, reduced.coordinates(y)):
                return reduced.point(found.solution.u)
        if found := solve(ties, start, y):
            return found.solution.u
        if wary:
            break
    return None


def _minimisers(problem: Problem, solution: Solution, zero: float) -> tuple[Constraints, Array]:
    """Constraints that describe the minimisers, and the slack of the given one in them.

    All minimisers share H x. That slice only touches K, where no solver is accurate: on a curved
    boundary an error of 1e-16 opens it by 1e-8. But they also lie in the face that the multipliers
    expose, so each cone is replaced by that face, which the slice does cross. Slacks and
    multipliers below the share `zero` of the size count as zero.
    """
    c, u, s = problem.constraints, solution.u, solution.s
    z, cones = solution.z * min(balance(problem, solution), 1.0), c.cones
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
    slack = np.append(np.zeros(pinned.shape[0]), choice @ s)
    return Constraints(A, A @ u + slack, faces, c.at), slack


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
