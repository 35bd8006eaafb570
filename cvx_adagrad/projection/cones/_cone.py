"""The interface of a kind of cone."""

import copy
import math
from collections.abc import Callable, Iterator
from functools import partial
from operator import matmul
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from ..._arrays import EPS, Array, Indices, Mask, Matrix
from ..._loops import fill, largest
from ..._native import Callback, Index, Struct, Table, entry, invoke, jit
from .. import _tolerances as tol


class Batch(Struct):
    """One user's workspace for a batch of equal blocks. Tables have a row for each block.

    The first four fields are the addresses of the kind's functions, which take the batch and mu.
    """

    split: int
    """Write v as s - z, with s in the cone and z in its dual. At mu = 0 they are orthogonal."""
    linearize: int
    """After `split`: the directions q and weights w with dz = -sum(w q q') ds."""
    multiply: int
    """After `split`: multiply `vector` by the Jacobian of s. Matrix-free kinds have it instead."""
    balance: int
    """Raise the magnitudes in s until dividing the rows by them keeps the cone. 0 means unknown."""
    v: Table
    s: Table
    z: Table
    directions: Table
    weights: Table
    extra: Table  # the extra variable's best value for the vector s
    vector: Table
    parameters: Table
    state: Table  # what `split` leaves for the others, and for its own next call
    searches: Table  # per block: the bracket and last step of its scalar root search
    pending: Index
    work: Array
    side: int
    variant: int
    sheared: int


class Orthant(NamedTuple):
    """A face that is polyhedral: all its coordinates are non-negative."""

    dim: int


class Eigenbasis(NamedTuple):
    """A block's M, as weights on the rows of an orthogonal matrix."""

    weights: Array
    rotate: Callable[[Matrix], Array]  # multiplies dense or sparse columns by that matrix
    rotate_back: Callable[[Matrix], Array]


class Cone:
    """`count` copies of a cone of dimension `dim` that is not a polyhedron."""

    split: Callback
    linearize: Callback
    multiply: Callback
    balance: Callback
    state_size, work_size, side, variant = 0, 0, 0, 0
    matrix_free = sheared = False
    # Whether the directions have one more coordinate, over which their sum of squares is minimised.
    # That writes "diagonal minus rank one" with sparse directions and positive weights.
    has_extra_variable = False
    # Whether all rows of a block have the same unit. In |w|^2 <= 1 * t, they do not.
    homogeneous = True

    def __init__(self, count: int, dim: int) -> None:
        self.count, self.dim = count, dim
        self.parameters: Array = np.zeros((count, 0))

    @property
    def size(self) -> int:
        return self.count * self.dim

    def select(self, blocks: Mask) -> Self:
        chosen = copy.copy(self)
        chosen.count, chosen.parameters = int(blocks.sum()), self.parameters[blocks]
        return chosen

    def pattern(self) -> tuple[Indices, Indices]:
        """For each entry of one block's directions, in order: its direction and its coordinate."""
        return np.arange(self.dim), np.arange(self.dim)

    @property
    def eigenbasis_work(self) -> float:
        return 10.0 * self.dim**3

    def eigenbases(self, batch: Batch, mu: float) -> Iterator[Eigenbasis]:
        """For each block of a matrix-free kind, after `split`. M is 1 / Jacobian - 1."""
        jacobians = np.empty((self.count, self.dim, self.dim))
        for i in range(self.dim):
            batch.vector[:] = np.arange(self.dim) == i
            call(batch.multiply, batch, mu)
            jacobians[:, i] = batch.vector
        for values, vectors in zip(*np.linalg.eigh(np.nan_to_num(jacobians)), strict=True):
            weights = 1 / values.clip(EPS, 1 - EPS) - 1
            yield Eigenbasis(weights, partial(matmul, vectors.T), partial(matmul, vectors))

    def loosening(self) -> Array:
        """Per coordinate of a block: 1 if raising it never leaves the cone, -1 if lowering does."""
        return np.eye(1, self.dim)[0]

    def nonnegative(self) -> Mask:
        """Per coordinate of a block, whether it is never negative."""
        return self.loosening() > 0

    def envelope(self) -> tuple[Indices, Indices, Array]:
        """The bounds |s[tails]| <= prod(s[heads] ** exponents), as (tails, heads, exponents)."""
        exponents = self.parameters if self.parameters.shape[1] > 1 else np.ones((self.count, 1))
        heads = np.arange(exponents.shape[1])
        tails = np.arange(len(heads), self.dim)
        return tails, np.tile(heads, (len(tails), 1)), exponents

    def interior(self) -> Array:
        """A point well inside the cone and its dual."""
        return self.loosening()

    def dual(self) -> tuple["Cone", Matrix]:
        """A cone, and the matrix that takes the blocks of this one's dual to it."""
        return self, sp.eye_array(self.size)

    def mixing(self, parameters: Array) -> Array | None:
        """Per block, the matrix that takes its first two rows to those of the standard cone."""
        return None

    def for_clarabel(self) -> list[Any]:
        """The standard cone of each block."""
        raise NotImplementedError

    @np.errstate(all="ignore")
    def face(self, s: Array, z: Array, noise: float) -> tuple[Matrix, "Cone | Orthant"]:
        """The face of one block that the multiplier z exposes, given a point s of it.

        Returns orthonormal rows that span the face, and the cone that it is in those coordinates.
        """
        if not np.linalg.norm(s) > noise:
            s = self.opposite(z)
            if not abs(s @ z) <= tol.FACE * np.linalg.norm(s) * np.linalg.norm(z) < np.inf:
                return self.apex()
        return s[None] / np.linalg.norm(s), Orthant(1)

    def opposite(self, z: Array) -> Array:
        """The point of the boundary that is orthogonal to z, if z is on the dual's boundary."""
        raise NotImplementedError

    def apex(self) -> tuple[Array, Orthant]:
        return np.empty((0, self.dim)), Orthant(0)


@entry
def call(function: int, batch: Batch, mu: float) -> None:
    """Call one of a batch's functions from Python."""
    invoke(function, batch, mu)


@jit
def join(batches: list[Batch], s: Array, z: Array, v: Array) -> None:
    """The v that splits into s and z. It is s - z, but in the coordinates in which a cone splits.

    An exponential cone with a shift is the standard one after the shear s1 += shift s2, where
    Newton's method needs half the steps. The vectors may have linear rows before the batches'.
    """
    at = len(v)
    for i in range(len(v)):
        v[i] = s[i] - z[i]
    for b in range(len(batches) - 1, -1, -1):
        at -= batches[b].v.size
        for k in range(len(batches[b].v) if batches[b].sheared else 0):
            i, shift = at + 3 * k, batches[b].parameters[k, 0]
            v[i], v[i + 1] = v[i] + shift * s[i + 1], v[i + 1] + shift * z[i]


@Callback
def balance_evenly(batch: Batch, mu: float) -> None:
    for k in range(len(batch.s)):
        fill(batch.s[k], max(largest(batch.s[k]), tol.TINY))


@Callback
def balance_by_exponents(batch: Batch, mu: float) -> None:
    """For a cone prod x_i^alpha_i >= |w|, whose rows are x and then w."""
    count = batch.parameters.shape[1]
    for k in range(len(batch.s)):
        magnitudes, alpha, mean, unknown = batch.s[k], batch.parameters[k], 1.0, 0.0
        height, missing = largest(magnitudes[count:]), max(largest(magnitudes), tol.TINY)
        for i in range(count):
            if magnitudes[i] > 0:
                mean *= math.sqrt(magnitudes[i]) if alpha[i] == 0.5 else magnitudes[i] ** alpha[i]
            else:
                unknown += alpha[i]
        if unknown > 0:
            if height > 0:
                missing = (height / mean) ** (1 / unknown)
                missing = min(max(missing, height / tol.DISPARITY), height * tol.DISPARITY)
            mean *= missing**unknown
        for i in range(count):
            magnitudes[i] = (magnitudes[i] or missing) * max(height / mean, 1.0)
        fill(magnitudes[count:], max(height, mean))
