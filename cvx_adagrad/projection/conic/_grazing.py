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

_SHRINKAGE = (
    1e-5  # its cube is the error of extrapolation, and rounding is magnified by its inverse
)


def may_graze(problem: Problem, solution: Solution) -> bool:
    """Whether some curved block has a multiplier that is neither zero nor clear."""
    assert problem.metric is not None
    cones, size = problem.constraints.cones, problem.size(solution.u, solution.z)
    pushes = cones.block_peaks(solution.z)[cones.linear :] / size
    return bool(((pushes > 1e-14) & (pushes < 1e-6 * problem.metric.smallest)).any())


def from_inside(problem: Problem, rough: Solution) -> Solution | None:
    """A sharper minimiser, with multipliers that expose the face it grazes, if it grazes one."""
    c, inward = problem.constraints, np.zeros(len(rough.s))
    for cone, rows in c.cones.curved_rows():
        inward[rows] = cone.loosening()
    inward *= _SHRINKAGE * c.cones.block_peaks(rough.s)
    solutions: list[Solution] = []
    with contextlib.suppress(EmptySetError):
        for k in (3, 2, 1):
            smaller = Problem(c.with_offsets(c.b - k * inward), problem.y, problem.metric)
            if not (found := Search(smaller, []).quickly(solutions[-1] if solutions else rough)):
                break
            solutions.append(found.solution)
    if len(solutions) < 3:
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
    return Solution(u, s, solutions[-1].z) if agrees and optimal else None
