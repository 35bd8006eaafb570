"""What a cone has to offer, and the two flat ones."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import clarabel
import numpy as np

from ..._arrays import Array, Indices, Mask


class Directions(NamedTuple):
    """Eigenvectors of the Jacobian J of a cone's projection, as sparse rows.

    Only eigenvalues below 1 are listed. For any f with f(1) = 0, f(J) is the sum over all listed
    rows r of ``sign * f(slope) * r r'``. A negative sign takes a direction out of an eigenspace
    that is cheaper to list whole.
    """

    columns: Indices  # (rows, width), into the flattened batch
    values: Array  # (rows, width)
    slopes: Array  # (rows,)
    sign: float = 1.0


Linearisation = Callable[[], list[Directions]]


def coordinates(positions: Indices, slopes: Array | None = None) -> Directions:
    """Unit vectors, by default with slope 0."""
    count = len(positions)
    slopes = np.zeros(count) if slopes is None else slopes
    return Directions(positions[:, None], np.ones((count, 1)), slopes)


class Cone:
    """`count` copies of a cone of dimension `dim`. Vectors have shape (count, dim)."""

    def __init__(self, count: int, dim: int) -> None:
        self.count, self.dim = count, dim

    @property
    def size(self) -> int:
        return self.count * self.dim

    def positions(self) -> Indices:
        return np.arange(self.size).reshape(self.count, self.dim)

    def project(self, v: Array, roots: Array) -> tuple[Array, Linearisation]:
        """The Euclidean projection of v, and a function that gives its Jacobian there.

        A cone that solves an equation for each block starts from `roots`, and updates them.
        """
        raise NotImplementedError

    def for_clarabel(self) -> list[Any]:
        raise NotImplementedError

    def loosening(self) -> Array:
        """Per coordinate of a block: 1 if raising it never leaves the cone, -1 if lowering does."""
        return np.zeros(self.dim)

    def row_scalings(self) -> Array:
        """(count, dim, k): a basis of the logarithms of the row scalings that keep the cone."""
        return np.ones((self.count, self.dim, 1))


class Zero(Cone):
    """Equalities."""

    def __init__(self, count: int) -> None:
        super().__init__(count, 1)

    def project(self, v: Array, roots: Array) -> tuple[Array, Linearisation]:
        return np.zeros(v.shape), lambda: [coordinates(np.arange(self.count))]

    def for_clarabel(self) -> list[Any]:
        return [clarabel.ZeroConeT(self.count)]


class Nonnegative(Cone):
    """Inequalities."""

    def __init__(self, count: int) -> None:
        super().__init__(count, 1)

    def project(self, v: Array, roots: Array) -> tuple[Array, Linearisation]:
        return np.maximum(v, 0.0), lambda: [coordinates((v < 0).nonzero()[0])]

    def for_clarabel(self) -> list[Any]:
        return [clarabel.NonnegativeConeT(self.count)]

    def loosening(self) -> Array:
        return np.ones(1)


class CurvedCone(Cone):
    """A cone that is not a polyhedron."""

    def select(self, blocks: Mask) -> Self:
        chosen = copy.copy(self)
        chosen.count = int(blocks.sum())
        return chosen

    def face(self, s: Array, z: Array, noise: float) -> tuple[Array, Cone]:
        """The face of one block that the multiplier z exposes, given a point s of it.

        Returns orthonormal rows that span the face, and the cone that it is in those coordinates.
        """
        length = np.linalg.norm(s)
        return (s[None] / length, Nonnegative(1)) if length > noise else self.origin()

    def origin(self) -> tuple[Array, Cone]:
        return np.empty((0, self.dim)), Nonnegative(0)
