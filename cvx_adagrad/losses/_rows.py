"""Data with one row a round."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._arrays import Array, Matrix
from .._inputs import as_array
from ..errors import InputError


class Rows(NamedTuple):
    """A private copy of the user's data: a 2-d matrix, dense or CSR, with each row flattened."""

    matrix: Matrix
    shape: tuple[int, ...]
    labels: Any
    columns: Any

    @property
    def rounds(self) -> int:
        return self.matrix.shape[0]

    def take(self, rounds: slice) -> "Rows":
        if rounds.indices(self.rounds) == (0, self.rounds, 1):
            return self
        labels = None if self.labels is None else self.labels[rounds]
        return self._replace(matrix=self.matrix[rounds], labels=labels)

    def dense(self, t: int) -> Array:
        return self.matrix[t] if type(self.matrix) is np.ndarray else self.matrix[[t]].toarray()[0]

    def check_fit(self, shape: tuple[int, ...], name: str, owner: str) -> None:
        """Rows have the given shape, or are its flattened form."""
        if self.shape not in (shape, (math.prod(shape),)) and (self.shape, shape) != ((), (1,)):
            raise InputError(
                f"Each row of `{name}` has shape {self.shape}, but {owner} has shape {shape}. "
                "The first axis counts the rounds."
            )


def as_rows(data: Any, name: str) -> Rows:
    if sp.issparse(data) and data.ndim == 2:
        matrix = sp.csr_array(data, copy=True)
        matrix.sum_duplicates()
        matrix.data = as_array(matrix.data, f"{name}.data")
        matrix.indices = matrix.indices.astype(np.intp)  # NumPy would convert them every round
        matrix.indptr = matrix.indptr.astype(np.intp)
        return Rows(matrix, matrix.shape[1:], None, None)
    array = as_array(data, name)
    if array.ndim == 0:
        raise InputError(f"`{name}` must have one row for each round, but is a single number.")
    shape = array.shape[1:]
    matrix = np.array(array, order="C").reshape(len(array), math.prod(shape))
    labels = data.index if hasattr(data, "iloc") else None
    return Rows(matrix, shape, labels, getattr(data, "columns", None))
