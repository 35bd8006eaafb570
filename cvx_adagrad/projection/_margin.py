"""How much room a set has in its curved cones, and the face that holds it if it has none."""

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
from .solver import Solver, balanced, check_empty


def measure_room(
    form: ConicForm, centre: Answer, solver: Solver, solve: Callable[[ConicForm, Objective], Answer]
) -> tuple[float, Face | None]:
    """The room, relative to the rows' terms, and any face. `solve` gives verified answers.

    Raises
    ------
    ProjectionError, EmptySetError
    """
    if (zeros := forced_zeros(form)).any():
        return 0.0, touched_face(form, zeros.astype(float))
    scaled, units, rows = solver.work.normalized(form, centre, one_unit=False)
    wider, cones = _loosened(scaled), scaled.cones
    u, z = solve(wider, Objective((centre.u / units)[: form.visible], None, wider.cost))[:2]
    if u[-1] < -0.5:
        return math.inf, None
    u, z = u[:-1], np.delete(z, cones.linear)
    check_empty(scaled, u, z, cones.block_peaks(z))
    # As A'z = 0, every point has a slack s with z @ s = z @ b.
    clear: Array = np.where(abs(z) > tol.CERTIFICATE * peak(z), z, 0.0)
    clear = balanced(scaled, clear, cones.block_peaks(clear), tol.BLUR)[0]
    if not clear[cones.linear :].any():  # the scale was wrong, and rounding hid the room
        return math.nan, None
    z = z * (cones.block_peaks(clear) > 0)
    terms = abs(clear) @ (abs(scaled.b) + scaled.A.magnitudes().dot(abs(u)))
    room = float(clear @ scaled.b / (terms + tol.TINY))
    if abs(room) > tol.CONVERGED:
        return room, None
    # So far from the origin, rounding would hide the room that the set has at its own size.
    x = (u * units)[: form.visible]
    if 0 < local_length(form, x) * tol.UNEVEN < peak(x):
        return math.nan, None
    return room, touched_face(form, z, (cones, rows, cones.project(scaled.b - scaled.A.dot(u))))


def _loosened(form: ConicForm) -> ConicForm:
    """With a last variable t >= -1, its cost, that moves each curved block's slack inwards.

    The least t is negative if the set has room, 0 if it only touches a cone, and else positive.
    """
    cones, (m, n) = form.cones, form.A.shape
    A = sp.block_array([[form.A.sparse(), -cones.interior()[:, None]], [None, [[-1.0]]]])
    order = np.insert(np.arange(m), cones.linear, m)
    cones = Product(cones.equalities, cones.linear - cones.equalities + 1, cones.curved)
    A, b = Entries.of(A).take_rows(order), np.append(form.b, 1.0)[order]
    return form._replace(A=A, b=b, cones=cones, cost=np.eye(1, n + 1, n)[0])
