"""Exact conic forms of the matrix entropies, where there are any. CVXPY would use a quadrature."""

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.special import entr

from .._arrays import EPS, Array, densified, generic_direction
from ..errors import InputError
from ._private_copy import require_values
from ._tree import describe, parameters_of, substitute, variables_of


def entropy(X: cp.Expression) -> cp.Expression:
    """-tr(X log X)."""
    if not parameters_of(X) and _is_diagonal(X):
        return cp.sum(cp.entr(_diagonal(X)))
    return cp.von_neumann_entr(cp.symmetric_wrap(X))


def relative_entropy(
    X: cp.Expression, Y: cp.Expression
) -> tuple[cp.Expression, list[cp.Constraint]]:
    """tr(X log X - X log Y), and the constraints that it needs."""
    require_values(X, Y)
    if _is_diagonal(X) and _is_diagonal(Y):
        return cp.sum(cp.rel_entr(_diagonal(X), _diagonal(Y))), []
    if Y.is_constant():  # X must vanish wherever Y does
        values, vectors = _spectrum(Y)
        kept, null = vectors[:, values > 0], vectors[:, values == 0]
        logarithm = kept * np.log(values[values > 0]) @ kept.T
        inner = cp.symmetric_wrap(kept.T @ X @ kept if null.size else X)
        value = -cp.von_neumann_entr(inner) - cp.sum(cp.multiply(logarithm, X))
        return value, [X @ null == 0] if null.size else []
    if X.is_constant():
        values, weights = _spectrum(X)[0], densified(X.value).diagonal()
        if _is_diagonal(Y):
            return cp.sum(cp.rel_entr(weights, _diagonal(Y))) + entr(weights).sum() - entr(
                values
            ).sum(), []
        if _is_diagonal(X) and weights.min() == weights.max() > 0:
            return -entr(values).sum() - weights[0] * cp.log_det(Y), []
    raise InputError(
        f"quantum_rel_entr({describe(X)}, {describe(Y)}) has no exact conic form, and CVXPY would "
        "approximate it, as it would quantum_cond_entr. It is supported if both matrices are "
        "diagonal, if the second is constant, or if the first is constant and the second diagonal."
    )


def _spectrum(constant: cp.Expression) -> tuple[Array, Array]:
    """Eigenvalues, with those that are only rounding set to 0, and eigenvectors."""
    values, vectors = np.linalg.eigh(densified(constant.value))
    noise = 0.0 if _is_diagonal(constant) else 4 * len(values) * EPS * abs(values).max()
    if values[0] < -noise:
        raise InputError(f"quantum_rel_entr needs semidefinite matrices, not {describe(constant)}.")
    return np.where(values > noise, values, 0.0), vectors


def _diagonal(X: cp.Expression) -> cp.Expression:
    return cp.vec(X, order="F")[:: X.shape[0] + 1]


def _is_diagonal(X: cp.Expression) -> bool:
    """Whether the affine X is always diagonal. It suffices to test one generic point."""
    variables = variables_of(X)
    ends = np.cumsum([x.size for x in variables], dtype=int)
    entries = np.split(generic_direction(ends.max(initial=0)), ends)
    point = {id(x): _value_for(x, v) for x, v in zip(variables, entries, strict=False)}
    value = densified(substitute(X, point).value)
    return np.count_nonzero(value) == np.count_nonzero(value.diagonal())


def _value_for(x: cp.Variable, entries: Array) -> cp.Constant:
    value = entries.reshape(x.shape)
    if x.attributes["sparsity"]:
        return cp.Constant(sp.coo_array((value[x.sparse_idx], x.sparse_idx), x.shape).toarray())
    return cp.Constant(np.diag(value.diagonal()) if x.attributes["diag"] else value)
