"""An entropy constraint, whose infinite slope at 0 needs care."""

import math

import numpy as np
from scipy.special import wrightomega, xlogy

from ..._arrays import Array, norm
from .._route import Memory
from ._curves import Curve
from ._program import Program
from ._workspace import Workspace


class Entropy(Curve):
    """sum(scales * x log x) + linear @ x <= bound, with positive scales."""

    name = "entropy"

    def __init__(self, scales: Array, linear: Array, bound: float) -> None:
        self.scales, self.linear, self.bound = scales, linear, bound
        self._slope_at_one = scales + linear

    def excess(self, x: Array) -> float:
        return self.scales.dot(xlogy(x, x)) + self.linear.dot(x) - self.bound

    def model(self, x: Array) -> tuple[float, Array, Array]:
        logs = self.scales * np.log(x)
        excess = (logs + self.linear).dot(x) - self.bound
        # Near 0 the curvature is cut off, which solvers need and `settle` makes up for.
        return excess, logs + self._slope_at_one, self.scales / (x + 1e-9 * norm(x))

    def settle(self, x: Array, force: Array, weights: Array, price: float) -> Array:
        """Solve weights (new - x) + force + price * gradient(new) = 0 for each coordinate alone."""
        spread = price * self.scales / weights
        z = (x - (force + price * self._slope_at_one) / weights) / spread - np.log(spread)
        return np.maximum(wrightomega(z) * spread, 1e-22 * norm(x))  # omega + log(omega) = z


class Positivity:
    """Keeps the iterates of one solve positive, as Newton's method overshoots on a logarithm."""

    def __init__(self, entropy: Entropy, plain: Program, memory: Memory) -> None:
        self._entropy, self._plain, self._memory = entropy, plain, memory
        self._binds, self._price = False, 0.0
        self._x: Array | None = None

    def place(self, x: Array, multipliers: Array, price: float) -> tuple[Array, Array, float]:
        """The iterate at which to take the next model, with a positive price.

        A price of 0 means that the constraint does not bind and x is the answer; NaN, a failure.
        """
        entropy, plain = self._entropy, self._plain
        if price <= 0 and not self._binds:
            relaxed = Workspace.of(self._memory, "relaxed", plain.polytope).solve(plain)
            if relaxed is None:
                return x, multipliers, math.nan
            (x, multipliers), self._binds = relaxed, True
            if entropy.holds(x):
                return x, multipliers, 0.0
        if price <= 0:  # at first, one at which the curve bends a tenth as much as the objective
            price = (
                self._price / 10 or 0.1 * (plain.diagonal.sum() / entropy.scales.sum()) * x.mean()
            )
        if self._x is None or self._price / 3 < price < 3 * self._price:
            x = entropy.settle(x, plain.force(x, multipliers), plain.diagonal, price)
        else:  # the multipliers are still too rough for that
            x = np.maximum(x, self._x / 10)
        self._x, self._price = x, price
        return x, multipliers, price or math.nan
