"""A sketched metric on any set, in O(d rank) memory.

With w = B x, the distance in floor I + B' diag(spectrum - floor) B is a diagonal one in (w, x). So
the set gains a few dense equalities, whose pattern is the same in every round.
"""

import numpy as np

from .._arrays import EPS, Array
from ..metrics import Diagonal, Spectral
from ._form import ConicForm, Entries, add_up
from .cones import Product

_LEAST_SIZE = 60  # below it, or with few variables to a direction, the dense matrix is quicker
_LEAST_RATIO = 4


def is_worth_lifting(metric: Spectral, size: int) -> bool:
    is_small = size < max(_LEAST_SIZE, _LEAST_RATIO * metric.capacity)
    return bool(metric.capacity and metric.floor) and not is_small


def with_coordinates(
    form: ConicForm, y: Array, metric: Spectral
) -> tuple[ConicForm, Array, Diagonal]:
    """The same projection in (w, x). The old rows and columns follow the new ones."""
    rank, visible, cones, A = metric.capacity, form.visible, form.cones, form.A
    excess = metric.spectrum - metric.floor
    used = (excess > EPS * metric.floor).nonzero()[0]
    links, target, weights = np.zeros((rank, 1 + visible)), np.zeros(rank), np.empty(rank + len(y))
    links[:, 0], weights[:] = 1.0, metric.floor
    for row, i in enumerate(used):
        direction = metric.basis[i]
        links[row, 1:] = -(direction if visible == len(y) else add_up(form.at, direction, visible))
        target[row], weights[row] = direction @ y, excess[i]
    columns = np.tile(np.arange(rank - 1, rank + visible), (rank, 1))
    columns[:, 0] = range(rank)
    entries = Entries(
        np.append(np.arange(rank).repeat(1 + visible), rank + A.row),
        np.append(columns, rank + A.column),
        np.append(links, A.value),
        (rank + A.shape[0], rank + A.shape[1]),
    )
    lifted = ConicForm(
        entries,
        np.append(np.zeros(rank), form.b),
        Product(rank + cones.equalities, cones.linear - cones.equalities, cones.curved),
        np.append(np.arange(rank), rank + form.at),
        rank + visible,
        np.append(np.zeros(rank), form.cost),
    )
    return lifted, np.append(target, y), Diagonal(weights)
