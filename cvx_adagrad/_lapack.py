"""SciPy's BLAS and LAPACK, for compiled code.

Arguments are those of the Fortran routine, with the constants below for letters, and arrays
for their first entry. Fortran reads a C-ordered matrix as its transpose.
"""

import ctypes
import re
from typing import Any

import llvmlite.binding
import numpy as np
import scipy
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic
from scipy.linalg import cython_blas, cython_lapack

from ._arrays import Array
from ._native import jit

# Not Python ints, for each of which Numba would compile its callee again.
PLAIN, TRANSPOSED, LOWER, UPPER, VECTORS, THIN = (np.int8(ord(letter)) for letter in "NTLUVS")

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_C_TYPES = {"char": types.int8, "int": types.int32, "int64_t": types.int64, "d": types.float64}


def _argument_types(module: Any, name: str, kinds: str) -> list[Any]:
    """The argument types that SciPy declares. Raises unless they are pointers of these `kinds`.

    The kinds are c for a letter, i for an integer of either width, and d for a double.
    """
    capsule = getattr(module, "__pyx_capi__", {}).get(name)
    declaration = "nothing" if capsule is None else _capsule_name(capsule).decode()
    # SciPy's type for a double has a long name, which ends in `_d`.
    words = (
        re.sub(r"\b(\w+_d|double) ", "d ", declaration)
        .removeprefix("void (")
        .removesuffix(" *)")
        .split(" *, ")
    )
    if "".join(word[0] if word in _C_TYPES else "?" for word in words) != kinds:
        raise ImportError(
            f"SciPy {scipy.__version__} declares {name} as `{declaration}`, which cvx_adagrad "
            "cannot call safely. Install another release of SciPy, or a newer cvx_adagrad."
        )
    return [_C_TYPES[word] for word in words]


def _routine(module: Any, name: str, kinds: str) -> Any:
    """The routine, with the argument types that SciPy declares. LAPACK's `info` is returned."""
    declared = _argument_types(module, name, kinds)
    symbol, has_info = f"cvx_adagrad_{name}", module is cython_lapack
    llvmlite.binding.add_symbol(symbol, get_cython_function_address(module.__name__, name))

    def emit(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
        given = list(zip(signature.args[0], cgutils.unpack_tuple(builder, packed[0]), strict=True))
        given += [(types.int64, ir.IntType(64)(0))] * has_info
        pointers = []
        for (kind, value), wanted in zip(given, declared, strict=True):
            if isinstance(kind, types.Array):
                data = context.make_array(kind)(context, builder, value).data
            else:
                data = cgutils.alloca_once_value(
                    builder, context.cast(builder, value, kind, wanted)
                )
            pointers.append(builder.bitcast(data, cgutils.voidptr_t))
        routine = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        builder.call(cgutils.get_or_insert_function(builder.module, routine, symbol), pointers)
        if not has_info:
            return ir.IntType(64)(0)
        return context.cast(builder, builder.load(data), declared[-1], types.int64)

    return intrinsic(lambda _, *arguments: (types.int64(types.Tuple(arguments)), emit))


dgemm = _routine(cython_blas, "dgemm", "cciiiddididdi")
dgemv = _routine(cython_blas, "dgemv", "ciiddididdi")
dgesdd = _routine(cython_lapack, "dgesdd", "ciididdididiii")
dsyevd = _routine(cython_lapack, "dsyevd", "ccididdiiii")
dsyrk = _routine(cython_blas, "dsyrk", "cciiddiddi")


@jit
def matmul(
    how_a: np.int8, a: Array, how_b: np.int8, b: Array, c: Array, m: int, k: int, n: int
) -> None:
    """c = op(a) op(b), of sizes (m, k) and (k, n), for C-ordered matrices held flat."""
    lead_a, lead_b = k if how_a == PLAIN else m, n if how_b == PLAIN else k
    dgemm(how_b, how_a, n, m, k, 1.0, b, lead_b, a, lead_a, 0.0, c, n)
