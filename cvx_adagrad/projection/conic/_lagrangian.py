"""The proximal method of multipliers, which converges from any start (Rockafellar, 1976).

It is the way out where an interior-point answer is too rough for Newton's method to take over.
"""

import math
from collections.abc import Iterator

import numpy as np

from ..._arrays import Array, peak
from ..cones import Jacobian
from ._linear import solve_saddle
from ._newton import balance
from ._problem import Problem, Solution

_ROUNDS, _EVALUATIONS = 14, 1_000


def approach(problem: Problem, start: Solution) -> Iterator[Solution]:
    """Ever better approximate solutions."""
    c, metric, u, z = problem.constraints, problem.metric, start.u, start.z
    factor = balance(problem, start)
    firmness = 1.0 if metric is None else factor * problem.softness
    give, ridge, before, budget = 1e-2, 1e-4 * firmness, math.inf, _EVALUATIONS
    for _ in range(_ROUNDS):
        subproblem = _Subproblem(problem, factor, give, max(ridge, 1e-13), u, z)
        u = subproblem.minimise()
        _, s, z, _ = subproblem.evaluate(u)
        z = z / factor
        yield Solution(u, s, z)
        budget -= subproblem.evaluations
        if budget < 0:
            return
        # The rounding error of z grows as 1 / give, so it shrinks only while the gap is slow to.
        gap = peak(c.A @ u + s - c.b)
        if gap > max(before / 10, 1e-13 * problem.size(u, z)):
            give = max(give / 10, 1e-9)
        ridge, before = ridge / 30, gap


class _Subproblem:
    """Minimise f(u) + ridge |u - centre|^2 / 2 + dist(b - A u - give z, cones)^2 / (2 give)."""

    def __init__(
        self, problem: Problem, factor: float, give: float, ridge: float, u: Array, z: Array
    ) -> None:
        self.problem, self.factor, self.give, self.centre = problem, factor, give, u
        self._roots = np.zeros(len(z))
        self.shifted = problem.constraints.b - give * factor * z
        self.ridge, self.evaluations = ridge, 0

    def evaluate(self, u: Array) -> tuple[Array, Array, Array, Jacobian]:
        c = self.problem.constraints
        self.evaluations += 1
        v = self.shifted - c.A @ u
        s, jacobian = c.cones.project(v, self._roots)
        z = (s - v) / self.give
        pull = self.factor * self.problem.gradient(u) + self.ridge * (u - self.centre)
        return pull + c.transpose @ z, s, z, jacobian

    def minimise(self) -> Array:
        c, u = self.problem.constraints, self.centre
        hessian, ridge = self.factor * self.problem.hessian, np.full(len(u), self.ridge)
        for _ in range(40):
            gradient, _, _, jacobian = self.evaluate(u)
            rows, slopes, signs = jacobian(c.dense)
            weights = signs * (1 - slopes) / self.give
            du, _ = solve_saddle(hessian, ridge, rows @ c.A, weights, gradient, 0 * weights)
            if not -np.inf < gradient @ du < 0:
                break
            length = self._step_length(u, du, float(gradient @ du))
            u = u + length * du
            if peak(du) <= max(1e-3 * peak(u - self.centre) * (length == 1), 1e-14 * peak(u)):
                break
        return u

    def _step_length(self, u: Array, du: Array, descent: float) -> float:
        """Near the minimum along du, from the slope, which rounding disturbs less than the value.

        The slope rises with the length, slowly at first and steeply past a new constraint. Secants
        through two points beyond the minimum follow the steep part; bisection guards them.
        """

        def slope(length: float) -> float:
            return float(self.evaluate(u + length * du)[0] @ du)

        low, high, rise = 0.0, 1.0, slope(1.0)
        guess = descent / (descent - rise) if rise > 0 else 1.0
        for _ in range(25):
            if not rise > -0.1 * descent:
                break
            if (value := slope(guess)) < 0:
                low, guess = guess, math.sqrt(guess * high)
                if high - low <= 1e-6 * high:
                    break
            else:
                secant = guess - value * (high - guess) / (rise - value) if rise > value else low
                high, rise = guess, value
                guess = secant * (1 + 1e-9) if secant > low else (low + high) / 2
        return high
