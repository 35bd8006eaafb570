"""Ties where the minimisers only graze a curved boundary, with no multiplier to show it.

On the unit ball with H = diag(1, 0) and y = (1, 1), the objective is 0 at (1, 0) alone. Residuals
of 1e-15 leave x 1e-5 from there. On a slightly smaller set the boundary does push, and the solution
is smooth in the shrinkage, so it can be extrapolated back.
"""

import contextlib

import numpy as np

from ..._arrays import peak
from ...errors import EmptySetError
from ._problem import Problem, Solution
from ._search import Search

# The error of extrapolation is the shrinkage cubed, times more where the slice is thin; and
# rounding is magnified by its inverse.
_SHRINKAGES = (1e-5, 3e-7, 1e-8)


def may_graze(problem: Problem, solution: Solution) -> bool:
    """Whether some curved block has a multiplier that is neither zero nor clear."""
    assert problem.metric is not None
    cones, size = problem.constraints.cones, problem.size(solution.u, solution.z)
    pushes = cones.block_peaks(solution.z)[cones.linear :] / size
    return bool(((pushes > 1e-14) & (pushes < 1e-6 * problem.metric.smallest)).any())


def is_balanced(problem: Problem, solution: Solution) -> bool:
    """Whether the forces cancel finely enough, beside the multipliers, to trust their face."""
    push = peak(solution.z) / problem.size(solution.u, solution.z)
    return problem.residuals(solution).dual <= max(1e-7 * push, 2e-14)


def from_inside(problem: Problem, rough: Solution) -> Solution | None:
    """A sharper minimiser, with multipliers that expose the face it grazes, if it grazes one."""
    attempts = (_extrapolated(problem, rough, shrinkage) for shrinkage in _SHRINKAGES)
    return next(filter(None, attempts), None)


def _extrapolated(problem: Problem, rough: Solution, shrinkage: float) -> Solution | None:
    c, inward = problem.constraints, np.zeros(len(rough.s))
    for cone, rows in c.cones.curved_rows():
        inward[rows] = cone.loosening()
    inward *= shrinkage * c.cones.block_peaks(rough.s)
    solutions: list[Solution] = []
    with contextlib.suppress(EmptySetError):
        for k in (3, 2, 1):
            smaller = Problem(c.with_offsets(c.b - k * inward), problem.y, problem.metric)
            # The first starts cold: Clarabel lands deep inside the face, which defines it best.
            search = Search(smaller, [])
            start = solutions[-1] if solutions else rough
            if not (found := search.quickly(start, warm=bool(solutions)) or search.patiently()):
                break
            solutions.append(found.solution)
    if len(solutions) < 3 or not all(is_balanced(problem, each) for each in solutions):
        return None
    u, s, z = (
        far - 3 * middle + 3 * near
        for far, middle, near in zip(*(each[:3] for each in solutions), strict=True)
    )
    s, z = c.cones.project(s)[0], z + c.cones.project(-z)[0]
    assert problem.metric is not None
    agrees = peak(problem.metric.range_part((u - rough.u)[c.at])) <= 1e-7 * problem.size(u, z)
    # Minimisers that cut the set, however slightly, show as a multiplier of the wrong sign.
    residuals = problem.residuals(Solution(u, s, z))
    optimal = residuals.dual <= 1e-12 and max(residuals) <= 1e-11
    # The multipliers' first-order term points along the exposing direction more truly than they do.
    far, middle, near = (each.z for each in solutions)
    exposing = z - 1.5 * far + 4 * middle - 2.5 * near
    exposing += c.cones.project(-exposing)[0]
    return Solution(u, s, exposing) if agrees and optimal else None
