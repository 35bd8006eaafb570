"""Gradients with few non-zeros."""

from typing import NamedTuple

import numpy as np

from .._arrays import Array, Indices
from ..sets import Compiled


class Clip(NamedTuple):
    """A sparse step's projection onto a box: y and H's weights, where the step changed them."""

    positions: Indices
    y: Array
    weights: Array
    box: Compiled


class SparseGradient(NamedTuple):
    """Finite values at distinct positions of the flattened point."""

    positions: Indices
    values: Array

    def dense(self, size: int) -> Array:
        g = np.zeros(size)
        g[self.positions] = self.values
        return g
