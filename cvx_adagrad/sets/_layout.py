"""From the arrays that CVXPY prepares for Clarabel to a conic form."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .. import _limits
from .._arrays import Array, Indices, Mask
from ..errors import SizeLimitError
from ..projection import ConicForm, Entries, Varying
from ..projection.cones import (
    Cone,
    Exponential,
    MatrixNorm,
    Power,
    Product,
    SecondOrder,
    Semidefinite,
)


class Layout:
    """Maps CVXPY's rows and columns to ours. It depends only on the sparsity pattern.

    The last second-order cones are placeholders for the `norms`. See `Compiler` for marked columns.
    """

    def __init__(self, data: dict[str, Any], size: int, norms: list[MatrixNorm]) -> None:
        A, (m, n) = data["A"], data["A"].shape
        row, column = A.indices.astype(np.intp), np.arange(n).repeat(np.diff(A.indptr))
        marked = data["c"].nonzero()[0]
        marked = marked[data["c"][marked].argsort()]
        # A marked column has one nonzero, in its link: the row `marked == point`. That row's other
        # nonzero, if any, is in the variable's own column. Entries that are declared zero, or the
        # negative of another, have no column of their own, so their link row is kept.
        link, own = row[A.indptr[marked[:size]]], np.full(m, -1)
        signs = np.zeros(m)
        signs[link] = A.data[A.indptr[marked[:size]]]
        is_own = (data["c"][column] == 0) & (A.data * signs[row] < 0)
        own[row[is_own]] = column[is_own]
        linked = own[link] >= 0
        at = np.where(linked, own[link], marked[:size])
        visible = at[np.sort(np.unique(at, return_index=True)[1])]
        hidden = np.ones(n, dtype=bool)
        hidden[visible] = hidden[marked] = False
        columns = np.concatenate([visible, hidden.nonzero()[0], marked[size:]])

        self.cones, self.rows = _cones(data["dims"], link[linked], norms)
        renumbered = np.full(n, -1)
        renumbered[columns] = np.arange(len(columns))
        order = np.lexsort((renumbered[column], row))
        origins = order.astype(np.float64)  # indices, stored as values to follow the reordering
        sources = Entries(row[order], renumbered[column[order]], origins, (m, len(columns)))
        self._sources = sources.take_rows(self.rows)
        self._origins = self._sources.value.astype(np.intp)
        self._at, self._visible = renumbered[at], len(visible)
        self._cost = np.zeros(len(columns))
        self._cost[renumbered[marked[size:]]] = 1

    def form(self, values: Array, b: Array, varying: Mask) -> tuple[ConicForm, Varying, Indices]:
        """The conic form for CVXPY's stored values of A, and its b.

        `varying` marks the entries of both that depend on parameters. Also returns that mask for
        the form's entries, and the index in `values` of each of the form's nonzeros.
        """
        kept = ((values != 0) | varying[: len(values)])[self._origins]
        origins = self._origins[kept]
        A = self._sources.where(kept)._replace(value=values[origins])
        form = ConicForm(A, b[self.rows], self.cones, self._at, self._visible, self._cost)
        return form, Varying(varying[origins], varying[len(values) + self.rows]), origins


def _cones(dims: Any, dropped: Indices, norms: list[MatrixNorm]) -> tuple[Product, Indices]:
    """The cones, with equal blocks batched, and CVXPY's rows in that order without `dropped`."""
    side = max([0, *dims.psd, *(math.isqrt(norm.dim) for norm in norms)])
    if side > _limits.SPECTRAL_SIDE:
        raise SizeLimitError(
            f"The constraints need the eigenvalues of a matrix of side {side}, past the limit of "
            f"{_limits.SPECTRAL_SIDE}. Use a smaller matrix, or a projection written for this set."
        )
    start = dims.zero + dims.nonneg
    rows = [np.delete(np.arange(start), dropped)]
    curved: list[Cone] = []
    alphas = [[alpha, 1 - alpha] for alpha in dims.p3d] + list(dims.pnd)
    kinds: list[tuple[list[int], Callable[[Indices], Cone]]] = [
        (dims.soc[: len(dims.soc) - len(norms)], lambda i: SecondOrder(len(i), dims.soc[i[0]])),
        *(([norm.dim], partial(_same, norm)) for norm in norms),
        ([k * (k + 1) // 2 for k in dims.psd], lambda i: Semidefinite(len(i), dims.psd[i[0]])),
        ([3] * dims.exp, lambda i: Exponential(len(i))),
        ([len(a) + 1 for a in alphas], lambda i: Power(np.array([alphas[j] for j in i], float))),
    ]
    for listed, batch in kinds:
        sizes = np.array(listed, np.intp)
        starts = start + sizes.cumsum() - sizes
        for dim in np.unique(sizes):
            chosen = (sizes == dim).nonzero()[0]
            curved.append(batch(chosen))
            rows.append((starts[chosen, None] + np.arange(dim)).ravel())
        start += sizes.sum()
    return Product(dims.zero - len(dropped), dims.nonneg, curved), np.concatenate(rows)


def _same(cone: Cone, _: Indices) -> Cone:
    return cone
