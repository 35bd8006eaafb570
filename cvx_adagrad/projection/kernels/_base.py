"""What the kernels share."""

import numpy as np

from ..._arrays import Array, Indices, Mask, clip
from ...metrics import Diagonal, Metric
from .._route import Memory


class Kernel:
    """A set onto which the projection in a diagonal metric has a closed form."""

    name: str

    def project(self, y: Array, metric: Metric, penalty: float, memory: Memory) -> Array | None:
        if type(metric) is not Diagonal:
            return None
        return (self.tied if metric.singular else self.nearest)(y, metric.weights)

    def nearest(self, y: Array, weights: Array) -> Array:
        """The projection under positive weights."""
        raise NotImplementedError

    def tied(self, y: Array, weights: Array) -> Array:
        """The minimiser nearest y, where some weights are zero."""
        raise NotImplementedError

    def support(self, direction: Array) -> float:
        raise NotImplementedError

    def bounding_box(self) -> tuple[Array, Array]:
        raise NotImplementedError


class Budget(Kernel):
    """A set whose coordinates draw on one budget: a sum of convex terms is bounded."""

    def given(self, x: Array, free: Mask) -> tuple["Budget", bool]:
        """The set left to the free coordinates when the rest are as in x, and if it has points.

        A set that is empty comes back as its cheapest point.
        """
        raise NotImplementedError

    def cheapest(self, y: Array) -> Array:
        """Of the points that use the least budget, the nearest to y."""
        raise NotImplementedError

    def unbudgeted(self, y: Array) -> Array:
        """The projection if the budget did not count."""
        return y.copy()

    def tied(self, y: Array, weights: Array) -> Array:
        # Weightless coordinates give way first. The others move only once those are spent.
        weightless, x = weights == 0, self.unbudgeted(y)
        rest, enough = self.given(x, weightless)
        if enough:
            x[weightless] = rest.nearest(y[weightless], np.ones(np.count_nonzero(weightless)))
        else:
            x[weightless], live = self.cheapest(y)[weightless], ~weightless
            if live.any():
                x[live] = self.given(x, live)[0].nearest(y[live], weights[live])
        return x


class Partial(Kernel):
    """A kernel on some coordinates and bounds on the others, as with a free intercept."""

    def __init__(self, kernel: Kernel, covered: Indices, lower: Array, upper: Array) -> None:
        self.kernel, self.covered, self.lower, self.upper = kernel, covered, lower, upper
        self.name = kernel.name

    def nearest(self, y: Array, weights: Array) -> Array:
        x, weights = clip(y, self.lower, self.upper), weights[self.covered]
        solve = self.kernel.nearest if weights.all() else self.kernel.tied
        x[self.covered] = solve(y[self.covered], weights)
        return x

    tied = nearest

    def support(self, direction: Array) -> float:
        rest = direction.copy()
        rest[self.covered] = 0
        inner = self.kernel.support(direction[self.covered])
        return inner + box_support(rest, self.lower, self.upper)

    def bounding_box(self) -> tuple[Array, Array]:
        lower, upper = self.lower.copy(), self.upper.copy()
        lower[self.covered], upper[self.covered] = self.kernel.bounding_box()
        return lower, upper


def box_corner(direction: Array, lower: Array, upper: Array) -> Array:
    """The bound that the direction points to, and 0 where the direction is 0."""
    return np.where(direction > 0, upper, np.where(direction < 0, lower, 0.0))


def box_support(direction: Array, lower: Array, upper: Array) -> float:
    return float((direction * box_corner(direction, lower, upper)).sum())
