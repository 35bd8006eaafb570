"""Semismooth Newton on the optimality conditions: the only way an answer is accepted.

The unknowns are u and v = s - z. With s = project(v), the slack and the multiplier lie in their
cones and are orthogonal by Moreau's theorem, so two equations remain:

    gradient(u) + A' z = 0        A u + s = b
"""

import math

import numpy as np

from ..._arrays import Array, peak
from ..cones import Product
from ._linear import solve_saddle
from ._problem import Problem, Solution

Reserves = list[tuple[float, Solution]]

_ACCEPTED = 1e-11  # the largest residual that ends the search
_RESERVE = 1e-10  # and the largest that is returned if the search finds nothing better
_ROUNDING = 2e-14
_SETTLED = 1e-10  # a step in x this small leaves nothing to gain


def balance(problem: Problem, at: Solution) -> float:
    """A factor for the objective that makes z about as large as s, so that s - z keeps both."""
    factor = problem.size(at.u, at.z) / (peak(problem.gradient(at.u)) or 1.0)
    return factor if problem.metric is None else min(factor, 1 / problem.softness)


def refine(problem: Problem, start: Solution, steps: int, reserves: Reserves) -> Solution | None:
    """A solution near `start` whose residuals are at or near rounding, or None.

    Iterates that stalled just short of that are added to `reserves`, with their residuals.
    """
    solution, c = _iterate(problem, start, steps, 1.0, reserves), problem.constraints
    if solution is None or problem.metric is None or len(start.u) == len(problem.hessian):
        return solution
    # Just outside a curved set, the multipliers are tiny and hardly steer the auxiliary variables,
    # which can leave x 1e-9 short. Magnify them.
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
    """Small residuals alone leave an error of up to cond(H) times as much. So go on until that
    bound is met, or x has stopped moving, or only rounding moves it.
    """
    c, metric, u = problem.constraints, problem.metric, start.u
    factor, weakest = balance(problem, start), 1.0 if metric is None else metric.smallest
    # Auxiliary variables and multipliers need not be unique. Proximal terms, `ridge` and `give`,
    # keep each step finite, and vanish at a solution.
    firmness = 1.0 if metric is None else factor * problem.softness
    lax = np.ones(len(u))
    if metric is not None and not metric.singular:
        lax[c.at] = 0
    factor *= zoom
    excess = _excess(c.cones, start, factor)
    hessian, v = factor * problem.hessian, start.s - factor / excess * start.z
    roots = np.zeros(len(v)) if start.roots is None else start.roots.copy()
    moved = before = best = math.inf
    accepted, tolerated, stalls, brake = None, _ACCEPTED, 0, 1.0
    for step in range(steps + 1):
        s, jacobian = c.cones.project(v, roots)
        here, gradient = Solution(u, s, (s - v) * (excess / factor), roots), problem.gradient(u)
        gap, force = c.A @ u + s - c.b, gradient + c.transpose @ here.z
        size = problem.size(u, here.z)
        primal, dual = problem.errors(size, gradient, here, gap, force)
        hidden = problem.duality_gap(size, gradient, here, gap, force)
        error = max(primal, dual, 1e-3 * hidden)
        if not primal + dual < 1e8 * max(best, 1.0):
            break
        settled = moved * zoom <= _SETTLED
        if error <= _ROUNDING and (
            dual * zoom**2 <= 1e-12 * weakest or settled or moved > 0.9 * before
        ):
            return here
        if error <= tolerated and primal <= 10 * _ROUNDING and moved <= _SETTLED:
            accepted, tolerated = here, error
        if max(error, hidden / 10, moved / 10) <= _RESERVE:
            reserves.append((error, here))
        if 0.3 * best < error < 1e-8:  # the proximal terms themselves may be the brake
            brake = max(brake / 5, 1e-4)
        stalls, best = 0 if error < 0.9 * best else stalls + 1, min(best, error)
        if step == steps or stalls > (2 if accepted and zoom == 1 else steps // 4):
            break

        rows, slopes, signs = jacobian(c.dense)
        give = min(max(1e-5 * best, 1e-11 * brake), 1e-4)
        ridge = lax * max(max(give, 1e-8 * brake) * firmness, 1e-15)
        weights = signs * (1 - slopes) / (slopes + give * (1 - slopes))
        if isinstance(excess, np.ndarray):
            weights *= rows**2 @ excess  # each row has unit length, within one block
        du, w = solve_saddle(hessian, ridge, rows @ c.A, weights, factor * force, rows @ gap)
        reach = max(size, problem.reach)
        if not peak(du) + peak(w) < 1e12 * max(reach, peak(u), peak(s)):
            break
        u, v = u + du, v - (c.A @ du + gap) - (1 - give) * (w @ rows) / excess
        before, moved = moved, 0.0 if metric is None else peak(metric.range_part(du[c.at])) / reach
    return accepted
