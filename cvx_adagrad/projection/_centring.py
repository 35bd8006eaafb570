"""Presolve for rows that are nearly a multiple of an equality.

An example is V' a beside sum(a) == 1, if V is far from the origin. Subtracting the multiple leaves
the same set, in rows that are no longer nearly dependent.
"""

import numpy as np

from .._arrays import Mask
from . import _tolerances as tol
from ._form import Entries, runs, starts_of


def centred(A: Entries, equalities: int, steady: Mask) -> tuple[Entries, Entries]:
    """(I - M) A and M, whose columns are among the equalities. Only `steady` rows take part."""
    counts, (m, n) = A.row_counts(), A.shape
    multiples = Entries(A.row[:0], A.row[:0], A.value[:0], (m, m))
    pivots = A.where((steady & (counts > 1) & (np.arange(m) < equalities))[A.row])
    if not len(pivots.row):
        return A, multiples
    # Each column's pivot row is the shortest equality that contains it.
    pivots = pivots.where(np.argsort(-counts[pivots.row], kind="stable"))
    pivot, coefficient = np.full(n, -1), np.ones(n)
    pivot[pivots.column], coefficient[pivots.column] = pivots.row, pivots.value
    at = ((pivot[A.column] >= 0) & steady[A.row]).nonzero()[0]
    keys = A.row[at] * m + pivot[A.column[at]]
    at, (keys, sizes) = at[keys.argsort(kind="stable")], np.unique(keys, return_counts=True)
    firsts, ratios = starts_of(sizes)[:-1], A.value[at] / coefficient[A.column[at]]
    least, most = (each.reduceat(ratios, firsts) for each in (np.minimum, np.maximum))
    spread = (most - least) / abs(least)
    near = (sizes == counts[keys % m]) & (spread > tol.ROUNDING) & (spread < 1 / tol.UNEVEN)
    if not near.any():
        return A, multiples
    places, value = runs(firsts[near], sizes[near]), A.value.copy()
    value[at[places]] = ratios[places] - least[near].repeat(sizes[near])
    value[at[places]] *= coefficient[A.column[at[places]]]
    multiples = Entries(keys[near] // m, keys[near] % m, least[near], (m, m))
    return A._replace(value=value).where((value != 0) | ~steady[A.row]), multiples
