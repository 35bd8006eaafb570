"""A learner's regulariser as a function."""

import contextlib
from typing import Any

import cvxpy as cp

from .._arrays import Array
from ..errors import InputError
from ._expression import frozen
from ._tape import Tape


class Regularizer:
    """r(x) for an expression in one variable, at the values that its parameters have now."""

    def __init__(self, expression: cp.Expression) -> None:
        self._expression = frozen(expression, expression.variables()[0])
        self._tape = Tape(self._expression)

    def __call__(self, x: Array) -> float:
        return self._tape.value(x)

    def expression(self, x: cp.Expression) -> cp.Expression:
        return frozen(self._expression, x)

    def __reduce__(self) -> tuple[Any, ...]:
        return Regularizer, (self._expression,)


def as_regularizer(expression: cp.Expression | None, x: cp.Variable) -> Regularizer | None:
    """None also if only a solver could evaluate it, as with auxiliary variables or an indicator."""
    if expression is not None and [v.id for v in expression.variables()] == [x.id]:
        with contextlib.suppress(InputError):
            return Regularizer(expression)
    return None
