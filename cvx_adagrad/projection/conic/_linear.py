"""The linear system behind every Newton step."""

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dgesv
from scipy.sparse.linalg import splu

from ..._arrays import Array, Matrix, peak

_SOFT = 1e2  # a row of at most this weight is folded into the Hessian, at no cost in accuracy
_DENSE_SIZE = 120


def solve_saddle(
    hessian: Array, ridge: Array, B: Matrix, weights: Array, force: Array, gap: Array
) -> tuple[Array, Array]:
    """Solve (P + diag(ridge)) du + B' w = -force, with w = weights * (B du + gap).

    P is `hessian`, a vector or a matrix, padded with zeros. Weights reach 1e12 and more, so heavy
    rows stay equations of their own. A singular system gives NaN.
    """
    n, visible = len(force), len(hessian)
    if sp.issparse(B):
        size, entries = n + len(gap), 2 * B.nnz + hessian.size
        if size > _DENSE_SIZE and entries < 0.1 * size**2:
            return _solve_sparse(hessian, ridge, B, weights, force, gap)
        B = B.toarray()
    hard = abs(weights) > _SOFT
    heavy, size = B[hard], n + int(np.count_nonzero(hard))
    system = np.zeros((size, size))
    system[n:, :n], system[:n, n:] = heavy, heavy.T
    if len(heavy) < len(B):
        soft = ~hard
        light = B[soft]
        weighted = light.T * weights[soft]
        system[:n, :n] = weighted.dot(light)
        force = force + weighted.dot(gap[soft])
    diagonal = system.ravel()[:: size + 1]
    diagonal[:n] += ridge
    diagonal[n:] = -1 / weights[hard]
    if hessian.ndim == 1:
        diagonal[:visible] += hessian
    else:
        system[:visible, :visible] += hessian
    _, _, answer, info = dgesv(system.T, -np.concatenate([force, gap[hard]]), overwrite_a=True)
    if info:
        answer[:] = np.nan
    w = weights * (B.dot(answer[:n]) + gap)
    w[hard] = answer[n:]
    return answer[:n], w


def _solve_sparse(
    hessian: Array, ridge: Array, B: Matrix, weights: Array, force: Array, gap: Array
) -> tuple[Array, Array]:
    n, size = len(force), len(force) + len(gap)
    # Rows are scaled by the root of a small weight, which keeps a weight of 0 finite.
    scale = np.sqrt(np.minimum(abs(weights), 1.0))
    diagonal = np.append(ridge, -np.copysign(1 / np.maximum(abs(weights), 1.0), weights))
    row, every = np.arange(len(gap)).repeat(np.diff(B.indptr)), np.arange(size)
    values = B.data * scale[row]
    parts: list[tuple[np.ndarray, ...]] = [
        (diagonal, every, every),
        (values, n + row, B.indices),
        (values, B.indices, n + row),
    ]
    if hessian.ndim == 1:
        diagonal[: len(hessian)] += hessian
    else:
        parts.append((hessian[hessian != 0], *hessian.nonzero()))
    entries, i, j = map(np.concatenate, zip(*parts, strict=True))
    system = sp.csc_array((entries, (i, j)), (size, size))
    side = -np.concatenate([force, scale * gap])
    try:
        answer = _without_pivoting(system, side)
        if answer is None:
            answer = splu(system, "COLAMD", 1e-3, 1, 1).solve(side)
    except RuntimeError:  # exactly singular
        answer = np.full(size, np.nan)
    return answer[:n], scale * answer[n:]


def _without_pivoting(system: sp.csc_array, side: Array) -> Array | None:
    """Diagonal pivots keep the factors sparse. Tiny ones cost digits, which refinement restores."""
    try:
        factors = splu(system, "MMD_AT_PLUS_A", 0.0, 1, 1, {"SymmetricMode": True})
    except RuntimeError:  # a pivot has cancelled
        return None
    answer, rest = np.zeros(len(side)), side
    for _ in range(5):
        answer += factors.solve(rest)
        rest = side - system @ answer
        if peak(rest) <= 1e-9 * peak(side):
            return answer
    return None
