"""Separable quadratic terms of a regulariser, which need no cone: they add to the metric."""

from typing import NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression

from .._arrays import Array
from ..metrics import Diagonal, Metric
from ..projection import separable_cost
from ._compiler import Compiler
from ._declaration import Declaration
from ._tree import parameters_of, variables_of


class Ridge(NamedTuple):
    """sum(curvature * x^2) / 2 + slope @ x."""

    curvature: Array
    slope: Array

    def fold(self, y: Array, metric: Metric, penalty: float) -> tuple[Array, Metric] | None:
        """y' and H' with |x - y'|_H'^2 = |x - y|_H^2 + 2 penalty * ridge, up to a constant.

        None if H is full and the curvature is not uniform, as H' would need a new decomposition.
        """
        extra, gradient = penalty * self.curvature, penalty * (self.curvature * y + self.slope)
        if isinstance(metric, Diagonal):
            weights = metric.weights + extra
            return y - gradient / weights, Diagonal(weights)
        if np.count_nonzero(extra != extra[0]):
            return None
        total = metric.shifted(extra[0])
        return y - total.solve_anywhere(gradient), total


def split_ridge(compiler: Compiler) -> tuple[Ridge, Compiler] | None:
    """The regulariser's ridge terms, if it has any, and the set without them."""
    variables, regularizer = compiler.declaration.variables, compiler.declaration.regularizer
    if regularizer is None:
        return None
    ridges, rest = [], []
    for term in regularizer.args if isinstance(regularizer, AddExpression) else [regularizer]:
        alone = (own := variables_of(term)) and variables.holds(own) and not parameters_of(term)
        ridge = None
        if alone and term.is_quadratic():
            ridge = separable_cost(
                Compiler(Declaration(variables.declared, (), term)).current().form
            )
        if ridge is not None:
            ridges.append(ridge)
        elif not term.is_constant():
            rest.append(term)
    if not ridges or (
        rest and not any(variables.holds([v]) for term in rest for v in variables_of(term))
    ):
        return None
    return Ridge(*np.sum(ridges, axis=0)), compiler.with_regularizer(cp.sum(rest) if rest else None)
