"""Support values by duality, where there is neither a maximiser nor an unbounded ray.

That happens along a hyperbola or across a parabola. The supremum is the least bound b @ z over the
dual feasible z, and is infinite if there is none. Here the dual is only weakly feasible or weakly
infeasible, so it is first reduced to a face. That face is exposed by a recession direction of the
set that is orthogonal to the given direction.
"""

import math

import numpy as np
import scipy.sparse as sp

from .._arrays import Array, peak
from ..errors import EmptySetError
from ..metrics import Diagonal
from . import _tolerances as tol
from ._dispatch import Dispatcher
from ._faces import touched_face
from ._form import ConicForm, Entries
from ._objective import Objective
from .cones import Product


def least_bound(form: ConicForm, direction: Array) -> float:
    """The supremum of direction @ u.

    Raises
    ------
    ProjectionError
    """
    bounds = _dual(form, direction)
    for _ in range(tol.REDUCTIONS):
        if not bounds.cones.curved or (ray := _exposing(bounds)) is None:
            break
        bounds = touched_face(bounds, ray).form
    try:
        z = _nearest(bounds, np.zeros(bounds.visible))
    except EmptySetError:
        return math.inf
    if form.b.any():
        z = Dispatcher(bounds).by_solver(bounds, Objective(z, None, form.b)).answer.u
    return float(form.b @ z)


def _dual(form: ConicForm, direction: Array) -> ConicForm:
    """The z in the dual cones with A'z = direction. For each, direction @ u <= b @ z on the set."""
    cones, (m, n) = form.cones, form.A.shape
    duals = [cone.dual() for cone in cones.curved]
    members = sp.block_diag([sp.eye_array(cones.linear), *(matrix for _, matrix in duals)], "csr")
    A = Entries.of(sp.vstack([form.A.sparse().T, -members[cones.equalities :]]))
    b = np.append(direction, np.zeros(A.shape[0] - len(direction)))
    product = Product(n, cones.linear - cones.equalities, [cone for cone, _ in duals])
    return ConicForm(A, b, product, np.arange(m), m, np.zeros(m))


def _exposing(form: ConicForm) -> Array | None:
    """A multiplier that is orthogonal to every slack, and is not zero on the curved cones."""
    A, (m, n) = form.A.sparse(), form.A.shape
    homogeneous = form._replace(A=Entries.of(sp.hstack([A, form.b[:, None]])))
    z = _nearest(_dual(homogeneous, np.zeros(n + 1)), form.cones.interior())
    return z / peak(z) if peak(z[form.cones.linear : m]) > tol.FACE_ERROR else None


def _nearest(form: ConicForm, y: Array) -> Array:
    return Dispatcher(form).by_solver(form, Objective(y, Diagonal(np.ones(len(y))))).answer.u
