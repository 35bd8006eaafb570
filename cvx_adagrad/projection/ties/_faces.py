"""Restrict the set to its minimisers by facial reduction, and project y onto those.

All minimisers share H x, a slice that only touches the set. But they also lie in the face that the
multipliers expose. Forms here have rows and variables of size 1, and H has largest eigenvalue 1.
"""

import contextlib
from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from ..._arrays import Array, Matrix, peak
from ...errors import ProjectionError
from ...metrics import Diagonal, Metric
from .. import _tolerances as tol
from .._faces import exposed
from .._form import ConicForm, Entries
from ..cones import Product
from ._degenerate import from_inside, may_be_degenerate
from ._points import PrimalDual, minimiser
from ._slice import Slice

_ELIMINATED = 1_500  # columns up to which the equalities are eliminated, by a dense SVD


def nearest_on_face(form: ConicForm, y: Array, metric: Metric, shape: Array) -> Iterator[Array]:
    """Candidates for the u whose x is the minimiser with the least |shape * (x - y)|."""
    point = minimiser(form, y, metric)
    if form.cones.curved:
        if not (doubtful := may_be_degenerate(form, metric, point)):
            yield from _on_face(form, y, metric, shape, point, cautious=True)
        if refined := from_inside(form, y, metric, point):
            yield from _on_face(
                form, y, metric, shape, refined, cautious=False, face_error=tol.FACE_ERROR
            )
            return
        if doubtful and not point.is_stationary(form, y, metric):
            return
    yield from _on_face(form, y, metric, shape, point, cautious=False)


def _on_face(
    form: ConicForm,
    y: Array,
    metric: Metric,
    shape: Array,
    point: PrimalDual,
    cautious: bool,
    face_error: float = tol.FACE,
) -> Iterator[Array]:
    """If `cautious`, give up at any sign that the minimisers only touch a cone.

    `face_error` is the error to allow for in the directions of the faces.
    """

    def nearest(ties: ConicForm, target: Array, start: Array, lengths: Array) -> Iterator[Array]:
        with contextlib.suppress(ProjectionError):
            member = PrimalDual(start, ties.b, np.zeros(len(ties.b)))
            found = minimiser(ties, target, Diagonal(lengths**2), member)
            if not cautious or peak(found.z) <= tol.TANGENT * max(peak(target), 1.0):
                yield found.u

    # Taking a multiplier for zero only makes this stage fail, whereas taking noise for a multiplier
    # would cut off minimisers. So the smaller threshold comes last.
    for zero in (
        max(tol.FACE * min(1.0, metric.smallest / tol.NEAR), 10 * tol.ROUNDING),
        tol.ROUNDING,
    ):
        ties, slack = _minimisers(form, y, metric, point, zero)
        inside = ties.cones.project(slack)
        # Where the boundary is flat, as on the axes of a 4-norm ball, residuals of 1e-15 leave the
        # first stage 1e-5 off its face. The face itself is the better evidence, if x can reach it.
        if peak(inside - slack) > tol.ROUNDING:
            yield from nearest(ties, y, point.u, shape)
        ties = ties._replace(b=ties.b + inside - slack)
        if len(point.u) <= _ELIMINATED:
            reduced = Slice(ties, point.u, inside, face_error, shape)
            if reduced.form is None:
                yield point.u
                return
            origin, target = np.ones(len(reduced.form.cost)), reduced.coordinates(y)
            yield from map(reduced.point, nearest(reduced.form, target, origin, reduced.lengths))
        yield from nearest(ties, y, point.u, shape)
        if cautious:
            return


def _minimisers(
    form: ConicForm, y: Array, metric: Metric, point: PrimalDual, zero: float
) -> tuple[ConicForm, Array]:
    """Constraints that describe the minimisers, and the slack of the given one in them.

    Slacks and multipliers below the share `zero` of the size count as zero.
    """
    (u, s, z), cones = point, form.cones
    z = z / max(peak(metric.apply(u[form.at] - y)), 1.0)
    noise = zero * (peak(u[form.at] - y) + cones.block_peaks(s)) + tol.AMBIGUOUS_MULTIPLIER[0]
    # An inequality may safely stay one, so only a clear multiplier makes it an equality.
    tight = (z > noise / tol.FLOOR + tol.SIGNIFICANT * peak(z))[: cones.linear]
    faces, choice = exposed(cones, s, z, noise, tight)
    pinned = _range_rows(form, metric)
    faces = Product(
        pinned.shape[0] + faces.equalities, faces.linear - faces.equalities, faces.curved
    )
    A = Entries.of(sp.vstack([pinned, choice @ form.A.sparse()]))
    slack = np.append(np.zeros(pinned.shape[0]), choice @ s)
    return form._replace(A=A, b=A.dot(u) + slack, cones=faces), slack


def _range_rows(form: ConicForm, metric: Metric) -> Matrix:
    """Orthonormal rows that span the range of H, over the columns of u."""
    entries = sp.eye_array(form.A.shape[1], format="csr")[form.at]
    if isinstance(metric, Diagonal):
        return entries[metric.weights.nonzero()[0]]
    return sp.csr_array(metric.basis) @ entries
