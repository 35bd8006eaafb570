"""The cone of positive semidefinite matrices.

A block's state is its eigenvectors, as rows, and then the eigenvalues of s and those of z.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import clarabel
import numpy as np
import scipy.sparse as sp

from ..._arrays import Array, Indices, Matrix
from ..._lapack import PLAIN, TRANSPOSED, UPPER, VECTORS, dsyevd, matmul
from ..._loops import fill, largest
from ..._native import Callback, jit
from .. import _tolerances as tol
from ._cone import Batch, Cone, Eigenbasis, Orthant
from ._smoothing import smooth_parts

_ROOT_TWO = math.sqrt(2)
EXPLICIT_SIDE = 10  # up to which a block's side^4 / 4 directions cost less than Krylov steps


@jit
def _unpack(packed: Array, matrix: Array, n: int) -> None:
    at = 0
    for j in range(n):
        for i in range(j):
            matrix[i * n + j] = matrix[j * n + i] = packed[at + i] * (1 / _ROOT_TWO)
        matrix[j * n + j] = packed[at + j]
        at += j + 1


@jit
def _pack(matrix: Array, packed: Array, n: int) -> None:
    at = 0
    for j in range(n):
        for i in range(j):
            packed[at + i] = matrix[j * n + i] * _ROOT_TWO
        packed[at + j] = matrix[j * n + j]
        at += j + 1


@jit
def _compose(vectors: Array, values: Array, work: Array, packed: Array, n: int) -> None:
    for i in range(n):
        for j in range(n):
            work[i * n + j] = values[i] * vectors[i * n + j]
    matmul(TRANSPOSED, vectors, PLAIN, work, work[n * n :], n, n, n)
    _pack(work[n * n :], packed, n)


@Callback
def _split(batch: Batch, mu: float) -> None:
    n, work = batch.side, batch.work
    integers = 5 * n + 3
    for k in range(len(batch.v)):
        vectors = batch.state[k]
        s, z = vectors[n * n :], vectors[n * n + n :]
        _unpack(batch.v[k], vectors, n)
        floats = len(work) - integers
        if dsyevd(VECTORS, UPPER, n, vectors, n, s, work, floats, work[floats:], integers):
            fill(s, math.nan)
        for i in range(n):
            s[i], z[i] = smooth_parts(s[i], mu * mu)
        _compose(vectors, s, work, batch.s[k], n)
        _compose(vectors, z, work, batch.z[k], n)


@Callback
def _linearize(batch: Batch, mu: float) -> None:
    """The directions are q_a q_b' + q_b q_a', for each pair of eigenvectors."""
    n = batch.side
    for k in range(len(batch.v)):
        q, directions, pair, at = batch.state[k], batch.directions[k], 0, 0
        s, z = q[n * n :], q[n * n + n :]
        for b in range(n):
            for a in range(b + 1):
                batch.weights[k, pair] = (z[a] + z[b]) / (s[a] + s[b])
                first, second, scale = q[a * n :], q[b * n :], 1.0 if a < b else 1 / _ROOT_TWO
                for j in range(n):
                    for i in range(j + 1):
                        directions[at + i] = scale * (first[i] * second[j] + first[j] * second[i])
                    directions[at + j] /= _ROOT_TWO
                    at += j + 1
                pair += 1


@Callback
def _multiply(batch: Batch, mu: float) -> None:
    """In the eigenbasis, the Jacobian scales each entry by a divided difference."""
    n = batch.side
    matrix, half = batch.work, batch.work[n * n :]
    for k in range(len(batch.v)):
        q = batch.state[k]
        s, z = q[n * n :], q[n * n + n :]
        _unpack(batch.vector[k], matrix, n)
        matmul(PLAIN, q, PLAIN, matrix, half, n, n, n)
        matmul(PLAIN, half, TRANSPOSED, q, matrix, n, n, n)
        for a in range(n):
            row = matrix[a * n :]
            for b in range(n):
                row[b] *= (s[a] + s[b]) / (s[a] + s[b] + z[a] + z[b])
        matmul(TRANSPOSED, q, PLAIN, matrix, half, n, n, n)
        matmul(PLAIN, half, PLAIN, q, matrix, n, n, n)
        _pack(matrix, batch.vector[k], n)


@Callback
def _balance(batch: Batch, mu: float) -> None:
    """Scale by a congruence D S D, with D^2 the diagonal, raised to dominate the other entries."""
    n = batch.side
    m, root, excess = batch.work, batch.work[n * n :], batch.work[n * n + n :]
    for k in range(len(batch.s)):
        _unpack(batch.s[k], m, n)
        for i in range(n):
            own = m[i * n + i]
            if own == 0:
                for j in range(n):
                    other = m[j * n + j]
                    own = max(own, m[i * n + j] * (m[i * n + j] / other if other else 1.0))
            root[i] = math.sqrt(own or max(largest(batch.s[k]), tol.TINY))
        for i in range(n):
            excess[i] = 1.0
            for j in range(n):
                excess[i] = max(excess[i], m[i * n + j] / (root[i] * root[j]))
        at = 0
        for j in range(n):
            root[j] *= math.sqrt(excess[j])
            for i in range(j + 1):
                batch.s[k, at + i] = root[i] * root[j]
            at += j + 1


class Semidefinite(Cone):
    """A block is the upper triangle by columns, with off-diagonal entries times sqrt(2)."""

    split, linearize, multiply, balance = _split, _linearize, _multiply, _balance

    def __init__(self, count: int, side: int) -> None:
        super().__init__(count, side * (side + 1) // 2)
        self.side, self.matrix_free = side, side > EXPLICIT_SIDE
        self.state_size, self.work_size = side * (side + 2), 2 * side * side + 80 * side + 8
        self._j, self._i = np.tril_indices(side)
        self._weight = np.where(self._i == self._j, 1.0, _ROOT_TWO)

    def pattern(self) -> tuple[Indices, Indices]:
        if self.matrix_free:
            return super().pattern()
        return np.arange(self.dim).repeat(self.dim), np.tile(np.arange(self.dim), self.dim)

    def unpacking(self) -> Matrix:
        """The matrix that takes a block to the entries of the whole matrix."""
        i, j, each = self._i, self._j, np.tile(np.arange(self.dim), 2)
        places = np.concatenate([i * self.side + j, j * self.side + i]), each
        return sp.csr_array((self._weight[each] / 2, places))

    @property
    def eigenbasis_work(self) -> float:
        return 0.0  # `split` has found it

    def eigenbases(self, batch: Batch, mu: float) -> Iterator[Eigenbasis]:
        n, i, j = self.side, self._i, self._j
        for state in batch.state.copy():
            vectors, (s, z) = state[: n * n].reshape(n, n), state[n * n :].reshape(2, n)
            vectors[abs(vectors) < tol.SMOOTHING_FLOOR] = 0  # or products are slow subnormals
            rotations = (partial(self._congruence, each) for each in (vectors, vectors.T))
            yield Eigenbasis((z[i] + z[j]) / (s[i] + s[j]), *rotations)

    def _congruence(self, Q: Array, columns: Matrix) -> Array:
        """Q S Q', for the S that each column stands for."""
        columns, n = sp.csc_array(columns), self.side
        images, triangle = np.empty(columns.shape[::-1]), np.zeros((n, n))
        upper, lower = self._i * n + self._j, self._j * n + self._i
        for image, start, end in zip(images, columns.indptr, columns.indptr[1:], strict=False):
            at = columns.indices[start:end]
            i, j, values = self._i[at], self._j[at], columns.data[start:end] * self._weight[at] / 2
            if len(at) < 2 * n:
                half = (Q[:, i] * values) @ Q[:, j].T
            else:
                triangle[:], triangle[i, j] = 0, values
                half = Q @ triangle @ Q.T
            image[:] = (half.take(upper) + half.take(lower)) * self._weight
        return images.T

    def loosening(self) -> Array:
        return (self._i == self._j).astype(float)

    def envelope(self) -> tuple[Indices, Indices, Array]:
        diagonal, apart = (self._i == self._j).nonzero()[0], (self._i != self._j).nonzero()[0]
        heads = diagonal[np.column_stack([self._i, self._j])[apart]]
        return apart, heads, np.full((self.count, 2), 0.5)

    def for_clarabel(self) -> list[Any]:
        return [clarabel.PSDTriangleConeT(self.side)] * self.count

    def face(self, s: Array, z: Array, noise: float) -> tuple[Matrix, Cone | Orthant]:
        if not (s.any() or z[self._i != self._j].any()):
            free = z[self._i == self._j] <= noise
            chosen = sp.eye_array(self.dim, format="csr")[free[self._i] & free[self._j]]
            return (chosen, Semidefinite(1, int(free.sum()))) if free.any() else self.apex()
        matrix = np.zeros((self.side, self.side))
        matrix[self._j, self._i] = (s - z) / self._weight
        values, vectors = np.linalg.eigh(matrix)
        kernel = vectors.T[values > -noise]  # of z
        if not len(kernel):
            return self.apex()
        face, i, j = Semidefinite(1, len(kernel)), self._i, self._j
        p, q = kernel[face._i] * (face._weight / 2)[:, None], kernel[face._j]
        return (p.take(i, 1) * q.take(j, 1) + p.take(j, 1) * q.take(i, 1)) * self._weight, face
