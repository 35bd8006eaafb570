"""Exact simplifications of a conic form, and the postsolve for its multipliers."""

from typing import NamedTuple

import numpy as np

from .._arrays import EPS, Array, Indices, Mask
from ..errors import EmptySetError
from ._centring import centred
from ._form import ConicForm, Entries, Varying, add_up
from ._opposites import opposites
from .cones import Cone, Product, Rotated, SecondOrder


class _Fixing(NamedTuple):
    """Columns set to the bounds that some rows put on them."""

    columns: Indices
    rows: Indices
    coefficients: Array  # of each column in its row
    uses: Entries  # all entries of these columns, numbered as in `columns`


class Presolve:
    """Removes vacuous and repeated rows, and auxiliary variables that only pass a bound along.

    CVXPY compiles ``norm(x) <= r`` as |x| <= t, t <= r. Setting t = r gives a smaller problem whose
    solution is unique, and reveals the shapes that have kernels. No decision depends on a number
    that varies, so the same steps serve for all finite values of the parameters.
    """

    def __init__(self, original: ConicForm, varying: Varying) -> None:
        form, self._order, self._pairs = _separate_factors(original, varying)
        moved = np.empty(len(form.b), np.intp)
        moved[self._order] = np.arange(len(moved))
        changing = original.A.where(varying.values)
        changing = changing._replace(row=moved[changing.row])
        unsteady = varying.offsets[self._order]
        unsteady[self._pairs] = unsteady[self._pairs + 1] = (
            unsteady[self._pairs] | unsteady[self._pairs + 1]
        )
        A, b, cones = form.A.where(form.b[form.A.row] < np.inf), form.b, form.cones
        kept, fixable = np.ones(A.shape[1], dtype=bool), form.cost == 0
        fixable[: form.visible] = fixable[changing.column] = False
        self._fixings: list[_Fixing] = []
        while fixable.any():
            columns, rows, coefficients = _limited_columns(A, b, cones, fixable, unsteady)
            if not len(columns):
                break
            kept[columns] = fixable[columns] = False
            fixed = np.zeros(len(kept), dtype=bool)
            fixed[columns] = True
            uses, A = A.take_columns(fixed), A.where(kept[A.column])
            self._fixings.append(_Fixing(columns, rows, coefficients, uses))
            b = b - uses.dot(b[rows] / coefficients)
            unsteady[uses.row[unsteady[rows][uses.column]]] = True

        constant = A.row_counts() == 0
        factors = [rows[:, :2] for cone, rows in cones.curved_rows() if isinstance(cone, Rotated)]
        pairs = np.concatenate([np.empty((0, 2), np.intp), *factors])
        self._factors = pairs[constant[pairs].all(axis=1)]
        constant[cones.linear :] = False
        self._vacuous = constant.nonzero()[0]
        self._vacuous_equalities = int(self._vacuous.searchsorted(cones.equalities))
        kind = np.searchsorted([cones.equalities, cones.linear], np.arange(len(b)), "right")
        unsteady[changing.row] = True
        self._opposites = opposites(A, b, (kind == 1) & ~constant & ~unsteady)
        kind[self._opposites.kept] = 0
        kind[self._opposites.dropped] = kind[constant] = 3
        if cones.curved:
            kind[(kind == 1) & _implied_by_domains(A, b, cones, unsteady)] = 3
        equalities, inequalities, _, removed = np.bincount(kind, minlength=4).tolist()
        self._rows = kind.argsort(kind="stable")[: len(b) - removed]
        kept[form.visible :] = False
        kept[A.column] = kept[form.cost != 0] = True
        A = A.take_rows(self._rows).take_columns(kept)
        # The varying values that are left: their places in the original A, and in the smaller one.
        changing = changing._replace(value=varying.values.nonzero()[0].astype(np.float64))
        changing = changing.take_rows(self._rows).take_columns(kept)
        A, self._multiples = centred(A, equalities, changing.row_counts() == 0)
        keys = [each.row * A.shape[1] + each.column for each in (A, changing)]
        self._changing, self.places = changing.value.astype(np.intp), keys[0].searchsorted(keys[1])
        cones = Product(equalities, inequalities, cones.curved)
        self._form = form._replace(A=A, cones=cones, cost=form.cost[kept])

    def apply(self, values: Array, offsets: Array) -> tuple[ConicForm, Array]:
        """The reduced form for these values of A and b, and the row scales for `multipliers`."""
        form, b = self._form, offsets[self._order]
        if len(self._pairs):
            _separate(b, self._pairs, self._pairs + 1)
        terms = abs(b)
        for _, rows, coefficients, uses in self._fixings:
            shift = uses.dot(b[rows] / coefficients)
            b, terms = b - shift, terms + abs(shift)
        if len(self._vacuous):
            shortfall = -b[self._vacuous]
            shortfall[: self._vacuous_equalities] = abs(shortfall[: self._vacuous_equalities])
            if np.count_nonzero(broken := shortfall > 8 * EPS * terms[self._vacuous]):
                raise EmptySetError.by((shortfall[broken] / terms[self._vacuous[broken]]).max())
        scales = _balance_constant_factors(b, self._factors) if len(self._factors) else b[:0]
        A = form.A
        if len(self.places):
            A = A._replace(value=A.value.copy())
            A.value[self.places] = values[self._changing]
        b = b[self._rows]
        if len(self._multiples.row):
            b -= self._multiples.dot(b)
        return ConicForm(A, b, *form[2:]), scales

    def multipliers(self, reduced: Array, scales: Array) -> Array:
        """The multipliers of the original rows, given those of the reduced form."""
        z = np.zeros(len(self._order))
        z[self._rows] = reduced - self._multiples.transpose_dot(reduced)
        kept, dropped, ratio = self._opposites
        z[kept], z[dropped] = np.maximum(z[kept], 0.0), np.maximum(-z[kept], 0.0) / ratio
        # A bound such as sum_squares(x) <= 0 has no finite multiplier.
        with np.errstate(invalid="ignore"):
            factors = self._factors.ravel()
            z[factors] = np.where(z[factors] == 0, 0.0, z[factors] * scales.ravel())
            for _, rows, coefficients, uses in reversed(self._fixings):
                z[rows] -= uses.transpose_dot(z) / coefficients
            first, second = z[self._pairs], z[self._pairs + 1] / 2
            z[self._pairs], z[self._pairs + 1] = first + second, first - second
        original = np.empty(len(z))
        original[self._order] = z
        return original


def _separate(v: Array, first: Indices, second: Indices) -> None:
    v[first], v[second] = v[first] + v[second], (v[first] - v[second]) / 2


def _separate_factors(form: ConicForm, varying: Varying) -> tuple[ConicForm, Indices, Indices]:
    """Rewrite each block (p + q, p - q, w) as the `Rotated` one (2 p, q, w).

    Returns the new form, the old position of each row, and the first rows of the rotated blocks.
    """
    A, cones, none = form.A, form.cones, np.empty(0, np.intp)
    order = [np.arange(cones.size)]
    if not any(isinstance(cone, SecondOrder) and cone.dim > 2 for cone in cones.curved):
        return form, order[0], none
    # A row and the next are twins if they agree entry by entry, up to signs.
    counts = A.row_counts()
    below = np.minimum(np.arange(len(A.row)) + counts[A.row], len(A.row) - 1)
    agree = (A.column == A.column[below]) & (abs(A.value) == abs(A.value[below]))
    agree &= ~(varying.values | varying.values[below])
    twins = (counts > 0) & (add_up(A.row, agree, cones.size) == counts)
    twins[:-1] &= counts[:-1] == counts[1:]

    order, heads = [np.arange(cones.linear)], [none]
    curved: list[Cone] = []
    for cone, rows in cones.curved_rows():
        rotated = twins[rows[:, 0]] & (isinstance(cone, SecondOrder) and cone.dim > 2)
        curved += [cone.select(~rotated), Rotated(int(rotated.sum()), cone.dim)]
        order += [rows[~rotated].ravel(), rows[rotated].ravel()]
        heads.append(rows[rotated, 0])
    first, position = np.concatenate(heads), np.concatenate(order)
    is_first = np.zeros(cones.size, dtype=bool)
    is_first[first] = True
    top = is_first[A.row].nonzero()[0]
    value, b = A.value.copy(), form.b.copy()
    _separate(value, top, below[top])
    _separate(b, first, first + 1)
    A = A._replace(value=value).where((value != 0) | varying.values).take_rows(position)
    cones = Product(cones.equalities, cones.linear - cones.equalities, curved)
    separated = form._replace(A=A, b=b[position], cones=cones)
    return separated, position, is_first[position].nonzero()[0]


def _limited_columns(
    A: Entries, b: Array, cones: Product, fixable: Mask, unsteady: Mask
) -> tuple[Indices, Indices, Array]:
    """Auxiliary columns that can move one way freely until a bound stops them.

    Returns the columns, the row of the tightest bound of each, and its coefficient there.
    """
    size, loosening = A.shape[1], cones.loosening()
    is_bound = A.row_counts() == 1
    is_bound[: cones.equalities] = is_bound[cones.linear :] = False
    A = A.where(fixable[A.column])
    effect = -np.sign(A.value) * loosening[A.row]  # of raising the entry's column
    for direction in (1, -1):
        blocks = effect * direction <= 0
        stuck = np.bincount(A.column[blocks & ~is_bound[A.row]], minlength=size) > 0
        # Which of several bounds is the tightest must not depend on a parameter.
        several = np.bincount(A.column[blocks], minlength=size) > 1
        stuck[A.column[blocks & unsteady[A.row] & several[A.column]]] = True
        limits = A.where(blocks & ~stuck[A.column])
        if len(limits.row):
            order = (direction * b[limits.row] / limits.value).argsort(kind="stable")
            columns, tightest = np.unique(limits.column[order], return_index=True)
            return columns, limits.row[order[tightest]], limits.value[order[tightest]]
    return limits.column, limits.row, limits.value


def _implied_by_domains(A: Entries, b: Array, cones: Product, unsteady: Mask) -> Mask:
    """A mask of the bounds that a cone's domain implies, such as x >= 0 beside log(x).

    Such a bound would share a multiplier with the cone, which slows Newton's method down.
    """
    single = A.where((cones.nonnegative() & ~unsteady & (A.row_counts() == 1))[A.row])
    sides, ends = 2 * single.column + (single.value > 0), b[single.row] / abs(single.value)
    domain, tightest = single.row >= cones.linear, np.full(2 * A.shape[1], np.inf)
    np.minimum.at(tightest, sides[domain], ends[domain])
    implied = np.zeros(len(b), dtype=bool)
    implied[single.row] = ~domain & (ends >= tightest[sides])
    return implied


def _balance_constant_factors(b: Array, pairs: Indices) -> Array:
    """Replace two constant factors by their geometric mean, in place. Returns the row scales."""
    factors = b[pairs]
    if np.count_nonzero(factors < 0):
        raise EmptySetError
    b[pairs] = mean = np.sqrt(factors).prod(axis=1, keepdims=True)
    return np.divide(mean, factors, out=np.full(factors.shape, np.inf), where=factors > 0)
