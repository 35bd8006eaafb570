"""Smooth convex constraints, with their first two derivatives."""

import math
from functools import cached_property

import numpy as np

from ..._arrays import EPS, Array, peak


class Curve:
    """A smooth convex function of x is at most `bound`."""

    name: str
    bound: float

    takes_ties = True
    """False if it has nearly flat parts, where small steps do not show that a tie is resolved."""

    @cached_property
    def strict(self) -> bool:
        """Whether the function is strictly convex, by a clear margin."""
        return self.takes_ties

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


class SumOfTerms(Curve):
    """A sum of convex terms in the entries of factor @ x + shift is at most 1.

    The sum is put through a root or a logarithm, which makes it nearly linear from afar. What that
    adds to the Hessian lies along the gradient, which the tangent fixes, and is left out.
    """

    takes_ties = False

    def __init__(self, factor: Array, shift: Array) -> None:
        self.factor, self.shift = factor, shift
        separate = np.count_nonzero(factor, axis=1).max() <= 1
        self._squares = factor**2 if separate else None

    def model(self, x: Array) -> tuple[float, Array, Array]:
        value, slopes, bends = self._outer(self.factor.dot(x) + self.shift)
        if self._squares is None:
            hessian = (self.factor.T * bends).dot(self.factor)
        else:
            hessian = bends.dot(self._squares)
        return value - self.bound, slopes.dot(self.factor), hessian

    def _outer(self, entries: Array) -> tuple[float, Array, Array]:
        raise NotImplementedError


class LogSumExp(SumOfTerms):
    name, bound = "log-sum-exp", 0.0

    def _outer(self, entries: Array) -> tuple[float, Array, Array]:
        top = entries.max()
        terms = np.exp(entries - top)
        total = terms.sum()
        shares = terms / total
        return top + math.log(total), shares, shares


class PNorm(SumOfTerms):
    """For p > 2 only. Below that, the curvature at 0 is infinite."""

    name, bound = "p-norm", 1.0

    def __init__(self, factor: Array, shift: Array, p: float) -> None:
        super().__init__(factor, shift)
        self.p = p

    def _outer(self, entries: Array) -> tuple[float, Array, Array]:
        top = peak(entries)
        if top == 0:
            return 0.0, entries, entries
        length = top * (abs(entries / top) ** self.p).sum() ** (1 / self.p)
        unit = entries / length
        bends = abs(unit) ** (self.p - 2)
        return length, unit * bends, bends * ((self.p - 1) / length)
