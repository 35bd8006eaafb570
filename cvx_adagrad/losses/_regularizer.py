"""A learner's regulariser as a function."""

import contextlib
from typing import Any

import cvxpy as cp

from .._arrays import Array
from ..errors import InputError
from ..sets import Variables, like, parameters_of, substitute, variables_of
from ._tape import Tape, value_of


class Regularizer:
    """r(x) for an expression in any of the variables, at its parameters' present values."""

    def __init__(self, expression: cp.Expression, variables: Variables) -> None:
        values = {id(p): like(p, cp.Constant(value_of(p))) for p in parameters_of(expression)}
        self._expression, self._variables = substitute(expression, values), variables
        self._tape = Tape(self._expression, variables)

    def __call__(self, x: Array) -> float:
        return self._tape.value(x)

    def expression(self, x: Variables) -> cp.Expression:
        return x.replacing(self._expression, self._variables)

    def times(self, factor: float) -> "Regularizer":
        return self if factor == 1 else Regularizer(factor * self._expression, self._variables)

    def __reduce__(self) -> tuple[Any, ...]:
        return Regularizer, (self._expression, self._variables)


def as_regularizer(expression: cp.Expression | None, x: Variables) -> Regularizer | None:
    """None if there is no regulariser, or if only a solver could evaluate it.

    That is so if it has auxiliary variables or an indicator, for example.
    """
    if expression is not None and x.holds(variables_of(expression)):
        with contextlib.suppress(InputError):
            return Regularizer(expression, x)
    return None
