"""Array types, and norms that cost a fraction of NumPy's on short vectors."""

from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.linalg.blas import dnrm2

Array: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Matrix: TypeAlias = Any  # a dense array or a scipy.sparse array

EPS = float(np.finfo(np.float64).eps)


def norm(v: Array) -> float:
    """Euclidean norm of a vector, free of overflow and underflow."""
    return dnrm2(v) if len(v) else 0.0


def peak(v: Array) -> float:
    """Largest magnitude in a vector: NaN if it holds one, 0 if it is empty."""
    if not len(v):
        return 0.0
    magnitudes = abs(v)
    return magnitudes.item(magnitudes.argmax())


def clip(v: Array, lower: Array | float, upper: Array | float) -> Array:
    """``np.clip`` without its dispatch, which costs more than the work on short vectors."""
    return np.minimum(np.maximum(v, lower), upper)


def densified(value: Any) -> NDArray[Any]:
    """A value from CVXPY, which may be sparse, as an array. It may share memory with `value`."""
    return value.toarray() if sp.issparse(value) else np.asarray(value)


def brief(v: Array) -> str:
    """An array on one short line."""
    return " ".join(np.array2string(v, precision=4, threshold=8, edgeitems=3).split())


def generic_direction(size: int) -> Array:
    """A fixed pseudo-random direction. Its seed is unusual, so that users' data will not match."""
    return np.random.default_rng(0x9E3779B97F4A7C15).standard_normal(size)
