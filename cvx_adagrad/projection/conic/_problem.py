"""The problem that the general route solves, and the residuals that decide whether it has."""

import copy
import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._arrays import Array, Indices, Matrix, peak
from ...metrics import Diagonal, Metric
from .._form import add_up
from ..cones import Product

# Below these, dense products beat the overhead of scipy.sparse.
_DENSE_ENTRIES, _DENSE_ROWS = 20_000, 500


class Constraints:
    """{u: b - A u in cones}, with rows and columns in the units of x = u[at]."""

    def __init__(self, A: Matrix, b: Array, cones: Product, at: Indices) -> None:
        self.b, self.offsets, self.cones, self.at = b, cones.block_peaks(b), cones, at
        self.by_columns, (m, n) = sp.csc_array(A), A.shape
        small = n * max(m, n) <= _DENSE_ENTRIES or self.by_columns.nnz > 0.25 * n * max(m, n)
        self.dense: bool = small and m <= _DENSE_ROWS
        self.A = self.by_columns.toarray(order="C") if self.dense else sp.csr_array(A)
        self.transpose = self.A.T

    def with_offsets(self, b: Array) -> "Constraints":
        moved = copy.copy(self)
        moved.b, moved.offsets = b, self.cones.block_peaks(b)
        return moved

    def scatter(self, v: Array) -> Array:
        """The adjoint of u -> u[at]."""
        return add_up(self.at, v, self.A.shape[1])


class Solution(NamedTuple):
    """A point u, with a slack s in the cones and a multiplier z in their duals."""

    u: Array
    s: Array
    z: Array
    roots: Array | None = None  # where the cones' own equations ended, for a warm start


class Residuals(NamedTuple):
    """How far a point is from optimal, relative to the size of the data.

    All three are free of the units of x, of H and of each constraint.
    """

    primal: float
    """The violation of the constraints."""
    dual: float
    """The gradient of the Lagrangian."""
    complementarity: float
    """How far the multipliers are from being normal to the constraints at the point."""


class Problem:
    """Minimise (x - y)' H (x - y) / 2 + cost @ u over the constraints.

    H has largest eigenvalue 1. Without it the objective is linear, and y only hints at the size.
    """

    def __init__(
        self, constraints: Constraints, y: Array, metric: Metric | None, cost: Array | None = None
    ) -> None:
        self.constraints, self.y, self.metric, self.cost = constraints, y, metric, cost
        # Under an ill-conditioned H the whole gradient may be tiny. Solvers may magnify the
        # objective up to 1 / softness, which brings the smallest eigenvalue to 1e-4.
        self.softness = 1.0 if metric is None else min(1.0, 1e4 * metric.smallest)
        offsets = constraints.offsets
        least = float(offsets[offsets > 0].min()) if offsets.any() else 1.0
        self.reach = peak(y) or 1e-3 * least  # the size of the data
        self._least_size = min(1e-4 * self.reach, 1e2 * peak(offsets) or math.inf)

    def gradient(self, u: Array) -> Array:
        if self.metric is None:
            assert self.cost is not None
            return self.cost
        pull = self.constraints.scatter(self.metric.apply(u[self.constraints.at] - self.y))
        return pull if self.cost is None else pull + self.cost

    @cached_property
    def hessian(self) -> Array:
        """Over the columns of x alone: a vector if it is diagonal, else a matrix."""
        at = self.constraints.at
        visible = int(at.max()) + 1
        if self.metric is None:
            return np.zeros(visible)
        if isinstance(self.metric, Diagonal):
            return add_up(at, self.metric.weights, visible)
        if visible == len(at):
            return self.metric.array()
        pairs = (at[:, None] * visible + at).ravel()
        return add_up(pairs, self.metric.array().ravel(), visible**2).reshape(visible, visible)

    def size(self, u: Array, z: Array) -> float:
        """The length against which feasibility is judged: that of x, unless x is near 0."""
        c = self.constraints
        return max(peak(u[c.at]), self._least_size, 1e-2 * peak(c.offsets[z != 0]))

    def errors(
        self, size: float, gradient: Array, at: Solution, gap: Array, force: Array
    ) -> tuple[float, float]:
        """The relative sizes of gap = A u + s - b and of force = gradient + A' z.

        A diverging method inflates z and the auxiliary variables, so they may excuse only little.
        """
        c, pull = self.constraints, self.pull(size, gradient)
        terms = size + c.offsets
        if peak(at.u) > 30 * size:
            terms += np.minimum(c.cones.block_peaks(abs(c.A) @ abs(at.u)), peak(c.offsets))
        return peak(gap / terms), peak(force) / (pull + min(1e-2 * peak(at.z), 1e3 * pull))

    def duality_gap(
        self, size: float, gradient: Array, at: Solution, gap: Array, force: Array
    ) -> float:
        """The relative error in the objective that the two residuals can hide.

        It is large where z grows without bound, as when constraints only touch; and where u does,
        as when a linear objective has no minimum.
        """
        hidden = float(abs(at.z) @ abs(gap))
        if self.metric is not None:
            return (
                hidden
                / max(peak(at.u[self.constraints.at]), self.reach)
                / self.pull(size, gradient)
            )
        terms = abs(gradient) @ abs(at.u) + peak(gradient) * max(
            self.reach, self.size(0 * at.u, at.z)
        )
        return (hidden + abs(float(force @ at.u))) / float(terms)

    def pull(self, size: float, gradient: Array) -> float:
        """The size of the terms in the objective's gradient."""
        return peak(gradient) + (0.0 if self.metric is None else max(size, self.reach))

    def residuals(self, at: Solution) -> Residuals:
        """The residuals of the point u and the multiplier z, recomputed from the data."""
        c, gradient, size = self.constraints, self.gradient(at.u), self.size(at.u, at.z)
        slack, force = c.b - c.A @ at.u, gradient + c.transpose @ at.z
        pushed = slack - at.z * min(1.0, size / (peak(at.z) or 1.0))
        (primal, dual), (mismatch, _) = (
            self.errors(size, gradient, at, c.cones.project(v)[0] - slack, force)
            for v in (slack, pushed)
        )
        return Residuals(primal, dual, mismatch)
