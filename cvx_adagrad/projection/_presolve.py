"""Exact simplifications of a conic form, and the way back for its multipliers."""

from dataclasses import replace

import numpy as np

from .._arrays import EPS, Array, Indices
from ..errors import EmptySetError
from ._form import ConicForm, add_up
from .cones import CurvedCone, Product, Rotated, SecondOrder


class Presolved:
    """A form without vacuous rows, or auxiliary variables that only pass a bound along.

    CVXPY compiles ``norm(x) <= r`` as |x| <= t, t <= r. Setting t = r gives a smaller problem whose
    solution is unique, and lays bare the shapes that have exact kernels.
    """

    def __init__(self, original: ConicForm) -> None:
        form, self._order, self._pairs = _separate_factors(original)
        self._separated = form
        A, b, cones = form.A, form.b.copy(), form.cones
        A = A.where(b[A.row] < np.inf)
        magnitude = abs(b)
        # Per pass: the columns fixed, the row that limits each, and its coefficient there.
        self._passes: list[tuple[Indices, Indices, Array]] = []
        kept = np.ones(A.shape[1], dtype=bool)
        while kept[form.visible :].any():
            columns, rows, coefficients = _limited_columns(replace(form, A=A, b=b))
            if not len(columns):
                break
            values = np.zeros(A.shape[1])
            values[columns], kept[columns] = b[rows] / coefficients, False
            shift = A.dot(values)
            b, magnitude = b - shift, magnitude + abs(shift)
            A = A.where(kept[A.column])
            self._passes.append((columns, rows, coefficients))

        constant = A.row_counts() == 0
        self._balance = _balance_constant_factors(cones, constant, b)
        constant[cones.linear :] = False
        shortfall = -b
        shortfall[: cones.equalities] = abs(b[: cones.equalities])
        if (constant & ((shortfall > 8 * EPS * magnitude) | (b == -np.inf))).any():
            raise EmptySetError
        self._rows = (~constant).nonzero()[0]
        kept[form.visible :] = False
        kept[A.column] = True
        kept[form.cost != 0] = True
        A = A.take_rows(self._rows).take_columns(kept)
        equalities, linear = self._rows.searchsorted([cones.equalities, cones.linear]).tolist()
        cones = Product(equalities, linear - equalities, cones.curved)
        self.form = replace(form, A=A, b=b[self._rows], cones=cones, cost=form.cost[kept])
        if (self.form.b == -np.inf).any():
            raise EmptySetError

    def original_multipliers(self, reduced: Array) -> Array:
        z = np.zeros(len(self._order))
        z[self._rows] = reduced
        # A bound such as sum_squares(x) <= 0 has no finite multiplier.
        with np.errstate(invalid="ignore"):
            z = np.where(z == 0, 0.0, z * self._balance)
            for columns, rows, coefficients in reversed(self._passes):
                z[rows] -= self._separated.A.transpose_dot(z)[columns] / coefficients
            first, second = z[self._pairs], z[self._pairs + 1]
            z[self._pairs], z[self._pairs + 1] = first + second, first - second
        original = np.empty(len(z))
        original[self._order] = z
        return original


def _separate_factors(form: ConicForm) -> tuple[ConicForm, Indices, Indices]:
    """Rewrite each block (p + q, p - q, w) as the `Rotated` one (2 p, 2 q, w).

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
    twins = (counts > 0) & (add_up(A.row, agree, cones.size) == counts)
    twins[:-1] &= counts[:-1] == counts[1:]

    order, heads = [np.arange(cones.linear)], [none]
    curved: list[CurvedCone] = []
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
    for v, i, j in ((value, top, below[top]), (b, first, first + 1)):
        v[i], v[j] = v[i] + v[j], v[i] - v[j]
    A = A._replace(value=value).where(value != 0).take_rows(position)
    cones = Product(cones.equalities, cones.linear - cones.equalities, curved)
    return replace(form, A=A, b=b[position], cones=cones), position, is_first[position].nonzero()[0]


def _limited_columns(form: ConicForm) -> tuple[Indices, Indices, Array]:
    """Auxiliary columns that can move one way freely until a constant bound stops them.

    Returns the columns, the row of the tightest bound of each, and its coefficient there.
    """
    A, cones, size = form.A, form.cones, form.A.shape[1]
    loosening = np.zeros(cones.size)
    for cone, span in cones:
        loosening[span].reshape(cone.count, cone.dim)[:] = cone.loosening()
    is_bound = A.row_counts() == 1
    is_bound[: cones.equalities] = is_bound[cones.linear :] = False
    effect = -np.sign(A.value) * loosening[A.row]  # of raising the entry's column
    free = (np.arange(size) >= form.visible) & (form.cost == 0)
    for direction in (1, -1):
        blocks = effect * direction <= 0
        stuck = np.bincount(A.column[blocks & ~is_bound[A.row]], minlength=size) > 0
        limits = A.where(blocks & (free & ~stuck)[A.column])
        if len(limits.row):
            order = (direction * form.b[limits.row] / limits.value).argsort(kind="stable")
            columns, tightest = np.unique(limits.column[order], return_index=True)
            return columns, limits.row[order[tightest]], limits.value[order[tightest]]
    return limits.column, limits.row, limits.value


def _balance_constant_factors(cones: Product, constant: Array, b: Array) -> Array:
    """Replace two constant factors by their geometric mean, in place. Returns the row scales."""
    scales = np.ones(len(b))
    for cone, rows in cones.curved_rows():
        if isinstance(cone, Rotated):
            factors = rows[constant[rows[:, :2]].all(axis=1), :2]
            if (b[factors] < 0).any():
                raise EmptySetError
            mean = np.sqrt(b[factors]).prod(axis=1, keepdims=True)
            scales[factors] = np.divide(
                mean, b[factors], out=np.full(factors.shape, np.inf), where=b[factors] > 0
            )
            b[factors] = mean
    return scales
