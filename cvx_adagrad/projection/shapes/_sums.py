"""One bound on a sum of entropies, exponentials or powers."""

import numpy as np

from ..._arrays import Array, Indices
from .._form import ConicForm, Entries, add_up
from ..cones import Exponential, Power
from ..polytopes import Curve, Entropy, LogSumExp, PNorm
from ._linear import lifted_rows, sole_inequality

_DENSE_ENTRIES = 1_000_000


def smooth_sum(form: ConicForm) -> Curve | None:
    """Blocks of three rows, one for each auxiliary variable t, and one inequality in the t."""
    if [cone.dim for cone in form.cones.curved] != [3] or form.cost.any():
        return None
    limit = sole_inequality(form, lifted_rows(form)[: form.cones.linear].nonzero()[0])
    if limit is None:
        return None
    (budget, bound), ((cone, rows),) = limit, form.cones.curved_rows()
    if isinstance(cone, Exponential):
        return _entropy(form, rows, budget, bound) or _exponentials(form, rows, budget, bound)
    return _powers(form, rows, budget, bound, cone.alpha) if isinstance(cone, Power) else None


def _entropy(form: ConicForm, rows: Indices, budget: Array, bound: float) -> Entropy | None:
    """Blocks (t, c x_j, prior), one for each j."""
    terms, size = _terms(form, budget, *rows[:, [0, 2, 1]].T), form.visible
    if terms is None:
        return None
    prices, prior, entries, shift = terms
    if not _one_each(entries, range(size)) or shift.any() or (entries.value <= 0).any():
        return None
    scales = -prices * entries.value
    if (scales <= 0).any():
        return None
    linear = budget[:size] + add_up(entries.column, scales * np.log(entries.value / prior), size)
    unit = scales.max()
    return Entropy(add_up(entries.column, scales / unit, size), linear / unit, bound / unit)


def _exponentials(form: ConicForm, rows: Indices, budget: Array, bound: float) -> Curve | None:
    """Blocks (e, c, t), which say t >= c exp(e / c)."""
    if (terms := _pure_terms(form, budget, bound, *rows[:, ::-1].T)) is None:
        return None
    shares, c, factor, shift = terms
    return LogSumExp(factor / c[:, None], shift / c + np.log(shares * c))


def _powers(
    form: ConicForm, rows: Indices, budget: Array, bound: float, alpha: Array
) -> Curve | None:
    """Blocks (t, c, e), which say t >= c |e / c|^p, for p = 1 / alpha."""
    if np.ptp(alpha[:, 0]) or (p := 1 / alpha.item(0)) <= 2:
        return None
    if (terms := _pure_terms(form, budget, bound, *rows.T)) is None:
        return None
    shares, c, factor, shift = terms
    scales = (shares * c) ** (1 / p) / c
    return PNorm(factor * scales[:, None], shift * scales, p)


def _terms(
    form: ConicForm, budget: Array, own: Indices, constant: Indices, affine: Indices
) -> tuple[Array, Array, Entries, Array] | None:
    """Per block, given its rows: the budget's price of the first, the second, and the third.

    None unless these are a multiple of its t, a positive constant, and an affine function of x.
    """
    A, b, size = form.A, form.b, form.visible
    multiples, entries = A.take_rows(own), A.take_rows(affine)
    if (
        not _one_each(multiples, range(size, len(budget)))
        or (b[own].any() or A.row_counts()[constant].any() or (b[constant] <= 0).any())
        or (entries.column >= size).any()
    ):
        return None
    entries = Entries(entries.row, entries.column, -entries.value, (len(affine), size))
    return -budget[multiples.column] / multiples.value, b[constant], entries, b[affine]


def _pure_terms(
    form: ConicForm, budget: Array, bound: float, *rows: Indices
) -> tuple[Array, Array, Array, Array] | None:
    """The same if the budget holds the t alone, with prices as shares of it and dense rows."""
    if bound <= 0 or budget[: form.visible].any() or len(rows[0]) * form.visible > _DENSE_ENTRIES:
        return None
    if (terms := _terms(form, budget, *rows)) is None or (terms[0] <= 0).any():
        return None
    prices, constants, entries, shift = terms
    return prices / bound, constants, entries.dense(), shift


def _one_each(entries: Entries, columns: range) -> bool:
    """Whether each row has one entry, and the entries take up exactly these columns."""
    return (entries.row_counts() == 1).all() and np.array_equal(np.sort(entries.column), columns)
