"""Bounds that the rows imply one at a time, by interval arithmetic."""

import numpy as np

from .._arrays import Array, Mask
from ._form import ConicForm, add_up
from .cones import Exponential, Power, Rotated, Semidefinite

_SWEEPS = 5  # rounds of bound propagation


def implied_bounds(form: ConicForm) -> tuple[Array, Array]:
    """A box around the set, over the visible columns. It need not be the least one."""
    lower, upper, _ = _propagate(form)
    return lower[: form.visible], upper[: form.visible]


def forced_zeros(form: ConicForm) -> Mask:
    """The curved rows whose slack cannot be negative in its cone, nor positive in the set."""
    curved = np.arange(len(form.b)) >= form.cones.linear
    return curved & form.cones.nonnegative() & (_propagate(form)[2] == 0)


@np.errstate(all="ignore")
def _propagate(form: ConicForm) -> tuple[Array, Array, Array]:
    """Lower and upper bounds on u, and upper ones on the slacks."""
    A, b, (m, n) = form.A.where(form.A.value != 0), form.b, form.A.shape
    lower, upper = np.full(n, -np.inf), np.full(n, np.inf)
    for _ in range(_SWEEPS):
        # Per sign: lower bounds on sign * A u in each row, with and without each term.
        others, reach = {}, {}
        for sign in (1, -1):
            values = sign * A.value
            terms = values * np.where(values > 0, lower[A.column], upper[A.column])
            endless = np.isinf(terms)
            terms[endless] = 0
            total, count = add_up(A.row, terms, m), np.bincount(A.row[endless], minlength=m)
            others[sign] = np.where(count[A.row] > endless, -np.inf, total[A.row] - terms)
            reach[sign] = np.where(count > 0, -np.inf, total)
        least, most = _slack_ranges(form, b - reach[1])
        for sign, limit in ((1, b - least), (-1, most - b)):
            values = sign * A.value
            ends = (limit[A.row] - others[sign]) / values
            np.minimum.at(upper, A.column[values > 0], ends[values > 0])
            np.maximum.at(lower, A.column[values < 0], ends[values < 0])
    return lower, upper, b - reach[1]


def _slack_ranges(form: ConicForm, greatest: Array) -> tuple[Array, Array]:
    """The lower and upper limits that the cones put on the slacks, given upper bounds on them."""
    cones = form.cones
    least, most = np.zeros(cones.size), np.full(cones.size, np.inf)
    most[: cones.equalities] = 0
    for cone, rows in cones.curved_rows():
        tops, signed = np.maximum(greatest[rows], 0.0), cone.nonnegative()
        if isinstance(cone, Exponential):
            # s2 log(s3 / s2) rises with s2 up to s3 / e.
            most[rows[:, 0]] = np.minimum(tops[:, 1], tops[:, 2] / np.e)
            most[rows[:, 0]] *= np.maximum(np.log(tops[:, 2] / tops[:, 1]), 1.0)
            least[rows[:, 0]] = -np.inf
            continue
        if isinstance(cone, Power):
            size = (tops[:, :-1] ** cone.parameters).prod(axis=1, keepdims=True)
        elif isinstance(cone, Rotated):
            size = np.sqrt(2 * tops[:, :1] * tops[:, 1:2])
        elif isinstance(cone, Semidefinite):
            j, i = np.tril_indices(cone.side)
            size = np.sqrt(2 * tops[:, signed][:, i] * tops[:, signed][:, j])
        else:
            size = tops[:, :1]
        least[rows], most[rows] = np.where(signed, 0.0, -size), np.where(signed, np.inf, size)
    return np.where(np.isnan(least), -np.inf, least), np.where(np.isnan(most), np.inf, most)
