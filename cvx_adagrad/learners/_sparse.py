"""Gradients with few non-zeros."""

from typing import NamedTuple

import numpy as np

from .._arrays import Array, Indices


class SparseGradient(NamedTuple):
    """Finite values at distinct positions of the flattened point."""

    positions: Indices
    values: Array

    def dense(self, size: int) -> Array:
        g = np.zeros(size)
        g[self.positions] = self.values
        return g
