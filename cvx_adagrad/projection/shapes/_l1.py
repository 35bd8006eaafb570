"""A weighted l1 constraint or regulariser."""

import numpy as np

from .._form import ConicForm, add_up
from ..polytopes import L1
from ._linear import lifted_rows, sole_inequality


def l1_part(form: ConicForm) -> L1 | None:
    """Pairs t >= +-(a x_j - b), and one row that bounds a sum of the t or makes it the cost."""
    A, size = form.A, form.visible
    if form.cones.curved:
        return None
    hidden = A.where((A.column >= size) & (form.cost[A.column] == 0))
    floors = hidden.where(hidden.value < 0)
    sums = hidden.row[hidden.value > 0]
    budget = sole_inequality(form, sums[:1] if len(sums) and sums[0] == sums[-1] else sums[:0])
    if budget is None or budget[0][:size].any():
        return None
    coefficients, bound = budget
    order = floors.column.argsort(kind="stable")
    rows, columns, depths = floors.row[order], floors.column[order], -floors.value[order]
    if (
        not np.array_equal(columns, (coefficients > 0).nonzero()[0].repeat(2))
        or np.count_nonzero(lifted_rows(form)) != len(rows) + 1
        or rows.min() < form.cones.equalities
        or (A.row_counts()[rows] != 2).any()
    ):
        return None
    firsts = A.row.searchsorted(rows)  # x comes before t in each row
    slopes, offsets, entries = A.value[firsts] / depths, form.b[rows] / depths, A.column[firsts]
    if (
        entries.max() >= size
        or (entries[::2] != entries[1::2]).any()
        or np.bincount(entries).max() > 2
        or ((slopes[::2] + slopes[1::2]).any() or (offsets[::2] + offsets[1::2]).any())
    ):
        return None
    centre = add_up(entries[::2], offsets[::2] / slopes[::2], size)
    weights = add_up(entries[::2], abs(slopes[::2]) * coefficients[columns[::2]], size)
    (priced,) = form.cost.nonzero()
    if len(priced):
        rate = -coefficients[priced[0]] / form.cost[priced[0]]
        return L1(centre, weights / rate, None) if len(priced) == 1 and rate > 0 else None
    return L1(centre, weights / weights.max(), bound / weights.max()) if bound >= 0 else None
