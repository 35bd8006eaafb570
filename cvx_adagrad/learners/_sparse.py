"""Gradients with few non-zeros, and a way to hand out points at no greater cost."""

import weakref
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._arrays import Array
from .._inputs import as_array, check_shape
from .._native import Index, index

LEAST_SHARED = 1 << 15  # entries, from which a copy of the point costs more than a sparse step
_FRAMES, _MOST_STALE = 3, 16


class SparseGradient(NamedTuple):
    """Finite values at distinct positions of the flattened point."""

    positions: Index
    values: Array


Gradient: TypeAlias = Array | SparseGradient


def as_sparse(g: Any, shape: tuple[int, ...], name: str) -> SparseGradient:
    """From a scipy.sparse array or matrix. It shares no memory with g."""
    check_shape(g, shape, name)
    if g.format == "csr" and len(g.indptr) == 2 and g.has_canonical_format:  # one row
        positions, values = g.indices[: g.nnz], g.data[: g.nnz]
    else:
        entries = g.tocoo(copy=True)
        entries.sum_duplicates()
        positions, values = np.ravel_multi_index(entries.coords, entries.shape), entries.data
    return SparseGradient(index(positions).copy(), as_array(values, name).copy())


def dense(g: Gradient, size: int) -> Array:
    if not isinstance(g, SparseGradient):
        return g
    full = np.zeros(size)
    full[g.positions] = g.values
    return full


class Frames:
    """Read-only copies of a point. One that its holders have let go is mended, and used again."""

    def __init__(self, t: int) -> None:
        self.t = t  # the round that they know of
        # Each copy, the positions that have changed since, and what was handed out.
        self._frames: list[tuple[Array, list[Index], weakref.ref[Array]]] = []

    def advance(self, positions: Index) -> None:
        self._frames = [frame for frame in self._frames if len(frame[1]) < _MOST_STALE]
        for _, stale, _ in self._frames:
            stale.append(positions)
        self.t += 1

    def of(self, x: Array) -> Array:
        for k, (values, stale, handed) in enumerate(self._frames):
            if (view := handed()) is None:
                for positions in stale:
                    values[positions] = x[positions]
                del self._frames[k]
                break
            if not stale:
                return view
        else:
            values = x.copy()
        view = np.frombuffer(values.data.toreadonly())  # which any slice of it keeps alive
        self._frames = [(values, [], weakref.ref(view)), *self._frames[: _FRAMES - 1]]
        return view
