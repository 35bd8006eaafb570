"""Full metrics so ill-conditioned that their matrix would lose the small eigenvalues.

In its eigenbasis such a metric is diagonal, and each weight keeps its own digits.
"""

import numpy as np
import scipy.sparse as sp

from .._arrays import Array
from ..metrics import Diagonal, Spectral
from ._form import ConicForm, Entries
from .cones import Product


def in_eigenbasis(form: ConicForm, y: Array, metric: Spectral) -> tuple[ConicForm, Array, Diagonal]:
    """The same projection in w = basis @ x. The old rows and columns follow the new ones."""
    (rank, size), cones = metric.basis.shape, form.cones
    rest = np.linalg.qr(metric.basis.T, mode="complete")[0].T[rank:]
    basis = np.vstack([metric.basis, rest])
    entries = sp.eye_array(len(form.cost), format="csr")[form.at]
    blocks = [[sp.eye_array(size), -(basis @ entries)], [None, form.A.sparse()]]
    rotated = ConicForm(
        Entries.of(sp.block_array(blocks)),
        np.append(np.zeros(size), form.b),
        Product(size + cones.equalities, cones.linear - cones.equalities, cones.curved),
        np.arange(size),
        size,
        np.append(np.zeros(size), form.cost),
    )
    return (
        rotated,
        basis @ y,
        Diagonal(np.append(metric.spectrum, np.full(len(rest), metric.floor))),
    )
