"""Semismooth Newton on the optimality conditions: the only way an answer is accepted.

The unknowns are u and v = s - z. With s = project(v), the slack and the multiplier lie in their
cones and are orthogonal by Moreau's theorem, so two equations remain:

    gradient(u) + A' z = 0        A u + s = b
"""

import numpy as np

from ..._arrays import Array, peak
from ..cones import Product
from ._linear import solve_saddle
from ._problem import Problem, Solution
from ._progress import Progress, Reserves


def balance(problem: Problem, at: Solution) -> float:
    """A factor for the objective that makes z about as large as s, so that s - z keeps both."""
    factor = problem.size(at.u, at.z) / (peak(problem.gradient(at.u)) or 1.0)
    return factor if problem.metric is None else min(factor, 1 / problem.softness)


def refine(problem: Problem, start: Solution, steps: int, reserves: Reserves) -> Solution | None:
    """A solution near `start` whose residuals are at or near rounding, or None.

    Iterates that stalled just short of that are added to `reserves`, with their residuals.
    """
    solution, c = _iterate(problem, start, steps, 1.0, reserves), problem.constraints
    if solution is None or problem.metric is None:
        return solution
    if len(start.u) == len(problem.hessian) and not problem.metric.singular:
        return solution
    # Just outside a curved set, the multipliers are tiny and hardly steer the variables that the
    # objective does not see, which can leave x 1e-9 short. Magnify them.
    pull = peak(problem.gradient(solution.u)) / problem.reach
    if c.cones.curved and solution.z.any() and 1e-14 < pull < 1e-6:
        return _iterate(problem, solution, 20, 1e5, []) or solution
    return solution


def _excess(cones: Product, at: Solution, factor: float) -> Array | float:
    """Per row, how far its block's multiplier still dwarfs its slack, as on a very thin set."""
    if not cones.curved:
        return 1.0
    slacks, pushes = (cones.block_peaks(v)[cones.linear :] for v in (at.s, factor * at.z))
    lopsided = (pushes > 1e3 * slacks) & (slacks > 1e-13 * pushes)
    if not lopsided.any():
        return 1.0
    excess = np.ones(cones.size)
    excess[cones.linear :][lopsided] = pushes[lopsided] / slacks[lopsided]
    return excess


def _iterate(
    problem: Problem, start: Solution, steps: int, zoom: float, reserves: Reserves
) -> Solution | None:
    """At most so many steps, with the objective magnified by `zoom`."""
    c, metric, u = problem.constraints, problem.metric, start.u
    progress = Progress(1.0 if metric is None else metric.smallest, zoom, steps // 4, reserves)
    # Auxiliary variables and multipliers need not be unique. Proximal terms, `ridge` and `give`,
    # keep each step finite, and vanish at a solution.
    factor, lax = balance(problem, start), np.ones(len(u))
    firmness = 1.0 if metric is None else factor * problem.softness
    if metric is not None and not metric.singular:
        lax[c.at] = 0
    factor *= zoom
    excess = _excess(c.cones, start, factor)
    hessian, v = factor * problem.hessian, start.s - factor / excess * start.z
    roots = np.zeros(len(v)) if start.roots is None else start.roots.copy()
    for step in range(steps + 1):
        s, jacobian = c.cones.project(v, roots)
        here, gradient = Solution(u, s, (s - v) * (excess / factor), roots), problem.gradient(u)
        gap, force = c.A @ u + s - c.b, gradient + c.transpose @ here.z
        size = problem.size(u, here.z)
        evidence = (size, gradient, here, gap, force)
        over = progress.is_over(here, *problem.errors(*evidence), problem.duality_gap(*evidence))
        if over or step == steps:
            break

        # ds = J dv and dz = (J - I) dv, so along an eigenvector of J the multiplier answers the
        # row's gap with the weight (1 - slope) / slope.
        (rows, slopes, signs), (give, ridge) = jacobian(c.dense), progress.regularisation()
        weights = signs * (1 - slopes) / (slopes + give * (1 - slopes))
        if isinstance(excess, np.ndarray):
            weights *= rows**2 @ excess  # each row has unit length, within one block
        ridges = lax * max(ridge * firmness, 1e-15)
        du, w = solve_saddle(hessian, ridges, rows @ c.A, weights, factor * force, rows @ gap)
        reach = max(size, problem.reach)
        if not peak(du) + peak(w) < 1e12 * max(reach, peak(u), peak(s)):
            break
        u, v = u + du, v - (c.A @ du + gap) - (1 - give) * (w @ rows) / excess
        progress.note_step(0.0 if metric is None else peak(metric.range_part(du[c.at])) / reach)
    return progress.accepted
