"""Data with one row a round."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._arrays import Array, Indices, Matrix
from .._inputs import as_array, check_expansion, shape_of
from .._labels import Coordinates, Labels, is_labelled, positions, row_labels
from .._space import Part, Space
from ..errors import InputError


class Rows(NamedTuple):
    """A private copy of the user's data: a 2-d matrix, dense or CSR, with each row flattened."""

    matrix: Matrix
    shape: tuple[int, ...]
    labels: Labels | None
    columns: Labels | None

    @property
    def rounds(self) -> int:
        return self.matrix.shape[0]

    def take(self, rounds: slice | Indices) -> "Rows":
        if isinstance(rounds, slice) and rounds.indices(self.rounds) == (0, self.rounds, 1):
            return self
        labels = self.labels and self.labels._replace(axes=(self.labels.axes[0][rounds],))
        return self._replace(matrix=self.matrix[rounds], labels=labels)

    def dense(self, t: int) -> Array:
        matrix = self.matrix
        return matrix[t] if isinstance(matrix, np.ndarray) else matrix[[t]].toarray()[0]

    def with_labels(self, labels: Labels | None) -> "Rows":
        """The rows in the order of these labels, if both sides have some."""
        order = positions(labels, self.labels)
        return self if order is None else self._replace(matrix=self.matrix[order], labels=labels)

    def with_columns(self, columns: Labels | None) -> "Rows":
        """The columns in the order of these labels, if both sides have some."""
        if (order := positions(columns, self.columns)) is None:
            return self
        return self._replace(matrix=self.matrix.take(order, axis=1), columns=columns)


def check_fit(table: tuple[int, ...], shape: tuple[int, ...], name: str, owner: str) -> None:
    """Raise unless the table's rows have the given shape, or its flattened form."""
    row = table[1:]
    if table and row not in (shape, (math.prod(shape),)) and (row, shape) != ((), (1,)):
        raise InputError(
            f"Each row of `{name}` has shape {row}, but {owner} has shape {shape}. "
            "The first axis counts the rounds."
        )


def check_space(table: tuple[int, ...], space: Space, name: str) -> None:
    """Raise unless the table's rows are points of the space, or run over all its entries."""
    if not space.container:
        check_fit(table, space.shape, name, "the variable")
    elif table and (table[1:] or (1,)) != (space.entries,):
        example = ", ".join(f"{part.key!r}: ..." for part in space.parts)
        raise InputError(
            f"Each row of `{name}` has shape {table[1:]}, but the variables have {space.entries} "
            f"entries in all: {space}. Pass a column for each entry, or {{{example}}} with the "
            "rows for each variable. There a number stands for every row: 1 for an intercept, and "
            "0 for a variable that the loss leaves out."
        )


def canonical(matrix: Matrix) -> Matrix:
    """A CSR copy of a sparse matrix, with sorted indices and no duplicates."""
    matrix = sp.csr_array(matrix, copy=True)
    matrix.sum_duplicates()
    return matrix


def as_rows(data: Any, name: str, complex_ok: bool = False) -> Rows:
    if sp.issparse(data) and data.ndim == 2:
        matrix = canonical(data)
        matrix.data = as_array(matrix.data, f"{name}.data", complex_ok)
        return Rows(matrix, matrix.shape[1:], None, None)
    columns = None
    if isinstance(data, list | tuple) and len(shape_of(data)) > 1 and any(map(is_labelled, data)):
        check_expansion(data, name)
        is_complex = complex_ok and any(map(np.iscomplexobj, data))
        entries = Coordinates(Space([Part(0, name, shape_of(data)[1:], is_complex)]))
        data = [
            entries.space.views(entries.point(r, f"{name}[{t}]"))[0] for t, r in enumerate(data)
        ]
        columns = entries.labels
    elif hasattr(data, "columns"):
        columns = Labels((data.columns,), f"the columns of `{name}`")
    array = as_array(data, name, complex_ok)
    if array.ndim == 0:
        raise InputError(f"`{name}` must have one row for each round, but is a single number.")
    shape = array.shape[1:]
    matrix = np.array(array, order="C").reshape(len(array), math.prod(shape))
    return Rows(matrix, shape, row_labels(data, f"`{name}`"), columns)
