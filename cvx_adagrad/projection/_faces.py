"""Facial reduction (Borwein and Wolkowicz, 1981): put a face of each cone in the cone's place.

Where a set only touches a curved boundary, no solver is accurate: a perturbation of 1e-16 moves the
solution by 1e-8, and there may be no multipliers. But a multiplier z that is orthogonal to every
slack exposes a face that contains them all, and the set meets the interior of that face. Forms here
have rows and variables of size 1.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._arrays import Array, Mask, Matrix
from . import _tolerances as tol
from ._form import ConicForm, Entries
from .cones import Cone, Product


class Face(NamedTuple):
    """A reduced form of the same set, and the matrix that maps the original rows to its rows."""

    form: ConicForm
    rows: Matrix


def exposed(
    cones: Product, s: Array, z: Array, noise: Array, tight: Mask
) -> tuple[Product, Matrix]:
    """The faces that z exposes, given a point s of them, and the rows that they constrain.

    The linear rows that are `tight` become equalities. Per row, less than `noise` is zero.
    """
    identity, linear = sp.eye_array(cones.size, format="csr"), np.arange(cones.linear)
    tight = tight | (linear < cones.equalities)
    equalities, inequalities = [identity[linear[tight]]], [identity[linear[~tight]]]
    curved: list[tuple[Cone, Matrix]] = []
    for cone, rows in cones.curved_rows():
        active = abs(z[rows]).max(axis=1) > noise[rows[:, 0]]
        curved.append((cone.select(~active), identity[rows[~active].ravel()]))
        for k, block in zip(active.nonzero()[0], rows[active], strict=True):
            span, face = cone.select(np.arange(cone.count) == k).face(
                s[block], z[block], noise[block[0]]
            )
            equalities.append(_complement(span) @ identity[block])
            if isinstance(face, Cone):
                curved.append((face, sp.csr_array(span) @ identity[block]))
            else:
                inequalities.append(sp.csr_array(span) @ identity[block])
    equal, unequal = (sum(rows.shape[0] for rows in group) for group in (equalities, inequalities))
    groups = [*equalities, *inequalities, *(rows for _, rows in curved)]
    return Product(equal, unequal, [face for face, _ in curved]), sp.vstack(groups, format="csr")


def _complement(span: Matrix) -> Matrix:
    """Orthonormal rows for the orthogonal complement. A sparse span selects coordinates."""
    if sp.issparse(span):
        return sp.eye_array(span.shape[1], format="csr")[span.sum(axis=0) == 0]
    return sp.csr_array(np.linalg.qr(span.T, mode="complete")[0].T[len(span) :])


def touched_face(
    form: ConicForm, z: Array, scaled: tuple[Product, Matrix, Array] | None = None
) -> Face:
    """The face that z exposes.

    If z is for scaled rows, `scaled` holds their cones, the scaling matrix and a slack.
    """
    cones, rows, s = scaled or (form.cones, sp.eye_array(len(z), format="csr"), 0 * z)
    noise = np.full(len(s), tol.SIGNIFICANT * abs(z).max())
    faces, choice = exposed(cones, s, z, noise, (z > noise)[: cones.linear])
    # Drop entries that are only rounding from the change to the face's basis.
    whole, blocks = sp.hstack([form.A.sparse(), form.b[:, None]], format="csr"), cones.blocks()
    members = sp.csr_array((np.ones(len(s)), (blocks, np.arange(len(s)))))
    whole, source = rows @ whole, blocks[choice.indices[choice.indptr[:-1]]]
    peaks = members @ abs(whole)
    new = Entries.of(choice @ whole)
    is_mixed = np.diff(choice.indptr)[new.row] > 1
    new = new.where(abs(new.value) > tol.ROUNDING * is_mixed * peaks[source[new.row], new.column])
    is_matrix = np.arange(new.shape[1]) < form.A.shape[1]
    A, b = new.take_columns(is_matrix), new.dot((~is_matrix).astype(float))
    return Face(form._replace(A=A, b=b, cones=faces), choice @ rows)
