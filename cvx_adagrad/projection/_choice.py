"""Which specialised routes suit a set, best first."""

import math
from dataclasses import replace

import numpy as np

from .. import _limits
from .._arrays import Array
from ..errors import EmptySetError
from ._form import ConicForm, add_up
from ._route import Route
from .kernels import Ball, Box, BoxedL1Ball, Kernel, L1Ball, Partial, Slab, SoftThreshold
from .polytopes import (
    L1,
    ActiveSet,
    DualNewton,
    Entropy,
    Orthants,
    Polytope,
    Quadratic,
    Sequential,
)
from .shapes import Linear, Squares, l1_part, linear_part, smooth_sum, without_squares

_DENSE_ENTRIES = 4_000_000  # in the rows of a polytope or the factor of a quadratic
_LIFTED_SIZE = 150  # variables, auxiliary ones included, up to which dense solves win
_WIDE_ENTRIES = 5_000  # rows times variables, from which long steps make active sets slow
_SPARSE_ENTRIES = 40_000  # rows times variables, from which sparse rows are worth keeping so


def specialised_routes(form: ConicForm, linear: Linear) -> list[Route]:
    if form.visible != len(form.at):
        return []
    if not form.cones.curved and form.A.shape[1] == form.visible:
        return _for_polyhedron(linear)
    if l1 := l1_part(form):
        return _for_l1(linear, l1)
    if curve := smooth_sum(form):
        if isinstance(curve, Entropy):
            linear = linear._replace(lower=np.maximum(linear.lower, 0.0))
        polytope = _dense(linear)
        return [Sequential(polytope, [curve], form.visible, form.cost)] if polytope else []
    if parts := without_squares(form):
        return _for_squares(*parts, linear)
    return []


def _for_polyhedron(linear: Linear) -> list[Route]:
    routes: list[Route] = []
    lower, upper, rows, least, most = linear
    if not len(most):
        routes.append(Box(lower, upper))
    elif len(most) == 1:
        routes.append(slab := Slab(lower, upper, rows.dense()[0], least.item(), most.item()))
        if slab.is_empty():
            raise EmptySetError
    polytope, (count, size) = _dense(linear), rows.shape
    sparse = count * size > _SPARSE_ENTRIES and len(rows.value) < 0.1 * count * size
    if count > 1 and (sparse or polytope is None):
        routes.append(DualNewton(_polytope(linear, sparse=True)))
    elif polytope and count * size > _WIDE_ENTRIES and 1 < count < size / 2:
        routes.append(DualNewton(polytope))
    if polytope:
        routes.append(ActiveSet(polytope, takes_diagonal=not sparse))
    return routes


def _for_l1(linear: Linear, l1: L1) -> list[Route]:
    routes: list[Route] = []
    centre, slopes, radius = l1
    if radius is None:
        if not len(linear.most):
            routes.append(SoftThreshold(linear.lower, linear.upper, centre, slopes))
    else:
        routes += _alone(linear, slopes, L1Ball(centre[slopes > 0], slopes[slopes > 0], radius))
        if not (routes or len(linear.most)):
            routes.append(BoxedL1Ball(linear.lower, linear.upper, centre, slopes, radius))
    if polytope := _dense(linear):
        routes.append(Orthants(polytope, l1))
    return routes


def _for_squares(form: ConicForm, squares: list[Squares], linear: Linear) -> list[Route]:
    routes: list[Route] = []
    size = form.A.shape[1]
    if size > form.visible:
        if size > _LIFTED_SIZE:
            return []
        linear = linear_part(replace(form, visible=size))
    elif len(squares) == 1:
        routes += _for_ball(linear, squares[0])
    has_room = all(bound > 0 or slope.any() for _, _, slope, bound in squares)
    entries = sum(max(size, len(shift)) * size for _, shift, _, _ in squares)
    if has_room and entries <= _DENSE_ENTRIES and (polytope := _dense(linear)):
        curves = [
            Quadratic(L.dense(), shift, slope / 2, bound / 2) for L, shift, slope, bound in squares
        ]
        routes.append(Sequential(polytope, curves, form.visible, form.cost))
    return routes


def _for_ball(linear: Linear, squares: Squares) -> list[Route]:
    factor, shift, slope, bound = squares
    separate = (factor.row_counts() == 1).all() and np.bincount(factor.column).max() == 1
    if not separate or slope.any() or bound < 0:
        return []
    stretch = add_up(factor.column, abs(factor.value), len(slope))
    centre = add_up(factor.column, -shift / factor.value, len(slope))
    return _alone(
        linear, stretch, Ball(centre[stretch > 0], stretch[stretch > 0], math.sqrt(bound))
    )


def _alone(linear: Linear, scales: Array, kernel: Kernel) -> list[Route]:
    """The kernel, if no linear constraint cuts it. It covers the coordinates with a scale."""
    (covered,), (lower, upper) = scales.nonzero(), kernel.bounding_box()
    cut = (linear.lower[covered] > lower).any() or (linear.upper[covered] < upper).any()
    if cut or len(linear.most):
        return []
    if len(covered) == len(scales):
        return [kernel]
    return [Partial(kernel, covered, linear.lower, linear.upper)]


def _dense(linear: Linear) -> Polytope | None:
    count, size = linear.rows.shape
    if size > _limits.DENSE_METRIC or count * size > _DENSE_ENTRIES:
        return None
    return _polytope(linear, sparse=False)


def _polytope(linear: Linear, sparse: bool) -> Polytope:
    rows = linear.rows
    lengths = np.sqrt(add_up(rows.row, rows.value**2, rows.shape[0]))
    rows = rows._replace(value=rows.value / lengths[rows.row])
    lower = np.concatenate((linear.lower, linear.least / lengths))
    upper = np.concatenate((linear.upper, linear.most / lengths))
    return Polytope(rows.sparse() if sparse else rows.dense(), lower, upper)
