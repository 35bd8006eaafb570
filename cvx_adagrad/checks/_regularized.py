"""A set with a regulariser, and the simpler problems that it is made of."""

import contextlib
import math
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from .._arrays import Array
from ..errors import InputError, ProjectionError
from ..losses import Expression
from ..metrics import Metric
from ..projection import Geometry
from ..sets import ConvexSet, substitute, using_cvxpy, variables_of, walk


class Regularized:
    """K and r, at the values that their parameters have now.

    Attributes
    ----------
    domain : ConvexSet
        The part of K in the closure of r's domain.
    """

    def __init__(self, K: ConvexSet, r: cp.Expression) -> None:
        self.K, self.r, self.geometry = K, r, _geometry(K, r)
        self._set_geometry = K._geometry
        self.domain = _within_domain(K, r)

    def prox(self, y: Array, metric: Metric, penalty: float = 1.0) -> Array | None:
        """The minimiser over K of |x - y|_H^2 / 2 + penalty r(x), or None if it is not verified."""
        return _prox(self.geometry, y, metric, penalty)

    def unconstrained(self, y: Array, metric: Metric, penalty: float = 1.0) -> Array | None:
        """`prox` without K's constraints."""
        return (
            None
            if self._unconstrained_geometry is None
            else _prox(self._unconstrained_geometry, y, metric, penalty)
        )

    def without_regularizer(self, y: Array, metric: Metric) -> Array | None:
        """The projection onto all of K."""
        return _prox(self._set_geometry, y, metric, 0.0)

    def value(self, x: Array) -> float:
        """r at a point of its domain. NaN if that takes a solve, as with auxiliary variables."""
        pairs = zip(self.K._unknowns.leaves, self.K._space.views(x.copy()), strict=True)
        # Some atoms refuse a matrix that is not quite Hermitian.
        with using_cvxpy(), contextlib.suppress(ValueError):
            at_x = substitute(self.r, {id(leaf): cp.Constant(value) for leaf, value in pairs})
            if at_x.is_constant() and not variables_of(at_x):
                return float(np.asarray(at_x.value).real.item())
        return math.nan

    def subgradients(self, points: list[Array]) -> list[Any] | None:
        """A subgradient of r at each point. None if a point has none, or if one takes a solve."""
        try:
            loss = Expression(self.r, rounds=1).on(self.K)
            return [loss.observe(0, x)[1] for x in points]
        except InputError:
            return None

    @cached_property
    def _unconstrained_geometry(self) -> Geometry | None:
        K = self.K
        shared = {id(v) for constraint in K.constraints for v in variables_of(constraint)}
        if not K._unknowns.holds(v for v in variables_of(self.r) if id(v) in shared):
            return None  # r means nothing without the constraints on its auxiliary variables
        return _geometry(ConvexSet(K.variable), self.r)


def _geometry(K: ConvexSet, r: cp.Expression) -> Geometry:
    return K._projector(r).compiler.current()


@np.errstate(all="ignore")  # the inputs are extreme, and each answer is verified
def _prox(geometry: Geometry, y: Array, metric: Metric, penalty: float) -> Array | None:
    if metric.singular:
        return None
    try:
        return geometry.project(y, metric, penalty=penalty, general=True)
    except ProjectionError:
        return None


def _within_domain(K: ConvexSet, r: cp.Expression) -> ConvexSet:
    with using_cvxpy():
        # CVXPY cannot list the domain of an expression that holds an indicator.
        indicators = [node for node in walk(r) if isinstance(node, cp.transforms.indicator)]
        rest = substitute(r, {id(node): cp.Constant(0.0) for node in indicators})
        stated = [*rest.domain, *(c for node in indicators for c in node.args)]
        # A condition that is not convex, such as |x| >= 0 under a power, holds everywhere.
        conditions = [c for c in stated if variables_of(c) and c.is_dcp()]
    constraints = [*K.constraints, *conditions]
    involved = (v for constraint in constraints for v in variables_of(constraint))
    if not conditions or not any(K._unknowns.holds([v]) for v in involved):
        return K
    return ConvexSet(K.variable, constraints)
