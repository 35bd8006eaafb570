"""The order of elimination and the pattern of the factors, from the pattern of the matrix."""

import math

import numpy as np
import qdldl
import scipy.sparse as sp

from ..._arrays import Array, Indices
from ..._native import Index, entry, index
from .. import _tolerances as tol
from .._form import runs, starts_of
from ._ldl import PANEL, Factors

_TAIL_DENSITY = 0.9  # the tail starts at the first column that is this full
_LEAST_TAIL = 8  # a smaller one is not worth a call to BLAS
_WIDE = 0.25  # the share of the tail from which a column's update of it is a dense one


class Symbolic:
    """Symbolic factorisation of a graph in which the nodes `last` form a clique, ordered last.

    The first nodes are `variables`, and the rest are rows.
    `storage` holds the factors, and `spare` more numbers after them.
    """

    def __init__(
        self, size: int, variables: int, edges: tuple[Indices, Indices], last: Indices, spare: int
    ) -> None:
        order, bound = _order(size, variables, *edges, last)
        graph, counts = self._arrange(order, edges), np.ones(bound, np.uint32)
        _row_subtrees(*graph, counts, counts[:0], *np.empty((2, bound), np.uint32))
        full = (counts >= _TAIL_DENSITY * (size - np.arange(bound))).nonzero()[0]
        lead = int(full[0]) if len(full) else bound
        if size - lead < _LEAST_TAIL and bound == size:
            lead = size
        if lead < bound:  # the tail's order is free, and this one keeps dense rows contiguous
            order[lead:bound].sort()
            graph = self._arrange(order, edges)
        starts, tail = starts_of(counts[:lead]), size - lead
        rows, column = np.empty(starts[-1], np.uint32), np.arange(lead).repeat(counts[:lead])
        rows[starts[:-1]] = np.arange(lead)
        _row_subtrees(*graph, index(starts[:-1] + 1), rows, *np.empty((2, lead), np.uint32))

        inner = np.bincount(column[rows < lead], minlength=lead)
        is_wide = counts[:lead] - inner >= max(_WIDE * tail, 1)
        sparse = (rows < lead) | ~is_wide[column]
        rows, column, slots = rows[sparse], column[sparse], starts_of(is_wide)
        starts = starts_of(np.where(is_wide, inner, counts[:lead]))
        places = ((rows < lead) & (rows != column)).nonzero()[0]
        places = places[rows[places].argsort(kind="stable")]
        self._keys, self._lead, self._tail = column * size + rows, lead, tail
        # Per node, the row of the dense storage that holds its entries in the tail, or -1.
        self._slots = np.append(np.where(is_wide, slots[:-1], -1), slots[-1] + np.arange(tail))
        self.spare_start = len(rows) + (slots[-1] + tail) * tail
        self.storage: Array = np.zeros(self.spare_start + spare)
        dense = self.storage[len(rows) : self.spare_start].reshape(slots[-1] + tail, tail)
        self.factors = Factors(
            values=self.storage[: len(rows)],
            starts=index(starts),
            rows=rows,
            in_tail=index(starts[:-1] + inner),
            slots=index(slots),
            update_starts=index(starts_of(np.bincount(rows[places], minlength=lead))),
            update_columns=index(column[places]),
            update_places=index(places),
            wide=dense[: slots[-1]],
            tail=dense[slots[-1] :],
            least=np.empty(size),
            inverse=np.empty(size),
            where=np.empty(size, np.uint32),
            packed=np.empty((slots[-1], tail)),
            panel=np.empty((tail, PANEL)),
        )

    def place(self, first: Indices, second: Indices) -> Indices:
        """Where in `storage` the entries between these nodes are."""
        ends, lead = (self.position[first], self.position[second]), self._lead
        row, column = np.maximum(*ends), np.minimum(*ends)
        places = len(self._keys) + self._slots[column] * self._tail + row - lead
        sparse = ((row < lead) | (self._slots[column] < 0)).nonzero()[0]
        places[sparse] = self._keys.searchsorted(column[sparse] * len(self.position) + row[sparse])
        return places

    def _arrange(self, order: Indices, edges: tuple[Indices, Indices]) -> tuple[Index, Index]:
        """Take this order, and return the lower triangle in it, by rows."""
        self.position = np.empty(len(order), np.intp)
        self.position[order] = np.arange(len(order))
        ends = self.position[edges[0]], self.position[edges[1]]
        later, earlier = np.maximum(*ends), np.minimum(*ends)
        return index(starts_of(np.bincount(later, minlength=len(order)))), index(
            earlier[later.argsort()]
        )


def _order(
    size: int, variables: int, first: Indices, second: Indices, last: Indices
) -> tuple[Indices, int]:
    """Approximate minimum degree, and how many nodes come before `last`."""
    apart = first != second
    degree = np.bincount(np.concatenate([first[apart], second[apart]]), minlength=size)
    free = np.ones(size, dtype=bool)
    free[last] = False
    many = max(min(tol.DENSE_ROW * math.sqrt(size), _WIDE * size), 2 * _LEAST_TAIL)
    dense = (free & (degree > many)).nonzero()[0]
    free[dense] = False
    nodes, number = free.nonzero()[0], free.cumsum() - 1
    inner = apart & free[first] & free[second]
    if inner.any():
        # qdldl orders only as part of a factorisation, so give it a matrix that has one.
        ends, each = (number[first[inner]], number[second[inner]]), np.arange(len(nodes))
        places = np.append(np.minimum(*ends), each), np.append(np.maximum(*ends), each)
        values = np.append(np.ones(len(ends[0])), degree[nodes] + 1.0)
        matrix = sp.csc_matrix((values, places), (len(nodes), len(nodes)))
        nodes = nodes[qdldl.Solver(matrix, upper=True).factors()[2]]
    # Of dense rows and dense variables, those that come second make up the tail.
    if np.count_nonzero(dense < variables) <= len(dense) / 2 or len(last):
        dense = np.append(dense[dense >= variables], dense[dense < variables])
    return np.concatenate([nodes, dense, last]), size - len(last)


@entry
def _row_subtrees(
    starts: Index, columns: Index, cursor: Index, rows: Index, parent: Index, seen: Index
) -> None:
    """Advance `cursor` for each entry in the first columns of L, and list it if there are `rows`.

    A row of L is the union of the paths up the elimination tree from the matrix's entries in it.
    """
    lead = len(cursor)
    for k in range(len(starts) - 1):
        if k < lead:
            parent[k] = seen[k] = k
        for p in range(starts[k], starts[k + 1]):
            j = columns[p]
            while j < lead and seen[j] != k:
                if parent[j] == j:
                    parent[j] = k
                if len(rows):
                    rows[cursor[j]] = k
                cursor[j] += 1
                seen[j] = k
                j = parent[j]


def pairs(starts: Indices) -> tuple[Indices, Indices]:
    """For runs with these starts, each position with itself and with each later one of its run."""
    each, ends = np.arange(starts[-1]), starts[1:].repeat(np.diff(starts))
    return each.repeat(ends - each), runs(each, ends - each)
