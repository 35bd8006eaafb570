"""A polyhedron as bounds and two-sided rows."""

from typing import NamedTuple

import numpy as np

from ..._arrays import EPS, Array, Matrix, clip, norm, peak


class Polytope(NamedTuple):
    """{lower <= (x, rows @ x) <= upper}, with rows of unit length. It need not be bounded."""

    rows: Matrix
    lower: Array
    upper: Array

    @property
    def size(self) -> int:
        return self.rows.shape[1]

    @property
    def box(self) -> tuple[Array, Array]:
        return self.lower[: self.size], self.upper[: self.size]

    def values(self, x: Array) -> Array:
        return np.concatenate((x, self.rows.dot(x)))

    def holds(self, x: Array) -> bool:
        """Whether x meets the bounds exactly and the rows up to rounding."""
        size = len(x)
        if np.count_nonzero(x < self.lower[:size]) or np.count_nonzero(x > self.upper[:size]):
            return False
        values = self.values(x)
        return peak(values - clip(values, self.lower, self.upper)) <= 4 * EPS * norm(x)

    def with_spare_rows(self, count: int) -> "Polytope":
        """A copy with further rows, which are free to be set."""
        rows, ends = (
            np.concatenate((self.rows, np.zeros((count, self.size)))),
            np.full(count, np.inf),
        )
        return Polytope(
            rows, np.concatenate((self.lower, -ends)), np.concatenate((self.upper, ends))
        )
