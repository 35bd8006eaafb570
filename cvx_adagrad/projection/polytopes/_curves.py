"""Smooth convex constraints, with their first two derivatives."""

from functools import cached_property

import numpy as np

from ..._arrays import EPS, Array


class Curve:
    """A smooth convex function of x is at most `bound`."""

    name: str
    bound: float

    @cached_property
    def strict(self) -> bool:
        """Whether the function is strictly convex, by a clear margin."""
        return True

    def model(self, x: Array) -> tuple[float, Array, Array]:
        """The excess over the bound, the gradient, and the Hessian: a vector if it is diagonal."""
        raise NotImplementedError

    def excess(self, x: Array) -> float:
        return self.model(x)[0]

    def holds(self, x: Array) -> bool:
        return self.excess(x) <= 4 * EPS * abs(self.bound)


class Quadratic(Curve):
    """|factor @ x + shift|^2 / 2 + linear @ x <= bound."""

    name = "quadratic"

    def __init__(self, factor: Array, shift: Array, linear: Array, bound: float) -> None:
        self.factor, self.shift, self.linear, self.bound = factor, shift, linear, bound
        hessian = factor.T @ factor
        diagonal = np.count_nonzero(hessian) == np.count_nonzero(hessian.diagonal())
        self._hessian = hessian.diagonal().copy() if diagonal else hessian

    @cached_property
    def strict(self) -> bool:
        values = self._hessian if self._hessian.ndim == 1 else np.linalg.eigvalsh(self._hessian)
        return bool(values.min() > 1e-8 * values.max())

    def model(self, x: Array) -> tuple[float, Array, Array]:
        image = self.factor.dot(x) + self.shift
        excess = image.dot(image) / 2 + self.linear.dot(x) - self.bound
        return excess, image.dot(self.factor) + self.linear, self._hessian
