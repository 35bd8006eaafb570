"""Read a conic form as a polyhedron and at most one further constraint.

Every test here is on the compiled rows and is exact. So it does not matter how the user spelled a
set, and one that only resembles a known shape is not taken for it.
"""

from typing import NamedTuple

import numpy as np

from .._arrays import EPS, Array, Indices, Mask
from ..errors import EmptySetError
from ._form import ConicForm, Entries, add_up
from .cones import Exponential, Rotated, SecondOrder
from .polytopes import L1, Entropy


class Linear(NamedTuple):
    """The linear constraints on x alone: bounds, and rows whose largest entry is 1 in size."""

    lower: Array
    upper: Array
    rows: Entries
    least: Array
    most: Array


class Squares(NamedTuple):
    """|factor @ x + shift|^2 + linear @ x <= bound."""

    factor: Entries
    shift: Array
    linear: Array
    bound: float


def linear_part(form: ConicForm) -> Linear:
    A, cones, size = form.A, form.cones, form.visible
    plain = ~_lifted_rows(form)
    plain[cones.linear :] = False
    counts, equal = A.row_counts(), np.arange(cones.size) < cones.equalities
    single = A.where((plain & (counts == 1))[A.row])
    ends, both = form.b[single.row] / single.value + 0.0, equal[single.row]
    lower, upper = np.full(size, -np.inf), np.full(size, np.inf)
    below, above = both | (single.value < 0), both | (single.value > 0)
    np.maximum.at(lower, single.column[below], ends[below])
    np.minimum.at(upper, single.column[above], ends[above])

    chosen = (plain & (counts > 1)).nonzero()[0]
    rows = A.take_rows(chosen)
    starts = np.append(0, counts[chosen].cumsum())
    scale = np.copysign(rows.row_peaks(), rows.value[starts[:-1]])
    rows = Entries(rows.row, rows.column, rows.value / scale[rows.row], (len(chosen), size))
    ends = form.b[chosen] / scale
    # Rows that are now the same are the two sides of one.
    first: dict[bytes, int] = {}
    twin = np.empty(len(chosen), np.intp)
    for i, span in enumerate(map(slice, starts[:-1].tolist(), starts[1:].tolist())):
        twin[i] = first.setdefault(rows.column[span].tobytes() + rows.value[span].tobytes(), i)
    least, most = np.full(len(chosen), -np.inf), np.full(len(chosen), np.inf)
    np.maximum.at(least, twin, np.where(equal[chosen] | (scale < 0), ends, -np.inf))
    np.minimum.at(most, twin, np.where(equal[chosen] | (scale > 0), ends, np.inf))
    kept = np.fromiter(first.values(), np.intp)
    least, most = least[kept], most[kept]
    return Linear(lower, _ordered(lower, upper), rows.take_rows(kept), least, _ordered(least, most))


def _ordered(lower: Array, upper: Array) -> Array:
    """The upper ends, raised where only rounding put them below the lower ones."""
    if np.count_nonzero(lower - upper > 8 * EPS * abs(lower)):
        raise EmptySetError
    return np.maximum(lower, upper)


def further_constraint(form: ConicForm) -> L1 | Squares | Entropy | None:
    """All that `linear_part` leaves out, if it is one constraint or regulariser of these kinds."""
    curved = form.cones.curved
    if form.A.shape[1] == form.visible:
        return _norm(form)
    if not curved:
        return _absolute_values(form)
    budget = _budget(form, _lifted_rows(form)[: form.cones.linear].nonzero()[0])
    if budget is None or form.cost.any():
        return None
    if all(isinstance(cone, Rotated) for cone in curved):
        return _squares(form, *budget)
    return _entropy(form, *budget) if len(curved) == 1 else None


def separable_cost(form: ConicForm) -> tuple[Array, Array] | None:
    """q and c, if the regulariser is sum(q x^2) / 2 + c @ x plus a constant."""
    (priced,), curved = form.cost.nonzero(), form.cones.curved
    budget = _budget(form, _lifted_rows(form)[: form.cones.linear].nonzero()[0])
    if budget is None or form.visible != len(form.at) or priced.tolist() != [len(form.cost) - 1]:
        return None
    if not (curved and all(isinstance(cone, Rotated) for cone in curved)):
        return None
    squares = _squares(form, budget[0][:-1] / -budget[0][-1], 1.0)
    if squares is None or (squares.factor.row_counts() > 1).any():
        return None
    factor, shift, linear, unit = squares  # all divided by the same number, as the bound shows
    curvature = add_up(factor.column, factor.value**2, form.visible)
    return 2 * curvature / unit, (2 * factor.transpose_dot(shift) + linear) / unit


def _lifted_rows(form: ConicForm) -> Mask:
    lifted = np.zeros(form.cones.size, dtype=bool)
    lifted[form.A.row[form.A.column >= form.visible]] = True
    return lifted


def _budget(form: ConicForm, rows: Indices) -> tuple[Array, float] | None:
    """The coefficients and the bound of the given row, if it is one inequality."""
    if len(rows) != 1 or not form.cones.equalities <= rows[0] < form.cones.linear:
        return None
    return form.A.take_rows(rows).dense()[0], float(form.b[rows[0]])


def _one_each(entries: Entries, columns: range) -> bool:
    """Whether each row has one entry, and the entries take up exactly these columns."""
    return (entries.row_counts() == 1).all() and np.array_equal(np.sort(entries.column), columns)


def _over_x(form: ConicForm, rows: Entries) -> Entries:
    return rows._replace(shape=(rows.shape[0], form.visible))


def _norm(form: ConicForm) -> Squares | None:
    """One block with a constant head. Presolve has made a rotated block's two factors equal."""
    if len(form.cones.curved) != 1:
        return None
    ((cone, rows),) = form.cones.curved_rows()
    if cone.count != 1 or not isinstance(cone, SecondOrder | Rotated):
        return None
    head, tail = np.split(rows[0], [2 if isinstance(cone, Rotated) else 1])
    factor, radius = form.A.take_rows(tail), float(form.b[head[0]])
    if form.A.row_counts()[head].any() or not len(factor.row) or radius < 0:
        return None
    unit = abs(factor.value).max()
    factor = factor._replace(value=factor.value / unit)
    return Squares(factor, -form.b[tail] / unit, np.zeros(form.visible), (radius / unit) ** 2)


def _squares(form: ConicForm, budget: Array, bound: float) -> Squares | None:
    """Blocks |w|^2 <= constant * t, one for each auxiliary t, and a bound on a sum of the t."""
    A, b, size = form.A, form.b, form.visible
    blocks = [rows for _, rows in form.cones.curved_rows()]
    heads = np.concatenate([rows[:, :2] for rows in blocks])
    counts = A.row_counts()
    constant, varying = np.where(counts[heads[:, :1]] == 0, heads, heads[:, ::-1]).T
    tails = np.concatenate([rows[:, 2:].ravel() for rows in blocks])
    epigraphs, factor = A.take_rows(varying), A.take_rows(tails)
    if (
        not _one_each(epigraphs, range(size, len(budget)))
        or (counts[constant].any() or b[varying].any() or (b[constant] <= 0).any())
        or (not len(factor.row) or factor.column.max() >= size)
    ):
        return None
    weights = -budget[epigraphs.column] / (epigraphs.value * b[constant])
    if (weights <= 0).any():
        return None
    widths = np.concatenate([np.full(len(rows), rows.shape[1] - 2) for rows in blocks])
    roots = np.sqrt(weights).repeat(widths)
    values = factor.value * roots[factor.row]
    unit = abs(values).max()
    factor = _over_x(form, factor._replace(value=values / unit))
    return Squares(factor, -b[tails] * roots / unit, budget[:size] / unit**2, bound / unit**2)


def _entropy(form: ConicForm, budget: Array, bound: float) -> Entropy | None:
    """Blocks (t, c x_j, constant), one for each j and each auxiliary t, and a bound on the t."""
    ((cone, rows),) = form.cones.curved_rows()
    if not isinstance(cone, Exponential):
        return None
    size, prior = form.visible, form.b[rows[:, 2]]
    hypographs, entries, rest = (form.A.take_rows(rows[:, k]) for k in range(3))
    if (
        not (_one_each(hypographs, range(size, len(budget))) and _one_each(entries, range(size)))
        or (len(rest.row) or form.b[rows[:, :2]].any())
        or ((prior <= 0).any() or (entries.value >= 0).any())
    ):
        return None
    scales = -budget[hypographs.column] * entries.value / hypographs.value
    if (scales <= 0).any():
        return None
    linear = budget[:size] + add_up(entries.column, scales * np.log(-entries.value / prior), size)
    unit = scales.max()
    return Entropy(add_up(entries.column, scales / unit, size), linear / unit, bound / unit)


def _absolute_values(form: ConicForm) -> L1 | None:
    """Pairs t >= +-(a x_j - b), and one row that bounds a sum of the t or makes it the cost."""
    A, size = form.A, form.visible
    hidden = A.where((A.column >= size) & (form.cost[A.column] == 0))
    floors = hidden.where(hidden.value < 0)
    sums = hidden.row[hidden.value > 0]
    budget = _budget(form, sums[:1] if len(sums) and sums[0] == sums[-1] else sums[:0])
    if budget is None or budget[0][:size].any():
        return None
    coefficients, bound = budget
    order = floors.column.argsort(kind="stable")
    rows, columns, depths = floors.row[order], floors.column[order], -floors.value[order]
    if (
        not np.array_equal(columns, (coefficients > 0).nonzero()[0].repeat(2))
        or np.count_nonzero(_lifted_rows(form)) != len(rows) + 1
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
