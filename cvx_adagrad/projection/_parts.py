"""The independent parts of a set, which a diagonal metric lets us project onto separately."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from .._arrays import Indices
from ._form import ConicForm
from .cones import Product

_FEW = 8  # up to this many parts are all solved separately
_LARGE = 50  # variables; with more parts, only those this large are solved separately


class Component(NamedTuple):
    """A form of its own, and where its pieces are in the whole."""

    form: ConicForm
    entries: Indices  # of the user's point
    columns: Indices
    rows: Indices
    values: Indices

    def within(self, whole: ConicForm) -> "Component":
        """The same part of another form with this pattern."""
        A = self.form.A._replace(value=whole.A.value[self.values])
        return self._replace(form=ConicForm(A, whole.b[self.rows], *self.form[2:]))


def components(form: ConicForm) -> tuple[Indices, Indices]:
    """The connected component of each column and of each row."""
    A, (m, n), block = form.A, form.A.shape, form.cones.blocks()
    graph = sp.coo_array((np.ones(len(A.row)), (A.column, n + block[A.row])), (n + m, n + m))
    labels = connected_components(graph, directed=False)[1].astype(np.intp)
    return labels[:n], labels[n + block]


def split(form: ConicForm) -> list[Component]:
    """Two parts or more, or none. Entries with only bounds form one part, as do small parts."""
    of_column, of_row = components(form)
    count = max(of_column.max(), of_row.max(initial=0)) + 1
    shown = np.bincount(of_column[: form.visible], minlength=count)
    curved = np.bincount(of_row[form.cones.linear :], minlength=count) > 0
    box = (shown == 1) & (np.bincount(of_column, minlength=count) == 1) & ~curved
    own = (shown > 0) & ~box
    if np.count_nonzero(own) > _FEW:
        own &= shown >= _LARGE
    group = np.where(own, np.arange(count), np.where(box, -1, -2))
    group[shown == 0] = group[of_column[0]]  # constraints on auxiliary variables alone
    labels = np.unique(group)
    return [
        _part(form, group[of_column] == k, group[of_row] == k) for k in labels if len(labels) > 1
    ]


def _part(form: ConicForm, has_column: np.ndarray, has_row: np.ndarray) -> Component:
    cones, rows, entries = form.cones, has_row.nonzero()[0], has_column[form.at].nonzero()[0]
    equalities, linear = rows.searchsorted([cones.equalities, cones.linear]).tolist()
    curved = [cone.select(has_row[block[:, 0]]) for cone, block in cones.curved_rows()]
    own = ConicForm(
        form.A.take_rows(rows).take_columns(has_column),
        form.b[rows],
        Product(equalities, linear - equalities, curved),
        (has_column.cumsum() - 1)[form.at[entries]],
        int(has_column[: form.visible].sum()),
        form.cost[has_column],
    )
    return Component(own, entries, has_column.nonzero()[0], rows, has_row[form.A.row].nonzero()[0])
