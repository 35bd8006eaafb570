"""Facial reduction (Borwein and Wolkowicz, 1981): put a face of each cone in the cone's place.

Where a set only touches a curved boundary, no solver is accurate: an error of 1e-16 opens the
contact by 1e-8, and there may be no multipliers. But a multiplier z that is orthogonal to every
slack exposes a face which holds them all, and the set does cross that face. Forms here have rows
and variables of size 1.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._arrays import Array, Mask, Matrix
from . import _tolerances as tol
from ._form import ConicForm, Entries
from .cones import Cone, Product


class Face(NamedTuple):
    """The same set as some form, in rows that are these combinations of that form's."""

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
        pushed = abs(z[rows]).max(axis=1) > noise[rows[:, 0]]
        curved.append((cone.select(~pushed), identity[rows[~pushed].ravel()]))
        for k, block in zip(pushed.nonzero()[0], rows[pushed], strict=True):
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
    """Orthonormal rows for the rest of the space. A sparse span is a choice of coordinates."""
    if sp.issparse(span):
        return sp.eye_array(span.shape[1], format="csr")[span.sum(axis=0) == 0]
    return sp.csr_array(np.linalg.qr(span.T, mode="complete")[0].T[len(span) :])


def touched_face(
    form: ConicForm, z: Array, scaled: tuple[Product, Matrix, Array] | None = None
) -> Face:
    """That which z exposes. If z is for `scaled` rows: their cones, the scaling, and a slack."""
    cones, rows, s = scaled or (form.cones, sp.eye_array(len(z), format="csr"), 0 * z)
    noise = np.full(len(s), tol.CLEAR * abs(z).max())
    faces, choice = exposed(cones, s, z, noise, (z > noise)[: cones.linear])
    # What the face's directions leave of a block's entry is their rounding.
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
