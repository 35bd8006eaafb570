"""Convex quadratic constraints."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._arrays import Array, Indices
from .._form import ConicForm, Entries, add_up
from ..cones import Product, Rotated, SecondOrder

_MOST = 24  # more are better left as cones


class Squares(NamedTuple):
    """|factor @ u + shift|^2 + linear @ u <= bound, with 1 as the factor's largest entry."""

    factor: Entries
    shift: Array
    linear: Array
    bound: float


def without_squares(form: ConicForm) -> tuple[ConicForm, list[Squares]] | None:
    """A polyhedral form, and quadratic constraints on its columns, that make up the given one.

    A block with a constant head is one constraint. Blocks |w|^2 <= constant * t are terms of
    another, if each auxiliary t appears once more, in an inequality.
    """
    A, b, cones = form.A, form.b, form.cones
    if not all(isinstance(cone, Rotated | SecondOrder) for cone in cones.curved):
        return None
    counts, none = A.row_counts(), np.empty(0, np.intp)
    norms: list[Indices] = []
    heads, tails = [none.reshape(0, 2)], [none.reshape(0, 0)]
    for cone, rows in cones.curved_rows():
        # Presolve has made two constant factors equal, so the second is a head like any other.
        rotated = isinstance(cone, Rotated)
        fixed = ~counts[rows[:, : 1 + rotated]].any(axis=1)
        if np.count_nonzero(fixed) > _MOST or not (rotated or fixed.all()):
            return None
        norms += list(rows[fixed, int(rotated) :])
        heads.append(rows[~fixed, :2])
        tails.append(rows[~fixed, 2:])
    terms = _terms(form, np.concatenate(heads))
    if terms is None or any(b[block[0]] < 0 for block in norms):
        return None
    columns, owners, weights = terms
    budgets = np.unique(owners)
    if len(norms) + len(budgets) > _MOST:
        return None

    kept = np.ones(A.shape[1], dtype=bool)
    kept[columns] = False
    A = A.take_columns(kept)
    widths = np.repeat([tail.shape[1] for tail in tails], [len(tail) for tail in tails])
    rows, owners = np.concatenate([tail.ravel() for tail in tails]), owners.repeat(widths)
    roots, flat = np.sqrt(weights).repeat(widths), np.zeros(A.shape[1])
    found = [
        _squares(A, b, block[1:], np.ones(len(block) - 1), flat, b[block[0]] ** 2)
        for block in norms
    ]
    for row in budgets:
        linear = A.take_rows(np.array([row])).dense()[0]
        found.append(_squares(A, b, rows[owners == row], roots[owners == row], linear, b[row]))
    squares = [constraint for constraint in found if constraint]
    rest = np.delete(np.arange(cones.linear), budgets)
    flat_cones = Product(cones.equalities, len(rest) - cones.equalities, [])
    rest_form = replace(
        form, A=A.take_rows(rest), b=b[rest], cones=flat_cones, cost=form.cost[kept]
    )
    return (rest_form, squares) if len(squares) == len(found) else None


def _terms(form: ConicForm, heads: Indices) -> tuple[Indices, Indices, Array] | None:
    """Per block with these factors: the column of t, its inequality, and the weight of |w|^2."""
    A, b, counts = form.A, form.b, form.A.row_counts()
    constant, varying = np.where(counts[heads[:, :1]] == 0, heads, heads[:, ::-1]).T
    if not len(heads):
        return constant, constant, np.empty(0)
    if counts[constant].any() or (counts[varying] != 1).any():
        return None
    epigraphs = A.take_rows(varying)
    block = np.full(A.shape[1], -1)
    block[epigraphs.column] = np.arange(len(heads))
    uses = A.where((block[A.column] >= 0) & (A.row < form.cones.linear))
    order = block[uses.column].argsort()
    if (
        not np.array_equal(uses.column[order], epigraphs.column)
        or np.count_nonzero(block[A.column] >= 0) != 2 * len(heads)
        or (epigraphs.column.min() < form.visible or form.cost[epigraphs.column].any())
        or (uses.row.min() < form.cones.equalities or b[varying].any() or (b[constant] <= 0).any())
    ):
        return None
    weights = -uses.value[order] / (epigraphs.value * b[constant])
    return (epigraphs.column, uses.row[order], weights) if (weights > 0).all() else None


def _squares(
    A: Entries, b: Array, rows: Indices, roots: Array, linear: Array, bound: float
) -> Squares | None:
    factor = A.take_rows(rows)
    if not len(factor.row):
        return None
    values = factor.value * roots[factor.row]
    unit = abs(values).max()
    factor = factor._replace(value=values / unit)
    return Squares(factor, -b[rows] * roots / unit, linear / unit**2, float(bound / unit**2))


def separable_cost(form: ConicForm) -> tuple[Array, Array] | None:
    """q and c, if the regulariser is sum(q x^2) / 2 + c @ x plus a constant."""
    parts, size = without_squares(form), form.visible
    if parts is None or len(parts[1]) != 1 or not len(form.at) == size == len(parts[0].cost) - 1:
        return None
    factor, shift, linear, _ = parts[1][0]
    if (factor.row_counts() > 1).any() or not linear[-1] < 0:
        return None
    curvature = 2 * add_up(factor.column, factor.value**2, size)
    return curvature / -linear[-1], (2 * factor.transpose_dot(shift) + linear)[:size] / -linear[-1]
