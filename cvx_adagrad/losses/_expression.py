"""Losses written in CVXPY."""

import copy
import math
import operator
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Array, Indices, norm
from .._inputs import as_count, shape_of
from .._labels import Coordinates, Labels
from ..errors import InputError, InputTypeError
from ..sets import (
    ConvexSet,
    Variables,
    check_convex_scalar,
    describe,
    like,
    parameters_of,
    substitute,
    variables_of,
)
from ._loss import Form, Gradient, Loss, finite, taken, undefined
from ._rows import Rows, as_rows, check_fit
from ._tape import Tape, check_formulas, value_of
from ._trees import pairings


class Expression(Loss):
    """A convex CVXPY expression as the loss, with its parameters set to row t of their data.

    Subgradients are found for you, also at kinks. The values of your variables and parameters are
    never changed. A parameter without rows takes the value that it has when a round's loss is
    observed, which is before that round's callback. The trace keeps those values.

    Parameters
    ----------
    expression : cvxpy.Expression
        Scalar and convex, in any of the set's variables and no others.
    data : dict, optional
        From each ``cp.Parameter`` to its values, one row a round. pandas tables are aligned with
        each other by label.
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
        self._expression, self._with_rows = expression, list(data or {})
        self._variables = Variables(variables_of(expression))  # in a run, laid out as the set's
        tables = [_rows_for(p, rows, expression) for p, rows in (data or {}).items()]
        self._data = _aligned(tables, self._with_rows, expression)
        counts = {
            f"`{p.name()}`": r.rounds for p, r in zip(self._with_rows, self._data, strict=True)
        }
        if rounds is not None:
            counts["`rounds`"] = as_count(rounds, "rounds")
        if len(set(counts.values())) != 1:
            found = ", ".join(f"{name} gives {count}" for name, count in counts.items())
            raise InputError(f"There must be one number of rounds: {found or 'pass `rounds`'}.")
        self._count = max(counts.values())
        self._live = [p for p in parameters_of(expression) if id(p) not in map(id, self._with_rows)]
        # In a run, the values in each round so far of the live parameters: those without rows.
        self._seen: list[list[Array]] | None = None

    @property
    def index(self) -> Any:
        return next((rows.labels.axes[0] for rows in self._data if rows.labels), None)

    def __getstate__(self) -> dict[str, Any]:
        """Drop the cached tape, which a copy builds again."""
        return {name: value for name, value in vars(self).items() if name != "_tape"}

    @cached_property
    def _tape(self) -> Tape:
        return Tape(self._expression, self._variables, self._with_rows + self._live)

    @property
    def form(self) -> Form:
        return "smooth" if self._tape.smooth else "kinked"

    def __len__(self) -> int:
        return self._count

    @property
    def _reads_parameters(self) -> bool:
        return bool(self._live)

    def _take(self, rounds: slice | Indices) -> Self:
        part = copy.copy(self)
        part._data = [rows.take(rounds) for rows in self._data]
        part._count = len(taken(range(self._count), rounds))
        part._seen = None if self._seen is None else taken(self._seen, rounds)
        return part

    def on(self, K: ConvexSet) -> Self:
        variables = _laid_out(variables_of(self._expression), K)
        fed = {id(p) for p in self._with_rows}
        if shared := [p.name() for p in K.parameters if id(p) in fed]:
            raise InputError(
                f"The parameter {shared[0]} is also in the set, which rows do not reach. Give the "
                "set a parameter of its own, and change it in the `callback` of `run`."
            )
        ready = copy.copy(self)
        ready._variables, ready._seen = variables, []
        return ready

    def aligned(self, coordinates: Coordinates) -> Self:
        leaves, groups = self._variables.leaves, pairings(self._expression)
        paired = [_paired_with(leaf, groups) for leaf in leaves]
        columns = list(map(self._columns, leaves, paired))
        wanted = [coordinates.meet_part(k, given) for k, given in enumerate(columns)]
        ready = copy.copy(self)
        ready._data = []
        for parameter, rows in zip(self._with_rows, self._data, strict=True):
            labelled = [(k, labels) for k, labels in enumerate(wanted) if labels]
            owners = [pair for pair in labelled if id(parameter) in paired[pair[0]]] or labelled
            if whole := [labels for k, labels in owners if rows.columns is columns[k]]:
                ready._data.append(
                    rows.with_columns(_common_labels(whole) if rows.columns else None)
                )
            else:
                ready._data.append(_with_axes_ordered(rows, [labels for _, labels in owners]))
        return ready

    def observe(self, t: int, x: Array) -> tuple[float, Gradient]:
        live = self._live_values(t)
        value, g = self._tape.value_and_gradient(x, self._row(t) + live)
        finite(t, value, ". Keep the set inside the loss's domain, as x >= 1e-9 does for log(x)")
        if not math.isfinite(norm(g)):
            raise undefined(t, "no finite subgradient was found at the point played")
        return value, g

    def values(self, x: Array) -> Array:
        rounds = enumerate(map(self._live_values, range(len(self))))
        return np.array([self._tape.value(x, self._row(t) + live) for t, live in rounds])

    def expression(self, x: Any) -> cp.Expression:
        terms, expression = [], Variables(x).replacing(self._expression, self._variables)
        for t in range(len(self)):
            values = zip(
                self._with_rows + self._live, self._row(t) + self._live_values(t), strict=True
            )
            leaves = {id(p): like(p, cp.Constant(value)) for p, value in values}
            terms.append(cp.vec(substitute(expression, leaves), order="C"))
        return cp.sum(cp.hstack(terms))

    def _row(self, t: int) -> list[Array]:
        return [rows.dense(t).reshape(rows.shape)[()] for rows in self._data]

    def _live_values(self, t: int) -> list[Array]:
        """The values of the parameters without rows, read when a run reaches round t and kept."""
        if not self._live:
            return []
        seen = self._seen
        if seen is not None and t < len(seen):
            return seen[t]
        values = [value_of(p) for p in self._live]
        if seen:  # unchanged values are stored once
            pairs = zip(seen[-1], values, strict=True)
            values = [old if np.array_equal(old, new) else new for old, new in pairs]
            values = seen[-1] if all(map(operator.is_, values, seen[-1])) else values
        if seen is not None and t == len(seen):
            seen.append(values)
        return values

    def _columns(self, variable: cp.Variable, paired: set[int]) -> Labels | None:
        """Labels for the variable's entries, preferably from a parameter `paired` with it."""
        if variable.size == 1 < len(self._variables.leaves):  # any column would pass for its own
            return None
        own = variables_of(self._expression)
        tables = sorted(
            zip(self._with_rows, self._data, strict=True), key=lambda p: id(p[0]) not in paired
        )
        # Match a table by its width alone only if no other variable has that size.
        if [id(v) for v in own if v.size == variable.size] != [id(variable)]:
            tables = [pair for pair in tables if id(pair[0]) in paired]
        named = [rows.columns for _, rows in tables if rows.columns]
        # The rows and the columns of a matrix, such as a covariance, may name them too.
        sides = [c._replace(axes=c.axes[:1]) for c in named if c.shape == (variable.size,) * 2]
        return next((c for c in named + sides if math.prod(c.shape) == variable.size), None)

    def _fields(self) -> dict[str, str]:
        return {"expression": describe(self._expression)} | super()._fields()


def _aligned(tables: list[Rows], fed: list[cp.Parameter], expression: cp.Expression) -> list[Rows]:
    """The tables with rows in one order, and columns too where they describe the same entries.

    Two tables do so if the expression pairs their entries, or if they are equally wide and share a
    label. They then hold the same `columns` object.
    """
    index, groups = (
        next((rows.labels for rows in tables if rows.labels), None),
        pairings(expression),
    )
    groups += [_paired_with(variable, groups) for variable in variables_of(expression)]
    done: list[Rows] = []
    for parameter, rows in zip(fed, tables, strict=True):
        for other, earlier in zip(fed, done, strict=False):
            if not (rows.columns and earlier.columns and parameter.size == other.size):
                continue
            meet = parameter.size > 1 and any({id(parameter), id(other)} <= g for g in groups)
            if meet or earlier.columns.overlaps(rows.columns):
                rows = rows.with_columns(earlier.columns)._replace(columns=earlier.columns)
        done.append(rows.with_labels(index))
    return done


def _paired_with(variable: cp.Variable, groups: list[set[int]]) -> set[int]:
    """The ids of the leaves that the expression pairs entry by entry with the variable."""
    return set().union(*(group for group in groups if id(variable) in group))


def _common_labels(wanted: list[Labels]) -> Labels:
    """The common labels of the variables that one table describes. Raises if the orders differ."""
    for other in wanted[1:]:
        if wanted[0].positions(other) is not None:
            raise InputError(
                f"One table describes two variables whose labels are in different orders, from "
                f"{wanted[0].source} and from {other.source}. Give them one order."
            )
    return wanted[0]


def _with_axes_ordered(rows: Rows, wanted: list[Labels]) -> Rows:
    """The rows, with each axis that is labelled like a variable put in the `wanted` order."""
    if rows.columns is None or not wanted:
        return rows
    matrix = rows.matrix.reshape(-1, *rows.columns.shape)
    for k, axis in enumerate(rows.columns.axes, 1):
        side = rows.columns._replace(axes=(axis,))
        named = [labels for labels in wanted if labels.overlaps(side)]
        if named and (order := _common_labels(named).positions(side)) is not None:
            matrix = matrix.take(order, axis=k)
    return rows._replace(matrix=matrix.reshape(rows.matrix.shape), columns=None)


def _check_expression(expression: Any) -> None:
    check_convex_scalar(expression, "expression")
    check_formulas(expression)
    if not variables_of(expression):
        raise InputError("`expression` must hold a variable of the set, but holds none.")


def _laid_out(own: list[cp.Variable], K: ConvexSet) -> Variables:
    """The set's variables, with an expression's `own` in their places.

    A copy of the set has other variables, which stand in for ours: by name, if there are several.
    """
    leaves = list(K._unknowns.leaves)
    unmatched = [v for v in own if not K._unknowns.holds([v])]
    auxiliary = {id(v) for c in K.constraints for v in variables_of(c)} if unmatched else set()
    for variable in unmatched:
        places = [
            k
            for k, leaf in enumerate(leaves)
            if not any(leaf is v for v in own)
            and (leaf.shape, leaf.is_complex()) == (variable.shape, variable.is_complex())
            and (len(leaves) == 1 or leaf.name() == variable.name())
        ]
        if len(places) != 1 or id(variable) in auxiliary:
            raise InputError(
                f"The `expression` is in {variable.name()} of shape {variable.shape}, but must be "
                f"in the set's variable{'s' * (len(leaves) > 1)} alone: {K._space}."
            )
        leaves[places[0]] = variable
    return Variables(K._space.join(leaves))


def _rows_for(parameter: Any, data: ArrayLike, expression: cp.Expression) -> Rows:
    if not isinstance(parameter, cp.Parameter):
        raise InputTypeError(
            f"The keys of `data` must be cvxpy.Parameters, not {type(parameter).__name__}."
        )
    name, standin = parameter.name(), cp.Parameter(parameter.shape, **parameter.attributes)
    if not any(p is parameter for p in parameters_of(expression)):
        raise InputError(f"The parameter {name} in `data` does not appear in `expression`.")
    check_fit(shape_of(data), parameter.shape, name, "the parameter")
    rows = as_rows(data, name, bool(parameter.is_complex()))
    rows = rows._replace(shape=parameter.shape)
    # Convexity may rest on the attributes.
    for t in range(rows.rounds if parameter.num_attributes else 0):
        try:
            standin.value = rows.dense(t).reshape(rows.shape)
        except ValueError as error:
            raise InputError(f"Row {t} of `{name}` (round {t + 1}) is refused: {error}") from error
    return rows
