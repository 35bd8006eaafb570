"""The margin by which a set is strictly feasible in its curved cones, and its face if that is 0."""

import math
from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from .._arrays import Array, peak
from . import _tolerances as tol
from ._faces import Face, touched_face
from ._form import ConicForm, Entries
from ._implied import forced_zeros
from ._objective import Answer, Objective
from ._sizes import local_length
from .cones import Product
from .solver import Solver, check_empty, drop_unbalanced


def slater_margin(
    form: ConicForm, centre: Answer, solver: Solver, solve: Callable[[ConicForm, Objective], Answer]
) -> tuple[float, Face | None]:
    """The margin, relative to the rows' terms, and the exposed face if the margin is 0.

    The margin is NaN if rounding hides it. `solve` must return verified answers.

    Raises
    ------
    ProjectionError, EmptySetError
    """
    if (zeros := forced_zeros(form)).any():
        return 0.0, touched_face(form, zeros.astype(float))
    scaled, units, rows = solver.work.normalized(form, centre, one_unit=False)
    wider, cones = _phase_one(scaled), scaled.cones
    u, z = solve(wider, Objective((centre.u / units)[: form.visible], None, wider.cost))[:2]
    if u[-1] < -0.5:  # t is nearer its bound of -1 than 0: clearly strictly feasible
        return math.inf, None
    u, z = u[:-1], np.delete(z, cones.linear)
    check_empty(scaled, u, z, cones.block_peaks(z))
    # As A'z = 0, every point has a slack s with z @ s = z @ b.
    clear: Array = np.where(abs(z) > tol.CERTIFICATE * peak(z), z, 0.0)
    clear = drop_unbalanced(scaled, clear, cones.block_peaks(clear), tol.FACE_ERROR)[0]
    if not clear[cones.linear :].any():  # the scale was wrong, and rounding hid the margin
        return math.nan, None
    z = z * (cones.block_peaks(clear) > 0)
    terms = abs(clear) @ (abs(scaled.b) + scaled.A.magnitudes().dot(abs(u)))
    margin = float(clear @ scaled.b / (terms + tol.TINY))
    if abs(margin) > tol.CONVERGED:
        return margin, None
    # For a small set so far from the origin, rounding would hide a positive margin.
    x = (u * units)[: form.visible]
    if 0 < local_length(form, x) * tol.UNEVEN < peak(x):
        return math.nan, None
    return margin, touched_face(form, z, (cones, rows, cones.project(scaled.b - scaled.A.dot(u))))


def _phase_one(form: ConicForm) -> ConicForm:
    """The phase-one problem: minimise t >= -1, with t * an interior point added to each slack.

    Only curved blocks are relaxed. The least t is negative if the set is strictly feasible, 0 if it
    only touches a cone, and positive if it is empty.
    """
    cones, (m, n) = form.cones, form.A.shape
    A = sp.block_array([[form.A.sparse(), -cones.interior()[:, None]], [None, [[-1.0]]]])
    order = np.insert(np.arange(m), cones.linear, m)
    cones = Product(cones.equalities, cones.linear - cones.equalities + 1, cones.curved)
    A, b = Entries.of(A).take_rows(order), np.append(form.b, 1.0)[order]
    return form._replace(A=A, b=b, cones=cones, cost=np.eye(1, n + 1, n)[0])
