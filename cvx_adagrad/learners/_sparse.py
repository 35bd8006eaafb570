"""Sparse gradients, and snapshots of the point that cost no more than a sparse step."""

import weakref
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._arrays import Array
from .._inputs import as_array, check_shape
from .._native import Index, index

LEAST_SHARED = 1 << 15  # from this many entries, a copy of x costs more than a sparse step
_MAX_BUFFERS = 3
_MAX_STALE_ROUNDS = 16  # a buffer that is more rounds out of date is dropped


class SparseGradient(NamedTuple):
    """Finite values at distinct positions of the flattened point."""

    positions: Index
    values: Array


Gradient: TypeAlias = Array | SparseGradient


def as_sparse(g: Any, shape: tuple[int, ...], name: str) -> SparseGradient:
    """Convert a scipy.sparse array or matrix. The result shares no memory with g."""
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


class Snapshots:
    """Read-only copies of a point. A buffer that is no longer referenced is patched and reused."""

    def __init__(self, t: int) -> None:
        self.t = t  # the last round that `advance` has recorded
        # For each buffer: its values, the positions changed since, and the view handed out.
        self._buffers: list[tuple[Array, list[Index], weakref.ref[Array]]] = []

    def advance(self, positions: Index) -> None:
        """Record that one more round has changed these positions."""
        self._buffers = [buffer for buffer in self._buffers if len(buffer[1]) < _MAX_STALE_ROUNDS]
        for _, stale, _ in self._buffers:
            stale.append(positions)
        self.t += 1

    def of(self, x: Array) -> Array:
        """A read-only snapshot of x."""
        for k, (values, stale, handed) in enumerate(self._buffers):
            if (view := handed()) is None:
                for positions in stale:
                    values[positions] = x[positions]
                del self._buffers[k]
                break
            if not stale:
                return view
        else:
            values = x.copy()
        view = np.frombuffer(values.data.toreadonly())  # which any slice of it keeps alive
        self._buffers = [(values, [], weakref.ref(view)), *self._buffers[: _MAX_BUFFERS - 1]]
        return view
