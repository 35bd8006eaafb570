"""Validate a metric given by the user."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._arrays import EPS, Array
from .._inputs import as_array, has_shape
from ..errors import InputError
from ._values import Diagonal, Metric, Spectral, check_dense_size

# Asymmetry and negative eigenvalues up to this share of the largest entry count as rounding.
_ROUNDING = 1e-10
_FLOAT32_ROUNDING = 1e-6


def as_metric(H: Any, shape: tuple[int, ...]) -> Metric:
    """None, weights shaped like a point, or a PSD matrix over the flattened point."""
    size = math.prod(shape)
    if H is None:
        return Diagonal(np.ones(size))
    if sp.issparse(H) and H.shape == (size, size):
        if H.count_nonzero() == np.count_nonzero(H.diagonal()):
            return _from_weights(as_array(H.diagonal(), "H"))
        check_dense_size(size)
    array = as_array(H, "H")
    if has_shape(H if sp.issparse(H) else array, shape):
        return _from_weights(array.ravel())
    if array.shape != (size, size):
        raise InputError(
            f"The metric `H` has shape {array.shape}. Pass weights of shape {shape}, or a matrix "
            f"of shape {(size, size)}."
        )
    if np.count_nonzero(array) == np.count_nonzero(array.diagonal()):
        return _from_weights(array.diagonal())
    single = getattr(H, "dtype", None) == np.float32
    return _from_matrix(array, _FLOAT32_ROUNDING if single else _ROUNDING)


def _from_weights(weights: Array) -> Diagonal:
    lowest = weights.argmin()
    if weights[lowest] < 0:
        raise InputError(
            f"The metric `H` must be positive semidefinite, but its weight {lowest} is negative "
            f"({weights[lowest]:.3g})."
        )
    return Diagonal(weights.copy())


def _from_matrix(matrix: Array, rounding: float) -> Spectral:
    check_dense_size(len(matrix))
    asymmetry = abs(matrix - matrix.T).max()
    if asymmetry > rounding * abs(matrix).max():
        raise InputError(
            f"The metric `H` must be symmetric, but differs from its transpose by {asymmetry:.3g}."
        )
    matrix = np.ascontiguousarray(matrix / 2 + matrix.T / 2)
    values, vectors = np.linalg.eigh(matrix)
    if values[0] < -rounding * values[-1]:
        raise InputError(
            f"The metric `H` must be positive semidefinite, but is indefinite or negative: it has "
            f"the eigenvalue {values[0]:.3g}."
        )
    # A negative eigenvalue shows how far the entries were rounded: its mirror image is noise too.
    kept = values > max(4 * EPS * math.sqrt(len(matrix)) * values[-1], -4 * values[0])
    return Spectral(vectors.T[kept], values[kept], 0.0, matrix if kept.all() else None)
