"""The cone of positive semidefinite matrices."""

from typing import Any

import clarabel
import numpy as np

from ..._arrays import Array
from ._base import Cone, CurvedCone, Directions, Linearisation


class Semidefinite(CurvedCone):
    """A block is the upper triangle by columns, with off-diagonal entries times sqrt(2)."""

    def __init__(self, count: int, side: int) -> None:
        super().__init__(count, side * (side + 1) // 2)
        self.side = side
        self._j, self._i = np.tril_indices(side)
        self._weight = np.where(self._i == self._j, 1.0, np.sqrt(2))

    def project(self, v: Array, roots: Array) -> tuple[Array, Linearisation]:
        values, vectors = self._eigh(v)
        positive = np.maximum(values, 0.0)
        matrices = (vectors * positive[:, None, :]) @ vectors.transpose(0, 2, 1)
        s = np.where(values[:, :1] >= 0, v, matrices[:, self._i, self._j] * self._weight)

        def linearise() -> list[Directions]:
            # J scales q_i q_j' + q_j q_i' by the divided difference of max(., 0) at the two values.
            block, pair = (values[:, self._i] < 0).nonzero()
            i, j = self._i[pair], self._j[pair]
            slopes = positive[block, j] / (positive[block, j] - values[block, i])
            rows = self._products(vectors[block, :, i], vectors[block, :, j], self._weight[pair])
            return [Directions(self.positions()[block], rows, slopes)]

        return s, linearise

    def for_clarabel(self) -> list[Any]:
        return [clarabel.PSDTriangleConeT(self.side)] * self.count

    def loosening(self) -> Array:
        return (self._i == self._j).astype(float)

    def row_scalings(self) -> Array:
        identity = np.eye(self.side)  # the congruences D S D
        basis = identity[self._i] + identity[self._j]
        return np.broadcast_to(basis, (self.count, self.dim, self.side))

    def face(self, s: Array, z: Array, noise: float) -> tuple[Array, Cone]:
        values, vectors = self._eigh((s - z)[None])
        kernel = vectors[0].T[values[0] > -noise]  # of z
        if not len(kernel):
            return self.origin()
        face = Semidefinite(1, len(kernel))
        return self._products(kernel[face._i], kernel[face._j], face._weight), face

    def _eigh(self, v: Array) -> tuple[Array, Array]:
        matrices = np.zeros((len(v), self.side, self.side))
        matrices[:, self._j, self._i] = v / self._weight
        return np.linalg.eigh(matrices)

    def _products(self, p: Array, q: Array, weight: Array) -> Array:
        """Row by row, the packed matrix weight * (p q' + q p') / 2."""
        p = p * (weight / 2)[:, None]
        i, j = self._i, self._j
        return (p.take(i, 1) * q.take(j, 1) + p.take(j, 1) * q.take(i, 1)) * self._weight
