"""Validate a metric given by the user."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp

from .. import _limits
from .._arrays import EPS, Array
from .._inputs import as_array, has_shape, shape_of
from .._labels import Labels, is_labelled, labels_of, positions, reordered
from ..errors import InputError
from ._values import Diagonal, Metric, Spectral, check_dense_size

# Asymmetry and negative eigenvalues up to this share of the largest entry count as rounding.
_ROUNDING = 1e-10
_FLOAT32_ROUNDING = 1e-6


def as_metric(H: Any, shape: tuple[int, ...], labels: Labels | None = None) -> Metric:
    """None, weights shaped like a point, or a PSD matrix over the flattened point.

    A labelled H is put in the order of the point's `labels`.
    """
    size = math.prod(shape)
    if H is None:
        return Diagonal(np.ones(size))
    if type(H) is np.ndarray and H.shape == shape:
        return _from_weights(as_array(H, "H").ravel())
    if sp.issparse(H) and H.shape == (size, size):
        if H.count_nonzero() == np.count_nonzero(H.diagonal()):
            return _from_weights(as_array(H.diagonal(), "H"))
        check_dense_size(size)
    array = metric_array(H, shape, labels, "H")
    if has_shape(H if sp.issparse(H) else array, shape):
        return _from_weights(array.ravel())
    if np.count_nonzero(array) == np.count_nonzero(array.diagonal()):
        return _from_weights(array.diagonal())
    single = np.all(getattr(H, "dtypes", getattr(H, "dtype", None)) == np.float32)
    return _from_matrix(array, _FLOAT32_ROUNDING if single else _ROUNDING)


def metric_array(H: Any, shape: tuple[int, ...], labels: Labels | None, name: str) -> Array:
    """H as dense weights or a dense matrix, aligned. Its size is checked before it is read."""
    size, given = math.prod(shape), shape_of(H)
    if is_labelled(H) and len(given) == len(shape) and (given == shape or given != (size, size)):
        order = positions(labels, labels_of(H, f"`{name}`"))
        if given == shape:
            return reordered(as_array(H, name).ravel(), order).reshape(shape)
    if has_shape(H, shape):
        return as_array(H, name)
    sides = []
    if is_labelled(H) and H.ndim == 2:
        rows = Labels((H.index,), f"the rows of `{name}`")
        columns = Labels((H.columns,), f"the columns of `{name}`")
        sides = [positions(labels or rows, side) for side in (rows, columns)]
    if given != (size, size):
        if not given:  # perhaps no array at all
            as_array(H, name)
        raise InputError(
            f"The metric `{name}` has shape {given}. Pass weights of shape {shape}, or a matrix "
            f"of shape {(size, size)}."
        )
    # Past the limit only a diagonal matrix will do, and the first row shows most others.
    if size > _limits.DENSE_METRIC and isinstance(H, np.ndarray) and np.any(H[:1, 1:]):
        check_dense_size(size)
    array = as_array(H, name)
    for order in sides:
        array = reordered(array, order).T
    return array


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
