"""The singular values and right vectors of a diagonal matrix with one more row."""

import ctypes

import numpy as np
from scipy.linalg import cython_lapack

from .._arrays import EPS, Array, norm


def _lapack_routine(name: str, arguments: int) -> "ctypes._FuncPointer":
    """A routine that SciPy exports through its public Cython API but does not wrap for Python."""
    capsule = cython_lapack.__pyx_capi__[name]
    get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    signature = get_name(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    address = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, signature)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)


_dlaed9 = _lapack_routine("dlaed9", 13)
_Integers = ctypes.c_int * 3


def append_row(values: Array, row: Array, basis: Array) -> tuple[Array, Array]:
    """Ascending singular values and right vectors of ``[diag(values); row] @ basis``."""
    live = abs(row) > EPS * EPS * norm(row)
    if np.count_nonzero(live) == len(live):
        values, rotation = _decompose(values, row)
        return values, rotation.dot(basis)
    # Deflation: a direction that the row does not touch is a singular vector already.
    values, basis = values.copy(), basis.copy()
    values[live], basis[live] = append_row(values[live], row[live], basis[live])
    order = values.argsort(kind="stable")
    return values[order], basis[order]


def _decompose(values: Array, row: Array) -> tuple[Array, Array]:
    """Solve the secular equation of diag(values)^2 + row row', in O(k^2).

    LAPACK's dlaed9 finds each root relative to its nearest pole and recomputes the row as in Gu and
    Eisenstat (1994). So squaring loses nothing, and the vectors are orthogonal to rounding.
    """
    k, length = len(values), norm(row)
    scale = max(values.item(-1), length)
    work = np.empty((2 * k + 4, k))  # poles, unit row, roots, rho, vectors, scratch
    poles = np.square(values / scale, out=work[0])
    rho = (length / scale) ** 2
    # The equation needs distinct poles; repeated ones are rare, and left to a plain SVD.
    if rho > EPS**4 and not np.count_nonzero(poles[1:] <= poles[:-1] * (1 + 8 * EPS)):
        np.divide(row, length, out=work[1])
        work[3, 0] = rho
        integers = _Integers(k, 1, 0)
        size, at, stride = ctypes.addressof(integers), work.ctypes.data, 8 * k
        one, info = size + 4, size + 8
        roots, vectors, scratch = at + 2 * stride, at + 4 * stride, at + (4 + k) * stride
        _dlaed9(size, one, size, size, roots, scratch, size, at + 3 * stride, at, at + stride,
                vectors, size, info)  # fmt: skip
        if integers[2] == 0:
            return np.sqrt(work[2]) * scale, work[4 : 4 + k]
    _, values, rotation = np.linalg.svd(np.vstack([row, np.diag(values)[::-1]]), False)
    return values[::-1], rotation[::-1]
