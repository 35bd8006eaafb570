"""Recognise a regulariser that is a separable quadratic, which needs no cone."""

import numpy as np

from .._arrays import Array
from ._form import ConicForm, add_up
from .cones import Rotated


def separable_cost(form: ConicForm) -> tuple[Array, Array] | None:
    """q and c, if the regulariser is sum(q x^2) / 2 + c @ x plus a constant.

    The form then has one inequality, in x, the epigraph variable and some t. Each t has a block
    |w|^2 <= 2 c t, whose w has at most one entry of x in each row.
    """
    A, b, cones, size = form.A, form.b, form.cones, form.visible
    if size != len(form.at) or (cones.equalities, cones.linear) != (0, 1):
        return None
    coefficients, counts = A.take_rows(np.zeros(1, np.intp)).dense()[0], A.row_counts()
    weights, columns = np.zeros(len(b)), [np.empty(0, np.intp)]  # of each row's square
    for cone, rows in cones.curved_rows():
        heads = rows[:, :2]
        constant, varying = np.where(counts[heads[:, :1]] == 0, heads, heads[:, ::-1]).T
        if not isinstance(cone, Rotated) or counts[constant].any() or (counts[varying] != 1).any():
            return None
        t = A.take_rows(varying)
        weights[rows[:, 2:]] = (-coefficients[t.column] / (2 * t.value * b[constant]))[:, None]
        columns.append(t.column)
    squared, each = A.where(weights[A.row] != 0), np.sort(np.concatenate(columns))
    if (
        not np.array_equal(each, np.arange(size, len(coefficients) - 1))
        or not (coefficients[-1] < 0 and (weights >= 0).all() and (squared.column < size).all())
        or (counts[squared.row] > 1).any()
    ):
        return None
    slopes = 2 * weights[squared.row] * squared.value
    curvature = add_up(squared.column, slopes * squared.value, size)
    slope = coefficients[:size] - add_up(squared.column, slopes * b[squared.row], size)
    return curvature / -coefficients[-1], slope / -coefficients[-1]
