"""From the multipliers of the compiled rows to those of the user's constraints."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from .._arrays import Array, Indices
from ..projection import Entries
from ._constraints import Constraints
from ._exact_atoms import multiplier_of


class Duals:
    """The linear map from the multipliers z of the compiled rows to those of the constraints.

    CVXPY's `invert` gives a value for each compiled constraint: an array, or a list of them. A
    *flat* vector is the concatenation of all those values.
    """

    def __init__(
        self, constraints: Constraints, invert: Callable[[Array], list[Any]], rows: int
    ) -> None:
        self.constraints, self.invert, self._rows, self._used = constraints, invert, rows, False

    @cached_property
    def zeros(self) -> list[Any]:
        """The multipliers for z = 0, which serve as templates for their shapes."""
        return self.invert(np.zeros(self._rows))

    def flat(self, z: Array) -> Array:
        """The flat multipliers for z.

        The first call uses CVXPY. Later ones use the map's matrix, which is far faster but is not
        worth building for a single use.
        """
        again, self._used = self._used, True
        return self._matrix.dot(z) if again else self._inverted(z)

    def owners(self) -> Indices:
        """For each row, the constraint whose multiplier it enters, or -1."""
        sizes = [flat_size([value]) for value in self.zeros]
        owners = np.full(self._rows, -1)
        owners[self._matrix.column] = np.arange(len(sizes)).repeat(sizes)[self._matrix.row]
        return owners

    def _inverted(self, z: Array) -> Array:
        parts = (np.ravel(part) for value in self.invert(z) for part in _arrays(value))
        return np.concatenate([np.empty(0), *parts])

    @cached_property
    def _matrix(self) -> Entries:
        row, column, value = map(np.concatenate, zip(*self._probe(0, 1), strict=True))
        order, size = np.lexsort((column, row)), flat_size(self.zeros)
        return Entries(row, column, value, (size, self._rows)).where(order)

    def _probe(self, first: int, stride: int) -> Iterator[tuple[Indices, Indices, Array]]:
        """The (row, column, value) entries of the map's matrix in the columns `first::stride`.

        If a row has one entry, as most do, its product with ones gives the value, and its product
        with the column indices then gives the column. A product with a random vector checks this.
        If the check fails, the columns are split in two and probed again.
        """
        probes, chosen = np.zeros((3, self._rows)), np.arange(first, self._rows, stride)
        noise = np.random.default_rng(0).uniform(1, 2, len(chosen))
        probes[:, chosen] = np.ones(len(chosen)), chosen, noise
        values, moments, check = map(self._inverted, probes)
        row = values.nonzero()[0]
        column = np.rint(moments[row] / values[row]).astype(np.intp).clip(0, self._rows - 1)
        expected = np.zeros(len(check))
        expected[row] = values[row] * probes[2, column]
        if len(chosen) < 2 or np.allclose(expected, check, rtol=1e-13, atol=0):
            yield row, column, values[row]
        else:
            yield from self._probe(first, 2 * stride)
            yield from self._probe(first + stride, 2 * stride)


def multipliers_by_round(constraints: Constraints, zeros: list[Any], table: Array) -> Any:
    """Split a table of flat vectors, one a round, into each constraint's multipliers by round."""
    result, start = [], 0
    for constraint, zero in zip(constraints, zeros, strict=True):
        columns = []
        for part in _arrays(zero):
            block = table[:, start : (start := start + np.size(part))]
            columns.append(block.reshape(len(table), *np.shape(part)).copy())
        value: Any = columns if isinstance(zero, list) else columns[0]
        if multiplier_of(constraint, zero) is not zero:
            rounds = map(list, zip(*columns, strict=True)) if isinstance(zero, list) else value
            own = [multiplier_of(constraint, each) for each in rounds]
            several = isinstance(own[0], list)
            value = list(map(np.array, zip(*own, strict=True))) if several else np.array(own)
        result.append(value)
    return constraints.arrange(result)


def is_nonzero(value: Any) -> bool:
    return any(map(np.any, _arrays(value)))


def flat_size(zeros: list[Any]) -> int:
    return sum(np.size(part) for value in zeros for part in _arrays(value))


def _arrays(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
