"""Semismooth Newton on the optimality conditions: the only way an answer is accepted.

The unknowns are u and v = s - z. With s = project(v), the slack and the multiplier lie in their
cones and are orthogonal by Moreau's theorem, so two equations remain:

    gradient(u) + A' z = 0        A u + s = b
"""

import math

import numpy as np

from ..._arrays import peak
from ._linear import solve_saddle
from ._problem import Problem, Solution

ACCEPTED = 1e-11  # the largest residual of a verified point
_ROUNDING = 2e-14
_SETTLED = 1e-10  # a step in x this small leaves nothing to gain


def balance(problem: Problem, at: Solution) -> float:
    """A factor for the objective that makes z no larger than s, so that s - z keeps both."""
    factor = problem.size(at.u, at.z) / (peak(problem.gradient(at.u)) or 1.0)
    return factor if problem.metric is None else min(factor, 1.0)


def refine(problem: Problem, start: Solution, steps: int) -> Solution | None:
    """A verified solution near `start`, or None.

    Small residuals alone leave an error of up to cond(H) times as much. So the iteration goes on
    until that bound is met, or x has stopped moving, or only rounding moves it.
    """
    c, metric, u = problem.constraints, problem.metric, start.u
    factor = balance(problem, start)
    hessian, v = factor * problem.hessian, start.s - factor * start.z
    weakest = 1.0 if metric is None else metric.smallest
    # Auxiliary variables and multipliers need not be unique. Proximal terms keep each step finite,
    # and vanish at a solution.
    lax = np.ones(len(u))
    if metric is not None and not metric.singular:
        lax[c.at] = 0
    moved = before = best = math.inf
    accepted, tolerated, stalls = None, ACCEPTED, 0
    for step in range(steps + 1):
        s, jacobian = c.cones.project(v)
        z, gradient = (s - v) / factor, problem.gradient(u)
        gap, force = c.A @ u + s - c.b, gradient + c.transpose @ z
        size = problem.size(u, z)
        primal, dual = problem.errors(size, gradient, gap, force)
        # Where constraints only touch, z grows without bound and a tiny gap hides a large error.
        reach = max(size, problem.reach)
        hidden = abs(z @ gap) / (reach * problem.pull(size, gradient))
        error = max(primal, dual, 1e-3 * hidden)
        if not primal + dual < 1e8:
            break
        if error <= _ROUNDING and (
            dual <= 1e-12 * weakest or moved <= _SETTLED or 2 * moved > before
        ):
            return Solution(u, s, z)
        if error <= tolerated and moved <= _SETTLED:
            accepted, tolerated = Solution(u, s, z), error
        stalls = 0 if error < 0.9 * best else stalls + 1
        best = min(best, error)
        if step == steps or stalls > (2 if accepted else steps // 4):
            break
        rows, slopes, signs = jacobian(c.dense)
        give = min(max(1e-5 * best, 1e-11), 1e-4)
        ridge = lax * max(max(give, 1e-8) * factor * min(1.0, 1e4 * weakest), 1e-15)
        weights = signs * (1 - slopes) / (slopes + give * (1 - slopes))
        du, w = solve_saddle(hessian, ridge, rows @ c.A, weights, factor * force, rows @ gap)
        if not peak(du) + peak(w) < 1e12 * reach:
            break
        dz = w @ rows
        u, v = u + du, v - (c.A @ du + gap) - (1 - give) * dz
        dx = du[c.at] if metric is None else metric.range_part(du[c.at])
        seen = 0.0 if metric is None else peak(dx) / reach
        before, moved = moved, seen
    return accepted
