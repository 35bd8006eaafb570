"""Detect a regulariser that an auxiliary variable makes unbounded below, even for bounded x."""

import contextlib
import math

import cvxpy as cp
import numpy as np

from .._arrays import peak
from ..errors import ProjectionError, UnboundedSetError
from ._compiler import Compiler
from ._declaration import Declaration
from ._tree import variables_of


def refuse_unbounded_regularizer(compiler: Compiler) -> None:
    """Raise if the regulariser is shown to have no lower bound on a bounded part of the set."""
    declaration = compiler.declaration
    variables, r = declaration.variables, declaration.regularizer
    if r is None or r.is_nonneg() or variables.holds(variables_of(r)):
        return
    with contextlib.suppress(ProjectionError):
        point, level = compiler.nonempty().start, cp.Variable()
        near = cp.abs(variables.vector() - point) <= (peak(point) or 1.0)
        values = Compiler(Declaration(level, [*declaration.constraints, near, r <= level]))
        if values.current().support(-np.ones(1)) == math.inf:
            raise UnboundedSetError(
                "There is no minimiser: `regularizer` is unbounded below, as an auxiliary variable "
                "in it can run off for ever. Bound that variable in the set's constraints."
            ) from None
