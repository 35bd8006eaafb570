"""The product of all the cones of a conic form."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..._arrays import Array, Indices, Mask
from .. import _tolerances as tol
from ._cone import Batch, Cone, call


class Product:
    """Equalities, then inequalities, then the curved batches, over one flat vector."""

    def __init__(self, equalities: int, inequalities: int, curved: Sequence[Cone]) -> None:
        self.equalities, self.linear = equalities, equalities + inequalities
        self.curved = [cone for cone in curved if cone.count]
        self.homogeneous = all(cone.homogeneous for cone in self.curved)
        self.size = self.linear + sum(cone.size for cone in self.curved)

    def curved_rows(self) -> Iterator[tuple[Cone, Indices]]:
        """Each curved batch, with its rows in the shape (count, dim)."""
        start = self.linear
        for cone in self.curved:
            yield cone, np.arange(start, start := start + cone.size).reshape(cone.count, cone.dim)

    def nonnegative(self) -> Mask:
        """Per row, whether its slack is never negative."""
        curved = (np.tile(cone.nonnegative(), cone.count) for cone in self.curved)
        return np.concatenate([np.ones(self.linear, dtype=bool), *curved])

    def loosening(self) -> Array:
        """Per row: 1 if raising its slack never leaves the cones, -1 if lowering it never does."""
        curved = (np.tile(cone.loosening(), cone.count) for cone in self.curved)
        return np.concatenate([np.arange(self.linear) >= self.equalities, *curved], dtype=float)

    def interior(self) -> Array:
        """A point inside the curved cones and their duals, with zeros for the linear rows."""
        curved = (np.tile(cone.interior(), cone.count) for cone in self.curved)
        return np.concatenate([np.zeros(self.linear), *curved])

    def block_starts(self) -> Indices:
        """The first row of each curved block, and then the end of the last."""
        return np.concatenate([*(rows[:, 0] for _, rows in self.curved_rows()), [self.size]])

    def blocks(self) -> Indices:
        """For each row, the last row of its block."""
        return self.block_peaks(np.arange(self.size, dtype=float)).astype(np.intp)

    def extra_heads(self) -> Indices:
        """The first row of each block that has an extra variable."""
        heads = (rows[:, 0] for cone, rows in self.curved_rows() if cone.has_extra_variable)
        return np.concatenate([np.empty(0, np.intp), *heads])

    def block_peaks(self, v: Array) -> Array:
        """For each row, the largest magnitude in its block."""
        peaks = abs(v)
        for _, rows in self.curved_rows():
            peaks[rows] = peaks[rows].max(axis=1, keepdims=True)
        return peaks

    def batches(self, v: Array, s: Array, z: Array) -> list[Batch]:
        """Workspaces that can split and balance, on vectors that hold the curved rows alone."""
        batches, start = [], 0
        for cone in self.curved:
            span = slice(start, start := start + cone.size)
            batches.append(batch_of(cone, v[span], s[span], z[span]))
        return batches

    def project(self, v: Array) -> Array:
        """The Euclidean projection."""
        s = np.maximum(v, 0.0)
        s[: self.equalities] = 0
        if self.curved:
            unit = self.block_peaks(v)[self.linear :] + tol.TINY
            curved = s[self.linear :]
            for batch in self.batches(v[self.linear :] / unit, curved, np.empty(len(curved))):
                call(batch.split, batch, tol.SMOOTHING_FLOOR)
            curved *= unit
        return s


def batch_of(cone: Cone, v: Array, s: Array, z: Array, **newton: Array) -> Batch:
    """A workspace for the cone. Newton passes its `directions`, `weights`, `extra` and `vector`."""
    flat = {"v": v, "s": s, "z": z} | dict.fromkeys(
        ("directions", "weights", "extra", "vector"), v[:0]
    )
    names = ["split", "balance"] + ["multiply" if cone.matrix_free else "linearize"] * bool(newton)
    return Batch(
        **{name: getattr(cone, name).address for name in names},
        **{name: array.reshape(cone.count, -1) for name, array in (flat | newton).items()},
        parameters=cone.parameters.copy(),
        state=np.zeros((cone.count, cone.state_size)),
        searches=np.empty((cone.count, 3)),
        pending=np.empty(cone.count, np.uint32),
        work=np.empty(cone.work_size),
        side=cone.side,
        variant=cone.variant,
        sheared=cone.sheared,
    )
