"""L D L' of a quasi-definite matrix: sparse columns first, and then a dense tail by BLAS.

Such a matrix has these factors in any order (Vanderbei, 1995), so the order is chosen once, for
sparsity. The factors overwrite the matrix, and hold L D rather than L.
"""

from ..._arrays import Array
from ..._lapack import PLAIN, TRANSPOSED, dgemm
from ..._loops import axpy, dot, fill, largest
from ..._native import Index, Struct, Table, jit

PANEL = 16  # columns of the tail that one matrix product updates


class Factors(Struct):
    values: Array  # the sparse columns, each with its diagonal first
    starts: Index
    rows: Index
    in_tail: Index  # per sparse column, its first entry in a row of the tail
    update_starts: Index  # per sparse column, the entries of L in its row: their column and place
    update_columns: Index
    update_places: Index
    wide: int  # a column with this many entries in the tail updates it by BLAS
    dense: Table  # room for those columns, and then the tail; each row is a column
    panel: Table
    least: Array  # per pivot: its sign, and a magnitude that it has in exact arithmetic
    inverse: Array  # of the pivots
    dense_inverse: Array
    where: Index


@jit
def _invert(pivot: float, least: float) -> float:
    """A pivot that rounding has made too small gets the size of that rounding."""
    if pivot / least >= 0.5:
        return 1 / pivot
    return 1 / (least + abs(pivot) if least > 0 else least - abs(pivot))


@jit
def factor(f: Factors, negligible: float) -> None:
    values, starts, rows, where, inverse = f.values, f.starts, f.rows, f.where, f.inverse
    dense, scales, panel, lead = f.dense, f.dense_inverse, f.panel, len(f.in_tail)
    size = dense.shape[1]
    first = top = len(dense) - size
    for j in range(lead):
        end = starts[j + 1]
        if f.update_starts[j] < f.update_starts[j + 1]:
            for p in range(starts[j], end):
                where[rows[p]] = p
            for r in range(f.update_starts[j], f.update_starts[j + 1]):
                k, place = f.update_columns[r], f.update_places[r]
                ratio = values[place] * inverse[k]
                for p in range(place, starts[k + 1]):
                    values[where[rows[p]]] -= ratio * values[p]
        inverse[j] = _invert(values[starts[j]], f.least[j])
        if end - f.in_tail[j] < f.wide:
            for p in range(f.in_tail[j], end):
                column, ratio = dense[top + rows[p] - lead], values[p] * inverse[j]
                for q in range(p, end):
                    column[rows[q] - lead] -= ratio * values[q]
        elif largest(values[f.in_tail[j] : end]) ** 2 * abs(inverse[j]) > negligible:
            first -= 1
            column, scales[first] = dense[first], inverse[j]
            fill(column, 0.0)
            for p in range(f.in_tail[j], end):
                column[rows[p] - lead] = values[p]

    for start in range(0, size, PANEL):
        width, depth = min(PANEL, size - start), top + start - first
        for k in range(first, top + start):
            for i in range(width):
                panel[k - first, i] = dense[k, start + i] * scales[k]
        if depth:
            earlier, here = dense[first, start:], dense[top + start, start:]
            dgemm(PLAIN, TRANSPOSED, size - start, width, depth, -1.0, earlier, size, panel, PANEL,
                  1.0, here, size)  # fmt: skip
        for j in range(start, start + width):
            column = dense[top + j]
            scales[top + j] = inverse[lead + j] = _invert(column[j], f.least[lead + j])
            for i in range(j + 1, start + width):
                axpy(-column[i] * inverse[lead + j], column[i:], dense[top + i, i:])


@jit
def solve(f: Factors, x: Array) -> None:
    """In place."""
    values, starts, rows, inverse, lead = f.values, f.starts, f.rows, f.inverse, len(f.in_tail)
    dense, size, tail = f.dense, f.dense.shape[1], x[lead:]
    top = len(dense) - size
    for j in range(lead):
        ratio = x[j] * inverse[j]
        for p in range(starts[j] + 1, starts[j + 1]):
            x[rows[p]] -= ratio * values[p]
    for j in range(size):
        axpy(-tail[j] * inverse[lead + j], dense[top + j, j + 1 :], tail[j + 1 :])
    for j in range(size - 1, -1, -1):
        tail[j] = (tail[j] - dot(dense[top + j, j + 1 :], tail[j + 1 :])) * inverse[lead + j]
    for j in range(lead - 1, -1, -1):
        total = x[j]
        for p in range(starts[j] + 1, starts[j + 1]):
            total -= values[p] * x[rows[p]]
        x[j] = total * inverse[j]
