"""What all learners share: a set, a point and a count of rounds."""

import math

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Array, norm, peak
from .._inputs import as_point
from ..errors import InputError, InputTypeError
from ..metrics import Diagonal, Metric
from ..sets import ConvexSet, Projection

_START_TOLERANCE = 1e-6  # admits a start that was stored as float32


class Learner:
    """Plays a point of K, is told a gradient, and moves."""

    def __init__(
        self, K: ConvexSet, x0: ArrayLike | None, regularizer: cp.Expression | None = None
    ) -> None:
        if not isinstance(K, ConvexSet):
            raise InputTypeError(f"`K` must be a ConvexSet, not {type(K).__name__}.")
        self._K, self._shape = K, K.shape
        self._projector = K.projector(regularizer)
        self._x = K.geometry.nearest_origin if x0 is None else _start(K, x0)
        self._t = 0

    @property
    def K(self) -> ConvexSet:
        return self._K

    @property
    def x(self) -> Array:
        """The point to play."""
        return self._x.reshape(self._shape).copy()

    @property
    def t(self) -> int:
        """The number of rounds done."""
        return self._t

    def step(self, g: ArrayLike) -> Array:
        """Take the (sub)gradient at `x`, and return the next point.

        A step that raises leaves the learner as it was.
        """
        self._x = self._next_point(as_point(g, self._shape, "g"))
        self._t += 1
        return self._x.reshape(self._shape).copy()

    def explain(self) -> Projection:
        """The last step's projection: its route, residuals and multipliers."""
        projection = self._projector.explain()
        if projection is None:
            raise InputError("There is no projection to explain yet. Call `step` first.")
        return projection

    def _next_point(self, g: Array) -> Array:
        """Project first, and only then record anything."""
        raise NotImplementedError

    def _descend(self, move: Array, metric: Metric, penalty: float = 0.0) -> Array:
        y = self._x - move
        if not math.isfinite(norm(y)):
            raise InputError("The step overflows. Use a smaller step size, or rescale `g`.")
        return self._projector.project(y, metric, penalty)


def _start(K: ConvexSet, x0: ArrayLike) -> Array:
    point = as_point(x0, K.shape, "x0").copy()
    nearest, _ = K.geometry.project(point, Diagonal(np.ones(len(point))), {})
    if K.contains(x0, _START_TOLERANCE):
        return nearest
    broken = [str(i) for i, binds in enumerate(K.explain(x0).binding) if binds]
    cause = f"constraint {', '.join(broken)}" if broken else "the variable's attributes or domain"
    raise InputError(
        f"`x0` is outside the set by {peak(nearest - point):.3g}: see {cause}. Pass a point of the "
        "set, such as `K.project(x0)`, or leave `x0` out."
    )
