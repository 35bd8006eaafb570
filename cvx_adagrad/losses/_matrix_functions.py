"""Smooth functions of semidefinite matrices, and their gradients. NaN outside their domains."""

import numpy as np
from scipy.special import entr, xlogy

from .._arrays import Array

ROUNDING = 1e-12  # how far outside a domain an argument may be, relative to its size


def trace_inverse(U: Array) -> float:
    return _inverse(U).trace()


def trace_inverse_gradient(U: Array) -> Array:
    return -np.linalg.matrix_power(_inverse(U), 2)


def matrix_fraction(X: Array, P: Array) -> float:
    """tr(X' inv(P) X), for a symmetric P."""
    symmetric = abs(P - P.T).max() <= ROUNDING * abs(P).max()
    return np.sum(X * _solve(P, X)) if symmetric else np.float64(np.nan)


def matrix_fraction_gradient(i: int, X: Array, P: Array) -> Array:
    solved = _solve(P, X).reshape(len(P), -1)
    return -solved @ solved.T if i else 2 * solved.reshape(X.shape)


def entropy(U: Array) -> float:
    return entr(_spectrum(U)[0]).sum()


def entropy_gradient(U: Array) -> Array:
    return -_logarithm(U) - np.eye(len(U))


def relative_entropy(X: Array, Y: Array) -> float:
    """tr(X log X - X log Y)."""
    values, vectors = _spectrum(Y)
    weights = np.sum(vectors * (X @ vectors), axis=0)
    weights[(values == 0) & (abs(weights) <= ROUNDING * abs(X).max())] = 0
    return -entropy(X) - xlogy(weights, values).sum()


def relative_entropy_gradient(i: int, X: Array, Y: Array) -> Array:
    if i == 0:
        return -entropy_gradient(X) - _logarithm(Y)
    # The derivative of log at Y scales each entry, in Y's eigenbasis, by a divided difference.
    values, vectors = _spectrum(Y)
    gaps, lesser = abs(np.subtract.outer(values, values)), np.minimum.outer(values, values)
    differences = np.where(gaps == 0, 1 / lesser, np.log1p(gaps / lesser) / gaps)
    return -vectors @ (differences * (vectors.T @ X @ vectors)) @ vectors.T


def _spectrum(U: Array) -> tuple[Array, Array]:
    """Eigenvalues, NaN if clearly negative, and eigenvectors of the symmetric part of U."""
    if not np.isfinite(U).all():
        return np.full(len(U), np.nan), U
    values, vectors = np.linalg.eigh((U + U.T) / 2)
    return np.where(values < -ROUNDING * abs(values).max(), np.nan, values.clip(0)), vectors


def _logarithm(U: Array) -> Array:
    values, vectors = _spectrum(U)
    return vectors * np.log(values) @ vectors.T


def _inverse(U: Array) -> Array:
    """The inverse of the symmetric part of U."""
    return _solve((U + U.T) / 2, np.eye(len(U)))


def _solve(P: Array, X: Array) -> Array:
    """inv(P) X, or NaN. Cholesky, unlike an eigendecomposition, is insensitive to row scaling."""
    try:
        factor = np.linalg.cholesky(P)
    except np.linalg.LinAlgError:
        return np.full(X.shape, np.nan)
    return np.linalg.solve(factor.T, np.linalg.solve(factor, X))
