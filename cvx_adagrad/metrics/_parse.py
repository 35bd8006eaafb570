"""Validate a metric given by the user."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dgejsv

from .. import _limits
from .._arrays import EPS, Array
from .._inputs import as_array, has_shape, shape_of
from .._labels import Coordinates, Labels, is_labelled, labels_of, positions, reordered
from .._space import Space
from ..errors import InputError
from ._values import Decomposed, Diagonal, Metric, Spectral, check_dense_size

# Asymmetry and negative eigenvalues up to this share of the largest entry count as rounding.
_ROUNDING = 1e-10
_FLOAT32_ROUNDING = 1e-6
_GRADED_RATIO = 1e3  # a matrix is graded if the roots of its diagonal entries span a larger ratio


def metric_on(coordinates: Coordinates, H: Any, any_multiple: bool = False) -> Metric:
    """The metric over the coordinates of any space.

    H is None; weights shaped like a point; a Hermitian PSD matrix over the entries; or a real PSD
    matrix over the coordinates.
    """
    space, labels = coordinates.space, coordinates.labels
    if H is None or space.plain:
        return as_metric(H, space.shape if space.plain else (space.size,), labels, any_multiple)
    sides = None if isinstance(H, Mapping) or space.fits(H) else shape_of(H)
    if sides == (space.entries,) * 2:
        rows = Labels((H.index,), "the rows of `H`") if is_labelled(H) else None
        labels = coordinates.meet(rows)
        if not (space.complex or np.iscomplexobj(H)):
            return as_metric(H, (space.size,), labels, any_multiple)
        return _from_hermitian(H, space, labels, any_multiple)
    if sides == (space.size,) * 2:
        return as_metric(H, (space.size,), None, any_multiple)
    if sides is not None and (hasattr(H, "shape") or not space.container) and len(sides) != 1:
        raise _wrong_shape(H, "H", space.shape, space.entries)
    given = Coordinates(space, labels).point(H, "H", math.inf)
    if given[space.imaginary].any():
        raise InputError("The weights `H` must be real: one weight serves both parts of an entry.")
    weights = given[~space.imaginary]
    if weights.min() < 0:
        raise _negative(f"of {space.names()[weights.argmin()]}", weights.min())
    return Diagonal(weights[space.entry])


def _from_hermitian(H: Any, space: Space, labels: Labels | None, any_multiple: bool) -> Metric:
    """The real metric, over v's real and imaginary parts, that equals the Hermitian form v* H v."""
    if sp.issparse(H) and H.count_nonzero() == np.count_nonzero(H.diagonal().real):
        return _from_weights(as_array(H.diagonal().real, "H")[space.entry])
    array = metric_array(H, (space.entries,), labels, "H", complex_ok=True)
    rounding = _rounding(H)
    if (gap := abs(array - array.conj().T).max()) > rounding * abs(array).max():
        raise InputError(
            "The metric `H` must be Hermitian, but differs from its conjugate transpose by "
            f"{gap:.3g}."
        )
    if np.count_nonzero(array) == np.count_nonzero(array.diagonal()):
        return _from_weights(array.diagonal().real[space.entry])
    check_dense_size(space.size)
    units = np.where(space.imaginary, 1j, 1)
    form = units.conj()[:, None] * array[np.ix_(space.entry, space.entry)] * units
    return _from_matrix(form.real, rounding, any_multiple)


def as_metric(
    H: Any, shape: tuple[int, ...], labels: Labels | None = None, any_multiple: bool = False
) -> Metric:
    """None, weights shaped like a point, or a PSD matrix over the flattened point.

    A labelled H is put in the order of the point's `labels`. With `any_multiple`, a matrix may
    come back scaled, as it must if its eigenvalues overflow.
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
    return _from_matrix(array, _rounding(H), any_multiple)


def _rounding(H: Any) -> float:
    """The relative tolerance for asymmetry and negative eigenvalues, given H's dtype."""
    dtypes = getattr(H, "dtypes", getattr(H, "dtype", None))
    single = np.all(dtypes == np.float32) or np.all(dtypes == np.complex64)
    return _FLOAT32_ROUNDING if single else _ROUNDING


def metric_array(
    H: Any, shape: tuple[int, ...], labels: Labels | None, name: str, complex_ok: bool = False
) -> Array:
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
        raise _wrong_shape(H, name, shape, size)
    # Past the limit only a diagonal matrix will do, and the first row shows most others.
    if size > _limits.DENSE_METRIC and isinstance(H, np.ndarray) and np.any(H[:1, 1:]):
        check_dense_size(size)
    array = as_array(H, name, complex_ok)
    for order in sides:
        array = reordered(array, order).T
    return array


def _wrong_shape(H: Any, name: str, shape: Any, size: int) -> InputError:
    if not (given := shape_of(H)):  # perhaps no array at all
        as_array(H, name)
    return InputError(
        f"The metric `{name}` has shape {given}. Pass weights of shape {shape}, or a matrix "
        f"of shape {(size, size)}."
    )


def _negative(which: object, weight: float) -> InputError:
    return InputError(
        f"The metric `H` must be positive semidefinite, but its weight {which} is negative "
        f"({weight:.3g})."
    )


def _from_weights(weights: Array) -> Diagonal:
    lowest = weights.argmin()
    if weights[lowest] < 0:
        raise _negative(lowest, weights[lowest])
    return Diagonal(weights.copy())


def _from_matrix(matrix: Array, rounding: float, any_multiple: bool) -> Spectral:
    check_dense_size(len(matrix))
    unit = 2.0 ** (math.frexp(abs(matrix).max())[1] - 1)
    matrix, resolution = matrix / unit, len(matrix) * math.ulp(0.0) / unit  # subnormals are coarse
    rounding = max(rounding, resolution)
    asymmetry = abs(matrix - matrix.T).max()
    if asymmetry > rounding * abs(matrix).max():
        raise InputError(
            "The metric `H` must be symmetric, but differs from its transpose by "
            f"{float(asymmetry) * unit:.3g}."
        )
    matrix = np.ascontiguousarray(matrix / 2 + matrix.T / 2)
    values, vectors = _graded_eigh(matrix, rounding) or _truncated_eigh(
        matrix, rounding, resolution, unit
    )
    if not any_multiple:
        if values.item(-1) * unit == math.inf:
            raise InputError("The eigenvalues of the metric `H` overflow. Divide it by a constant.")
        matrix, values = matrix * unit, values * unit
    return Decomposed(vectors, values, 0.0, matrix if len(values) == len(matrix) else None)


def _truncated_eigh(
    matrix: Array, rounding: float, resolution: float, unit: float
) -> tuple[Array, Array]:
    """The eigenvalues above the rounding level, and their eigenvectors as rows."""
    values, vectors = np.linalg.eigh(matrix)
    if values[0] < -rounding * values[-1]:
        raise InputError(
            f"The metric `H` must be positive semidefinite, but is indefinite or negative: it has "
            f"the eigenvalue {values.item(0) * unit:.3g}."
        )
    # A negative eigenvalue measures the entries' rounding, so positive ones of its size are noise.
    kept = values > max(4 * EPS * math.sqrt(len(matrix)) * values[-1], -4 * values[0], resolution)
    return values[kept], vectors.T[kept]


def _graded_eigh(matrix: Array, rounding: float) -> tuple[Array, Array] | None:
    """Eigenvalues and eigenvectors of a graded definite matrix, or None for any other matrix.

    Such a matrix has a badly scaled diagonal, and is clearly definite once that is scaled to 1. Its
    small eigenvalues are well determined, and Jacobi's method finds them (Demmel and Veselic,
    1992).
    """
    roots = np.sqrt(matrix.diagonal().clip(0))
    if not 0 < _GRADED_RATIO * roots.min() < roots.max():
        return None
    values, vectors = np.linalg.eigh(matrix / roots / roots[:, None])
    if not values[0] > rounding * values[-1]:
        return None
    root = (vectors * np.sqrt(values)).T * roots
    singular, _, vectors, scales, *_ = dgejsv(root, joba=0, jobu=3, jobr=0)
    return (singular[::-1] * (scales[0] / scales[1])) ** 2, vectors.T[::-1]
