"""The linear constraints of a form."""

from typing import NamedTuple

import numpy as np

from ..._arrays import EPS, Array, Indices, Mask
from ...errors import EmptySetError
from .._form import ConicForm, Entries


class Linear(NamedTuple):
    """The linear constraints on x alone: bounds, and rows whose largest entry is 1 in size."""

    lower: Array
    upper: Array
    rows: Entries
    least: Array
    most: Array


def linear_part(form: ConicForm) -> Linear:
    A, cones, size = form.A, form.cones, form.visible
    plain = ~lifted_rows(form)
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
    # A row's ends are sums that the user computed, whose rounding can be far above their own size.
    noise = 1e-11 * abs(least) + (1e-14 * np.median(abs(ends)) if (least > most).any() else 0.0)
    upper, most = _ordered(lower, upper, 8 * EPS * abs(lower)), _ordered(least, most, noise)
    return Linear(lower, upper, rows.take_rows(kept), least, most)


def _ordered(lower: Array, upper: Array, noise: Array) -> Array:
    """The upper ends, raised where only rounding put them below the lower ones."""
    if np.count_nonzero(lower - upper > noise):
        raise EmptySetError
    return np.maximum(lower, upper)


def lifted_rows(form: ConicForm) -> Mask:
    lifted = np.zeros(form.cones.size, dtype=bool)
    lifted[form.A.row[form.A.column >= form.visible]] = True
    return lifted


def sole_inequality(form: ConicForm, rows: Indices) -> tuple[Array, float] | None:
    """The coefficients and the bound of the given row, if it is one inequality."""
    if len(rows) != 1 or not form.cones.equalities <= rows[0] < form.cones.linear:
        return None
    return form.A.take_rows(rows).dense()[0], float(form.b[rows[0]])
