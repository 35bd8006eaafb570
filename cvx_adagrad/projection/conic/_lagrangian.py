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


def approach(problem: Problem, start: Solution) -> Iterator[Solution]:
    """Ever better approximate solutions."""
    u, z, factor = start.u, start.z, balance(problem, start)
    for give in np.logspace(-2, -8, 13).tolist() + [1e-8] * 3:
        subproblem = _Subproblem(problem, factor, give, u, z)
        u = subproblem.minimise()
        _, s, z, _ = subproblem.evaluate(u)
        z = z / factor
        yield Solution(u, s, z)


class _Subproblem:
    """Minimise f(u) + ridge |u - centre|^2 / 2 + dist(b - A u - give z, cones)^2 / (2 give)."""

    def __init__(self, problem: Problem, factor: float, give: float, u: Array, z: Array) -> None:
        self.problem, self.factor, self.give, self.centre = problem, factor, give, u
        self.shifted = problem.constraints.b - give * factor * z
        self.ridge = max(1e-2 * give * factor, 1e-13)

    def evaluate(self, u: Array) -> tuple[Array, Array, Array, Jacobian]:
        c = self.problem.constraints
        v = self.shifted - c.A @ u
        s, jacobian = c.cones.project(v)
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
