"""Losses written in CVXPY."""

import copy
import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Array, norm
from .._inputs import as_count
from ..errors import InputError, InputTypeError
from ..sets import ConvexSet, check_convex_scalar, describe
from ._loss import Form, Gradient, Loss, finite, undefined
from ._rows import Rows, as_rows
from ._tape import Tape, substitute, value_of


class Expression(Loss):
    """f_t(x) = a convex CVXPY expression, with its parameters set to row t of their data.

    Subgradients are found for you, also at kinks. The values of your variable and parameters are
    never changed. A parameter without rows counts with the value it has when a run starts.

    Parameters
    ----------
    expression : cvxpy.Expression
        Scalar and convex, in the set's variable alone.
    data : dict
        From each ``cp.Parameter`` to its values, one row a round.
    rounds : int, optional
        The number of rounds, where there are no data.

    Examples
    --------
    >>> x, a, b = cp.Variable(2), cp.Parameter(2), cp.Parameter()
    >>> len(Expression(cp.abs(a @ x - b), {a: [[1, 0], [1, 1], [0, 2]], b: [1, 0, 1]}))
    3
    """

    def __init__(
        self,
        expression: cp.Expression,
        data: Mapping[cp.Parameter, ArrayLike] | None = None,
        rounds: int | None = None,
    ) -> None:
        _check_expression(expression)
        if not isinstance(data, Mapping | None):
            raise InputTypeError(
                f"`data` must be a dict from parameters to their rows, not {type(data).__name__}."
            )
        self._expression, self._fed = expression, list(data or {})
        self._data = [_rows_for(p, rows, expression) for p, rows in (data or {}).items()]
        counts = {f"`{p.name()}`": r.rounds for p, r in zip(self._fed, self._data, strict=True)}
        if rounds is not None:
            counts["`rounds`"] = as_count(rounds, "rounds")
        if len(set(counts.values())) != 1:
            found = ", ".join(f"{name} gives {count}" for name, count in counts.items())
            raise InputError(f"There must be one number of rounds: {found or 'pass `rounds`'}.")
        self._count = max(counts.values())
        self._label()

    def _label(self) -> None:
        size = self._expression.variables()[0].size
        self.index = next((r.labels for r in self._data if r.labels is not None), None)
        named = (r.columns for r in self._data if r.columns is not None and len(r.columns) == size)
        self.columns = next(named, None)

    def __getstate__(self) -> dict[str, Any]:
        """A copy lays out a tape of its own."""
        return {name: value for name, value in vars(self).items() if name != "_tape"}

    @cached_property
    def _tape(self) -> Tape:
        return Tape(self._expression, self._fed)

    @property
    def form(self) -> Form:
        return "smooth" if self._tape.smooth else "kinked"

    def __len__(self) -> int:
        return self._count

    def _take(self, rounds: slice) -> Self:
        part = copy.copy(self)
        part._data = [rows.take(rounds) for rows in self._data]
        part._count = len(range(self._count)[rounds])
        part._label()
        return part

    def on(self, K: ConvexSet) -> Self:
        # A copy of the set has a variable of its own, which stands in for ours.
        (variable,) = self._expression.variables()
        auxiliary = (v for c in K.constraints for v in c.variables() if v is not K.variable)
        if variable.shape != K.shape or any(v is variable for v in auxiliary):
            raise InputError(
                f"The `expression` is in {variable.name()} of shape {variable.shape}, but the "
                f"set's variable is {K.variable.name()} of shape {K.shape}."
            )
        fed = {id(p) for p in self._fed}
        if shared := [p.name() for p in K.parameters if id(p) in fed]:
            raise InputError(
                f"The parameter {shared[0]} is also in the set, which rows do not reach. Give the "
                "set a parameter of its own, and change it in the `callback` of `run`."
            )
        ready = copy.copy(self)
        ready._expression = frozen(self._expression, variable, keep=fed)
        return ready

    def observe(self, t: int, x: Array) -> tuple[float, Gradient]:
        value, g = self._tape.value_and_gradient(x, self._row(t))
        finite(t, value)
        if not math.isfinite(norm(g)):
            raise undefined(t, "no finite subgradient was found at the point played")
        return value, g

    def values(self, x: Array) -> Array:
        return np.array([self._tape.value(x, self._row(t)) for t in range(len(self))])

    def expression(self, x: cp.Expression) -> cp.Expression:
        terms = []
        for t in range(len(self)):
            leaves = {id(p): _constant(p, v) for p, v in zip(self._fed, self._row(t), strict=True)}
            leaves[id(self._expression.variables()[0])] = x
            terms.append(cp.vec(substitute(self._expression, leaves), order="C"))
        return cp.sum(cp.hstack(terms))

    def _row(self, t: int) -> list[Array]:
        return [rows.dense(t).reshape(rows.shape)[()] for rows in self._data]

    def _fields(self) -> dict[str, str]:
        return {"expression": describe(self._expression)} | super()._fields()


def frozen(expression: cp.Expression, x: cp.Expression, keep: Any = ()) -> cp.Expression:
    """The expression at x, with constants for its parameters, save those whose `id` is kept."""
    loose = [p for p in expression.parameters() if id(p) not in keep]
    leaves = {id(p): _constant(p, value_of(p)) for p in loose}
    return substitute(expression, leaves | {id(expression.variables()[0]): x})


def _constant(parameter: cp.Parameter, value: Array) -> cp.Expression:
    """CVXPY would test a definite matrix again, and may fail on a singular one."""
    if parameter.attributes["NSD"]:
        return -cp.psd_wrap(cp.Constant(-value))
    return cp.psd_wrap(cp.Constant(value)) if parameter.attributes["PSD"] else cp.Constant(value)


def _check_expression(expression: Any) -> None:
    check_convex_scalar(expression, "expression")
    if len(expression.variables()) != 1:
        names = ", ".join(v.name() for v in expression.variables()) or "none"
        raise InputError(f"`expression` must hold the set's variable alone, but holds {names}.")


def _rows_for(parameter: Any, data: ArrayLike, expression: cp.Expression) -> Rows:
    if not isinstance(parameter, cp.Parameter):
        raise InputTypeError(
            f"The keys of `data` must be cvxpy.Parameters, not {type(parameter).__name__}."
        )
    name, standin = parameter.name(), cp.Parameter(parameter.shape, **parameter.attributes)
    if not any(p is parameter for p in expression.parameters()):
        raise InputError(f"The parameter {name} in `data` does not appear in `expression`.")
    if any(p is parameter for p in substitute(expression, {id(parameter): standin}).parameters()):
        raise InputError(f"The parameter {name} is an exponent or threshold, and cannot take rows.")
    rows = as_rows(data, name)
    rows.check_fit(parameter.shape, name, "the parameter")
    rows = rows._replace(shape=parameter.shape)
    # Convexity may rest on the attributes.
    for t in range(rows.rounds if parameter.num_attributes else 0):
        try:
            standin.value = rows.dense(t).reshape(rows.shape)
        except ValueError as error:
            raise InputError(f"Row {t} of `{name}` (round {t + 1}) is refused: {error}") from error
    return rows
