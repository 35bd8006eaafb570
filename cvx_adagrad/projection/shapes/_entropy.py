"""An entropy or relative entropy constraint."""

import numpy as np

from .._form import ConicForm, Entries, add_up
from ..cones import Exponential
from ..polytopes import Entropy
from ._linear import lifted_rows, sole_inequality


def entropy_part(form: ConicForm) -> Entropy | None:
    """Blocks (t, c x_j, constant), one for each j and each auxiliary t, and a bound on the t."""
    if [type(cone) for cone in form.cones.curved] != [Exponential] or form.cost.any():
        return None
    limit = sole_inequality(form, lifted_rows(form)[: form.cones.linear].nonzero()[0])
    if limit is None:
        return None
    (budget, bound), ((_, rows),) = limit, form.cones.curved_rows()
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


def _one_each(entries: Entries, columns: range) -> bool:
    """Whether each row has one entry, and the entries take up exactly these columns."""
    return (entries.row_counts() == 1).all() and np.array_equal(np.sort(entries.column), columns)
