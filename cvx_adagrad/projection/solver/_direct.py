"""The system of `_system.py` by LU with pivoting, for when L D L' or GMRES will not do.

Nothing is squared, so rows may be dependent to 1e-15 rather than 1e-7, and the regularisation can
be as small as rounding. A matrix-free block is written out in its eigenbasis, over its own columns.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from ..._arrays import Array, Indices
from .. import _tolerances as tol
from .._form import ConicForm, Entries
from ..cones import Eigenbasis
from ._state import Newton

_SLOW = 30  # how many of BLAS's operations one of SuperLU's costs


class Magnitudes(NamedTuple):
    """Typical magnitudes, which scale the system and to which its regularisation is relative."""

    variables: Array
    dual_terms: Array
    slacks: Array
    multipliers: Array


class _MatrixFreeBlock(NamedTuple):
    """A matrix-free block. Its directions of largest weight get rows; the rest are added to P."""

    rows: Indices
    columns: Indices
    basis: Eigenbasis
    image: Array  # of the columns
    soft_weights: Array  # zero for the stiff directions
    stiff: Indices


def direct_work(form: ConicForm) -> float:
    """About how many operations the matrix-free blocks cost a factorisation."""
    work = 0.0
    for cone, rows in form.cones.curved_rows():
        if cone.matrix_free:
            own = form.A.where((form.A.row >= rows[0, 0]) & (form.A.row <= rows[-1, -1]))
            pairs = np.unique((own.row - rows[0, 0]) // cone.dim * own.shape[1] + own.column)
            widths = np.bincount(pairs // own.shape[1]).astype(float)
            work += (widths**2 * (cone.dim + _SLOW * widths)).sum()
            work += cone.count * cone.eigenbasis_work
    return work


class Direct:
    def __init__(self, state: Newton, form: ConicForm) -> None:
        system, cones = state.system, form.cones
        self._state, self._cones, self._pattern = state, cones, form.A
        self._heads = cones.extra_heads()
        linear, total = np.arange(cones.linear), len(system.primal_residual)
        starts = np.append(linear, len(linear) + system.direction_starts.astype(np.intp))
        rows = np.append(linear, system.direction_rows.astype(np.intp))
        free = np.zeros(total, dtype=bool)
        for cone, block in cones.curved_rows():
            free[block] = cone.matrix_free
        self._explicit, self._entries = ~free[rows[starts[:-1]]], ~free[rows]
        self._Q = sp.csr_array((np.ones(len(rows)), rows, starts), (len(starts) - 1, total))
        self._Q = self._Q[self._explicit]
        self._directions = Entries.of(self._Q)
        extra = np.arange(len(self._heads))
        self._A = sp.csr_array(
            (np.ones(len(system.values)), system.columns.astype(np.intp), system.starts),
            (total, form.A.shape[1] + len(extra)),
        )

    def factor(
        self, P: Entries, values: Array, mu: float, sizes: Magnitudes, dual: float, primal: Array
    ) -> bool:
        """Factor the system for these values of A, after `linearize`. Returns whether it succeeded.

        `dual` and `primal` are the regularisations.
        """
        system, heads, Q = self._state.system, self._heads, self._directions
        self._A.data[: len(values)] = values
        self._Q.data[:] = Q.value[:] = np.append(np.ones(system.linear), system.directions[:-1])[
            self._entries
        ]
        slacks, multipliers = (np.append(each, each[heads]) for each in sizes[2:])
        variables = np.append(sizes.variables, sizes.slacks[heads])
        dual_terms = np.append(sizes.dual_terms, sizes.multipliers[heads])
        rows = [Q.magnitudes().dot(slacks)], [Q.magnitudes().dot(multipliers)]
        self._row_regularization = dual * rows[0][0] / rows[1][0]
        B, size = (self._Q @ self._A).tocoo(), len(variables)
        diagonal = [np.append(primal, primal[:1].repeat(len(heads))) * dual_terms / variables]
        diagonal.append(
            -1 / np.maximum(system.weights[self._explicit], tol.TINY**0.5)
            - self._row_regularization
        )
        triples = [P[:3], (size + B.row, B.col, B.data), (B.col, size + B.row, B.data)]

        self._blocks, at = [], size + B.shape[0]
        for (cone, blocks), batch in zip(
            self._cones.curved_rows(), self._state.batches, strict=True
        ):
            for block, basis in (
                zip(blocks, cone.eigenbases(batch, mu), strict=True) if cone.matrix_free else ()
            ):
                own = self._A[block[0] : block[-1] + 1]
                columns = np.unique(own.indices)
                image = basis.rotate(own[:, columns])
                slack, multiplier = slacks[block].max(), multipliers[block].max()
                inverse = 1 / basis.weights + dual * slack / multiplier
                stiff, soft = inverse.argsort()[: len(columns)], 1 / inverse
                soft[stiff] = 0
                nodes, root = np.arange(at, at := at + len(stiff)), image * np.sqrt(soft)[:, None]
                triples += [_dense(columns, columns, root.T @ root)]
                triples += [
                    _dense(nodes, columns, image[stiff]),
                    _dense(columns, nodes, image[stiff].T),
                ]
                diagonal.append(-inverse[stiff])
                rows[0].append(np.full(len(stiff), slack))
                rows[1].append(np.full(len(stiff), multiplier))
                self._blocks.append(_MatrixFreeBlock(block, columns, basis, image, soft, stiff))

        self._left = 1 / np.concatenate([dual_terms, *rows[0]])
        self._right = np.concatenate([variables, *rows[1]])
        triples.append((np.arange(at), np.arange(at), np.concatenate(diagonal)))
        row, column, value = map(np.concatenate, zip(*triples, strict=True))
        value = value * self._left[row] * self._right[column]
        self._matrix = sp.csc_array((value, (row, column)), (at, at))
        # SuperLU's default ordering is for the matrix's square, which a dense row fills.
        has_dense_row = np.diff(self._matrix.indptr).max() > tol.DENSE_ROW * np.sqrt(at)
        ordering = "MMD_AT_PLUS_A" if has_dense_row and not self._blocks else "COLAMD"
        try:
            self._lu = splu(self._matrix, ordering, options={"Equil": False})
        except RuntimeError:  # singular, which only overflow brings about
            return False
        return True

    def solve(self, dual_residual: Array, primal_residual: Array) -> tuple[Array, Array, Array]:
        """du, dz = M (A du + primal_residual), and the regularisation's change to each slack."""
        Q, size = self._directions, self._A.shape[1]
        dual_residual = np.append(dual_residual, np.zeros(size - len(dual_residual)))
        primal_residual = np.append(primal_residual, np.zeros(Q.shape[1] - len(primal_residual)))
        parts, turned = [dual_residual, Q.dot(primal_residual)], []
        for block in self._blocks:
            turned.append(block.basis.rotate(primal_residual[block.rows, None])[:, 0])
            dual_residual[block.columns] += (block.soft_weights * turned[-1]) @ block.image
            parts.append(turned[-1][block.stiff])
        rhs = -self._left * np.concatenate(parts)
        x = self._lu.solve(rhs)
        x = self._right * (x + self._lu.solve(rhs - self._matrix @ x))
        du, along, at = x[:size], x[size : size + Q.shape[0]], size + Q.shape[0]
        dz, slack_change = Q.transpose_dot(along), Q.transpose_dot(self._row_regularization * along)
        for block, own in zip(self._blocks, turned, strict=True):
            along = block.soft_weights * (block.image @ du[block.columns] + own)
            along[block.stiff] = x[at : (at := at + len(block.stiff))]
            dz[block.rows] = block.basis.rotate_back(along[:, None])[:, 0]
        return du, dz, slack_change

    def solve_for_newton(self) -> None:
        """Solve the scaled system that Newton's method is waiting for, in place."""
        state, system, (m, n) = self._state, self._state.system, self._pattern.shape
        each, values = np.arange(n), system.values[: len(self._pattern.row)]
        P = Entries(each, each, system.diagonal[:n], (n, n))
        P = Entries.of(system.hessian) if len(system.hessian) else P
        primal = np.where(each >= system.regularized, state.primal_regularization, 0.0)
        ones = Magnitudes(*map(np.ones, (n, n, m, m)))
        if not self.factor(P, values, state.mu, ones, state.dual_regularization, primal):
            system.du[:] = np.nan
            return
        system.du[:], system.dz[:], _ = self.solve(system.dual_residual, system.primal_residual)
        system.moved[:] = (self._A @ system.du + system.primal_residual)[:m]
        inverse = 1 / np.maximum(system.weights[: system.linear], tol.LEAST_WEIGHT)
        system.moved[: system.linear] = system.dz[: system.linear] * (
            inverse + state.dual_regularization
        )


def _dense(rows: Indices, columns: Indices, matrix: Array) -> tuple[Indices, Indices, Array]:
    return rows.repeat(len(columns)), np.tile(columns, len(rows)), matrix.ravel()
