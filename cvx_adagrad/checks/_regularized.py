"""A set with a regulariser, and the simpler problems that it is made of."""

import math
from functools import cached_property

import cvxpy as cp
import numpy as np

from .._arrays import Array
from ..errors import ProjectionError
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
        self._bare = K.geometry
        self.domain = _within_domain(K, r)

    def prox(self, y: Array, metric: Metric, penalty: float = 1.0) -> Array | None:
        """The minimiser over K of |x - y|_H^2 / 2 + penalty r(x), or None if it is not verified."""
        return _prox(self.geometry, y, metric, penalty)

    def unconstrained(self, y: Array, metric: Metric, penalty: float = 1.0) -> Array | None:
        """`prox` without K's constraints."""
        return None if self._alone is None else _prox(self._alone, y, metric, penalty)

    def without_regularizer(self, y: Array, metric: Metric) -> Array | None:
        """The projection onto all of K."""
        return _prox(self._bare, y, metric, 0.0)

    def value(self, x: Array) -> float:
        """r at a point of its domain. NaN if that takes a solve, as with auxiliary variables."""
        variable = self.K.variable
        with using_cvxpy():
            at_x = substitute(self.r, {id(variable): cp.Constant(x.reshape(variable.shape))})
            if variables_of(at_x) or not at_x.is_constant():
                return math.nan
            return np.asarray(at_x.value, float).item()

    @cached_property
    def _alone(self) -> Geometry | None:
        variable = self.K.variable
        shared = {id(v) for constraint in self.K.constraints for v in variables_of(constraint)}
        if any(id(v) in shared and v is not variable for v in variables_of(self.r)):
            return None  # r means nothing without the constraints on its auxiliary variables
        return _geometry(ConvexSet(variable), self.r)


def _geometry(K: ConvexSet, r: cp.Expression) -> Geometry:
    return K.projector(r).compiled.current().geometry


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
    if not conditions or not any(v is K.variable for c in constraints for v in variables_of(c)):
        return K
    return ConvexSet(K.variable, constraints)
