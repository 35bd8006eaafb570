"""L D L' of a quasi-definite matrix: sparse columns first, and then a dense tail by BLAS.

Such a matrix has these factors in any order (Vanderbei, 1995), so the order is chosen once, for
sparsity. The factors overwrite the matrix, and hold L D rather than L. A sparse column is *wide* if
it has many entries in the rows of the tail; those are then stored densely too.
"""

import math

from ..._arrays import Array
from ..._lapack import LOWER, PLAIN, TRANSPOSED, dgemm, dsyrk
from ..._loops import axpy, dot, largest
from ..._native import Index, Struct, Table, jit

PANEL = 16  # columns of the tail that one matrix product updates


class Factors(Struct):
    """In the tables, each row holds a column."""

    values: Array  # the sparse columns, each with its diagonal first
    starts: Index
    rows: Index
    in_tail: Index  # per sparse column, its first entry in a row of the tail
    slots: Index  # per sparse column, how many before it are wide
    update_starts: Index  # per sparse column, the entries of L in its row: their column and place
    update_columns: Index
    update_places: Index
    wide: Table
    tail: Table
    least: Array  # per pivot: its sign, and a lower bound on its magnitude in exact arithmetic
    inverse: Array  # of the pivots
    where: Index  # workspaces
    packed: Table
    panel: Table


@jit
def _invert(pivot: float, least: float) -> float:
    """1 / pivot. If rounding took it below least / 2, its size becomes |least| + |pivot|."""
    if (pivot - least / 2) * least >= 0:
        return 1 / pivot
    return 1 / (least + math.copysign(pivot, least))


@jit
def factor(f: Factors, negligible: float) -> None:
    """Factor in place. Updates of the tail by wide columns are skipped if below `negligible`."""
    values, starts, rows, where, inverse = f.values, f.starts, f.rows, f.where, f.inverse
    wide = f.wide
    tail = f.tail
    packed = f.packed
    slots = f.slots
    lead = len(f.in_tail)
    size = len(f.tail)
    positive, negative = 0, len(packed)
    for j in range(lead):
        end, is_wide = starts[j + 1], slots[j] < slots[j + 1]
        if f.update_starts[j] < f.update_starts[j + 1]:
            for p in range(starts[j], end):
                where[rows[p]] = p
            for r in range(f.update_starts[j], f.update_starts[j + 1]):
                k, place = f.update_columns[r], f.update_places[r]
                ratio, last = values[place] * inverse[k], f.in_tail[k] if is_wide else starts[k + 1]
                for p in range(place, last):
                    values[where[rows[p]]] -= ratio * values[p]
                for p in range(last, starts[k + 1]):
                    wide[slots[j], rows[p] - lead] -= ratio * values[p]
                if slots[k] < slots[k + 1]:
                    axpy(-ratio, wide[slots[k]], wide[slots[j]])
        inverse[j] = _invert(values[starts[j]], f.least[j])
        for p in range(f.in_tail[j], end):
            ratio = values[p] * inverse[j]
            for q in range(p, end):
                tail[rows[p] - lead, rows[q] - lead] -= ratio * values[q]
        if is_wide and largest(wide[slots[j]]) ** 2 * abs(inverse[j]) > negligible:
            positive, negative = positive + (inverse[j] > 0), negative - (inverse[j] < 0)
            source, target = wide[slots[j]], packed[positive - 1 if inverse[j] > 0 else negative]
            root = math.sqrt(abs(inverse[j]))
            for i in range(size):
                target[i] = root * source[i]
    if positive:
        dsyrk(LOWER, PLAIN, size, positive, -1.0, packed, size, 1.0, tail, size)
    if negative < len(packed):
        dsyrk(
            LOWER, PLAIN, size, len(packed) - negative, 1.0, packed[negative], size, 1.0, tail, size
        )

    for start in range(0, size, PANEL):
        width = min(PANEL, size - start)
        for k in range(start):
            for i in range(width):
                f.panel[k, i] = tail[k, start + i] * inverse[lead + k]
        if start:
            dgemm(PLAIN, TRANSPOSED, size - start, width, start, -1.0, tail[0, start:], size,
                  f.panel, PANEL, 1.0, tail[start, start:], size)  # fmt: skip
        for j in range(start, start + width):
            # From `start` rather than the diagonal, as whole vectors cost less than ragged ones.
            column = tail[j, start:]
            inverse[lead + j] = _invert(tail[j, j], f.least[lead + j])
            for i in range(j + 1, start + width):
                axpy(-tail[j, i] * inverse[lead + j], column, tail[i, start:])


@jit
def solve(f: Factors, x: Array) -> None:
    """Overwrite x with the solution of L D L' solution = x."""
    values, starts, rows, inverse, lead = f.values, f.starts, f.rows, f.inverse, len(f.in_tail)
    tail, slots, rest = f.tail, f.slots, x[lead:]
    for j in range(lead):
        ratio = x[j] * inverse[j]
        for p in range(starts[j] + 1, starts[j + 1]):
            x[rows[p]] -= ratio * values[p]
        if slots[j] < slots[j + 1]:
            axpy(-ratio, f.wide[slots[j]], rest)
    for j in range(len(tail)):
        axpy(-rest[j] * inverse[lead + j], tail[j, j + 1 :], rest[j + 1 :])
    for j in range(len(tail) - 1, -1, -1):
        rest[j] = (rest[j] - dot(tail[j, j + 1 :], rest[j + 1 :])) * inverse[lead + j]
    for j in range(lead - 1, -1, -1):
        total = x[j] - dot(f.wide[slots[j]], rest) if slots[j] < slots[j + 1] else x[j]
        for p in range(starts[j] + 1, starts[j + 1]):
            total -= values[p] * x[rows[p]]
        x[j] = total * inverse[j]
