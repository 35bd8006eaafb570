"""The unit in which the constraints themselves measure each entry of x.

Each column and each row gets a magnitude, by least squares on their logarithms (Curtis and Reid,
1972). So a change of units carries over exactly. But a limit may be loose on purpose, so its
penalty is asymmetric: strong for magnitudes above the limit, and weak for those below.
"""

import numpy as np
import qdldl
import scipy.sparse as sp

from .._arrays import Array, Indices, Mask
from . import _tolerances as tol
from ._form import ConicForm, Entries, add_up, runs, starts_of

# Least-squares weights, from a row's own constant (_PINNED) down to the user's units (_PRIOR).
_PINNED, _STRONG, _LINKED, _OFFSET, _WEAK, _WEAKER, _PRIOR = 1e3, 1, 1e-2, 1e-3, 1e-6, 1e-7, 1e-10
_PASSES = 12  # the most Newton steps of the fit


def natural_units(form: ConicForm) -> Array | None:
    """Powers of two for the visible columns; or None if they are all about the same."""
    A, b, cones, (m, n) = form.A, form.b, form.cones, form.A.shape
    A = A.where(A.value != 0)
    counts, curved = A.row_counts(), np.arange(m) >= cones.linear
    # The rows whose constant says how large their terms may get.
    pinned = (cones.loosening() * b > 0) | ((counts == 0) & (b != 0))
    pinned[: cones.equalities] = ((counts == 1) & (b != 0))[: cones.equalities]
    offset = ~pinned & (b != 0) & ((counts > 1) | curved)
    if form.visible == 1 or _looks_even(form, A, pinned | offset):
        return None

    equations, stated = _AsymmetricLeastSquares(), (pinned | offset).nonzero()[0]
    places, limited = np.column_stack([A.column, n + A.row]), pinned[A.row]
    above, below = np.where(limited, _STRONG, _LINKED), np.where(limited, _WEAK, _LINKED)
    below[abs(A.value) < tol.ROUNDING * A.row_peaks()[A.row]] = _WEAKER  # perhaps only rounding
    equations.add(places, [1, -1], -np.log2(abs(A.value)), above, below)
    weights = np.where(pinned, _PINNED, _OFFSET)[stated]
    equations.add(n + stated[:, None], [1], np.log2(abs(b[stated])), weights, weights)
    # An auxiliary variable under a limit passes the limit on, as t in |x| <= t <= 1.
    passing = np.isin(A.column, A.column[limited & (A.column >= form.visible)])
    capped = pinned | (add_up(A.row, passing, m) > 0)
    for cone, rows in cones.curved_rows():
        tails, heads, exponents = cone.envelope()
        places = np.dstack([rows[:, tails], rows[:, heads]])
        signs = np.hstack([np.ones((cone.count, 1)), -exponents])[:, None]
        below = np.where(capped[rows[:, heads]].any(axis=2), _WEAK, _LINKED)
        equations.add(n + places, signs, 0.0, _STRONG, below)
        if not cone.homogeneous:
            equations.add(n + np.dstack([rows[:, 1:], rows[:, :-1]]), [1, -1], 0, _WEAKER, _WEAKER)
    logs = equations.fit(n + m)[: form.visible]
    return None if np.ptp(logs) < np.log2(tol.UNEVEN) else np.exp2(np.round(logs.clip(-400, 400)))


def _looks_even(form: ConicForm, A: Entries, stated: Mask) -> bool:
    """Whether the columns' coefficients are alike, and so are the lengths that the rows state."""
    (m, n), logs, spread = A.shape, np.log2(abs(A.value)), np.log2(tol.DRIFT)
    counts, linear = A.row_counts(), form.cones.linear
    means = add_up(A.row, logs, m) / np.maximum(counts, 1)
    lengths = np.log2(abs(form.b[stated])) - means[stated]
    means[linear:] = logs[A.row >= linear].mean() if len(A.row) and A.row[-1] >= linear else 0
    linked = (counts > 1)[A.row] | (A.row >= linear)
    columns = A.column[linked]
    shifts = add_up(columns, (logs - means[A.row])[linked], n)
    shifts /= np.maximum(np.bincount(columns, minlength=n), 1)
    return np.ptp(shifts) < spread and not (len(lengths) and np.ptp(lengths) > 2 * spread)


class _AsymmetricLeastSquares:
    """Linear equations, each with one weight for a positive residual and one for a negative."""

    def __init__(self) -> None:
        self._groups: list[tuple[Array, ...]] = []

    def add(self, places: Indices, coefficients: object, *sides: object) -> None:
        """An equation for each vector of `places`. `sides` are the target and the two weights."""
        shape = places.shape
        each = [np.broadcast_to(np.asarray(side), shape[:-1]) for side in (shape[-1], *sides)]
        whole = [places, np.broadcast_to(np.asarray(coefficients, float), shape), *each]
        self._groups.append(tuple(part.ravel() for part in whole))

    def fit(self, size: int) -> Array:
        """The minimiser, by Newton's method, which is finite on a piecewise quadratic."""
        places, values, counts, targets, above, below = map(
            np.concatenate, zip(*self._groups, strict=True)
        )
        rows = np.arange(len(counts)).repeat(counts)
        E = Entries(rows, places, values, (len(counts), size))
        # Each pair of an equation's entries adds to one entry of E' W E, whose pattern is fixed.
        left = np.arange(len(rows)).repeat(counts[rows])
        right = runs(starts_of(counts)[rows], counts[rows])
        keys = np.append(places[left] * size + places[right], np.arange(size) * (size + 1))
        keys, at = np.unique(keys, return_inverse=True)
        starts = starts_of(np.bincount(keys // size))
        normal = sp.csc_matrix((np.ones(len(keys)), keys % size, starts))
        products, weights = values[left] * values[right], below
        for _ in range(_PASSES):
            terms = np.append(weights[rows[left]] * products, np.full(size, _PRIOR))
            normal.data = add_up(at, terms, len(keys))
            solution = qdldl.Solver(normal).solve(E.transpose_dot(weights * targets))
            weights, last = np.where(E.dot(solution) > targets, above, below), weights
            if np.array_equal(weights, last):
                break
        return solution
