"""The running sums and the diameter from which regret bounds are computed."""

import math
from typing import NamedTuple

import numpy as np

from .._arrays import Array, norm, peak
from .._loops import axpy, dot
from .._native import Index, Input, entry
from ..errors import InputError, UnboundedSetError
from ..sets import ConvexSet, as_set

EVERYWHERE = np.empty(0, np.uint32)  # passed as the positions of a dense gradient
_ROUNDING = 1e-13  # relative margin, so that a tight bound still holds in floating point


class Tally(NamedTuple):
    """Sums over rounds: of the gradients g, of <g, x>, and of |<g, x>|."""

    gradients: Array
    inner: float = 0.0
    magnitude: float = 0.0

    def including(self, g: Array, x: Array) -> "Tally":
        gradients = self.gradients.copy()
        inner = add_gradient(gradients, EVERYWHERE, g, x)
        return Tally(gradients, self.inner + inner, self.magnitude + abs(inner))

    def certificate(self, K: ConvexSet) -> float:
        """The linearized regret: the maximum over u in K of the sum of <g, x - u>."""
        self.check()
        return self.above(-K._geometry.support(-self.gradients))

    def above(self, least: float) -> float:
        """The sum of <g, x> minus `least`, plus a margin for rounding."""
        if least == -math.inf:
            raise UnboundedSetError(
                "The set is unbounded against the sum of the gradients, so there is no regret "
                "bound. Bound the set, or use `regret` with a comparator."
            )
        return self.inner - least + _ROUNDING * (self.magnitude + abs(least))

    def check(self) -> None:
        if not (math.isfinite(self.magnitude) and np.isfinite(self.gradients).all()):
            raise InputError("The sum of the gradients overflows, so there is no regret bound.")


@entry
def add_gradient(total: Array, at: Index, g: Input, x: Input) -> float:
    """Add g to `total`, and return <g, x>. A sparse g has its entries at at[:len(g)]."""
    if len(g) == len(x) and not len(at):
        axpy(1.0, g, total)
        return dot(g, x)
    inner = 0.0
    for k in range(len(g)):
        total[at[k]] += g[k]
        inner += g[k] * x[at[k]]
    return inner


def diameter(K: ConvexSet, metric: str) -> float:
    """D in the regret bound: the bounding box's longest side for "diagonal", else its diagonal."""
    if not as_set(K).is_bounded():
        raise UnboundedSetError(
            "The set is unbounded, so there is no regret bound, nor an eta='worst-case' from it."
        )
    lower, upper = K._geometry.bounding_box
    return peak(upper - lower) if metric == "diagonal" else norm(upper - lower)
