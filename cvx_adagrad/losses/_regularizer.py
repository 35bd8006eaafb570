"""A learner's regulariser as a function."""

import contextlib
from typing import Any

import cvxpy as cp

from .._arrays import Array
from ..errors import InputError
from ..sets import like, parameters_of, substitute, variables_of
from ._tape import Tape, value_of


class Regularizer:
    """r(x) for an expression in one variable, at the values that its parameters have now."""

    def __init__(self, expression: cp.Expression) -> None:
        values = {id(p): like(p, cp.Constant(value_of(p))) for p in parameters_of(expression)}
        self._expression = substitute(expression, values)
        self._tape = Tape(self._expression)

    def __call__(self, x: Array) -> float:
        return self._tape.value(x)

    def expression(self, x: cp.Expression) -> cp.Expression:
        return substitute(self._expression, {id(variables_of(self._expression)[0]): x})

    def __reduce__(self) -> tuple[Any, ...]:
        return Regularizer, (self._expression,)


def as_regularizer(expression: cp.Expression | None, x: cp.Variable) -> Regularizer | None:
    """None also if only a solver could evaluate it, as with auxiliary variables or an indicator."""
    if expression is not None and list(map(id, variables_of(expression))) == [id(x)]:
        with contextlib.suppress(InputError):
            return Regularizer(expression)
    return None
