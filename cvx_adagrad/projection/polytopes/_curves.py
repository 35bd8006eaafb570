"""Smooth convex constraints value(x) <= 0, with their first two derivatives."""

from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.special import wrightomega, xlogy

from ..._arrays import Array, norm


class Curve(Protocol):
    name: str
    bound: float
    positive: bool
    """Whether the slope is infinite at x_j = 0, which keeps x off it while the constraint binds."""

    @property
    def strict(self) -> bool:
        """Whether the function is strictly convex, by a clear margin."""

    def value(self, x: Array) -> float: ...

    def model(self, x: Array) -> tuple[float, Array, Array]:
        """The value, the gradient and the Hessian, which is a vector if it is diagonal."""

    def settle(self, x: Array, force: Array, weights: Array, price: float) -> Array:
        """A better point than x at which to take the model, given the other forces on it."""


class Quadratic:
    """|factor @ x + shift|^2 / 2 + linear @ x <= bound."""

    name = "quadratic"
    positive = False

    def __init__(self, factor: Array, shift: Array, linear: Array, bound: float) -> None:
        self.factor, self.shift, self.linear, self.bound = factor, shift, linear, bound
        hessian = factor.T @ factor
        diagonal = np.count_nonzero(hessian) == np.count_nonzero(hessian.diagonal())
        self._hessian = hessian.diagonal().copy() if diagonal else hessian

    @cached_property
    def strict(self) -> bool:
        values = self._hessian if self._hessian.ndim == 1 else np.linalg.eigvalsh(self._hessian)
        return bool(values.min() > 1e-8 * values.max())

    def value(self, x: Array) -> float:
        return self.model(x)[0]

    def model(self, x: Array) -> tuple[float, Array, Array]:
        image = self.factor.dot(x) + self.shift
        value = image.dot(image) / 2 + self.linear.dot(x) - self.bound
        return value, image.dot(self.factor) + self.linear, self._hessian

    def settle(self, x: Array, force: Array, weights: Array, price: float) -> Array:
        return x


class Entropy:
    """sum(scales * x log x) + linear @ x <= bound, with positive scales."""

    name = "entropy"
    positive = strict = True

    def __init__(self, scales: Array, linear: Array, bound: float) -> None:
        self.scales, self.linear, self.bound = scales, linear, bound
        self._slope_at_one = scales + linear

    def value(self, x: Array) -> float:
        return self.scales.dot(xlogy(x, x)) + self.linear.dot(x) - self.bound

    def model(self, x: Array) -> tuple[float, Array, Array]:
        logs = self.scales * np.log(x)
        value = (logs + self.linear).dot(x) - self.bound
        # Near 0 the curvature is cut off, which solvers need and `settle` makes up for.
        return value, logs + self._slope_at_one, self.scales / (x + 1e-9 * norm(x))

    def settle(self, x: Array, force: Array, weights: Array, price: float) -> Array:
        # Newton's method overshoots on a logarithm. So each coordinate solves its own equation,
        # weights (new - x) + force + price * gradient(new) = 0, through omega + log(omega) = z.
        spread = price * self.scales / weights
        z = (x - (force + price * self._slope_at_one) / weights) / spread - np.log(spread)
        return np.maximum(wrightomega(z) * spread, 1e-22 * norm(x))
