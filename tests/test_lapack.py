"""SciPy's routines are called only if their declarations are the expected ones."""

import subprocess
import sys

import pytest
from numba import types
from scipy.linalg import cython_blas

from cvx_adagrad import _lapack

DOUBLE = "__pyx_t_5scipy_6linalg_11cython_blas_d"


def declared_as(monkeypatch, declaration):
    monkeypatch.setattr(_lapack, "_capsule_name", lambda _: declaration.encode())
    return _lapack._argument_types(cython_blas, "dgemv", "cid")


@pytest.mark.parametrize(("integer", "kind"), [("int", types.int32), ("int64_t", types.int64)])
def test_integers_of_either_width(monkeypatch, integer, kind):
    found = declared_as(monkeypatch, f"void (char *, {integer} *, {DOUBLE} *)")
    assert found == [types.int8, kind, types.float64]


@pytest.mark.parametrize(
    "declaration",
    [
        f"void (char *, blas_int *, {DOUBLE} *)",
        f"void (char *, unsigned int *, {DOUBLE} *)",
        f"void (char *, int, {DOUBLE} *)",
        f"void (char *, {DOUBLE} *, int *)",
        f"void (char *, int *, {DOUBLE} *, size_t)",
        f"int (char *, int *, {DOUBLE} *)",
        "void (char *, int *, float *)",
    ],
)
def test_another_declaration_is_refused(monkeypatch, declaration):
    with pytest.raises(ImportError, match="declares dgemv as"):
        declared_as(monkeypatch, declaration)


def test_the_import_checks_even_without_assertions():
    code = (
        "from scipy.linalg.cython_blas import __pyx_capi__ as routines; import numba, cvxpy\n"
        "routines['dgemm'] = routines['sgemm']; import cvx_adagrad"
    )
    done = subprocess.run([sys.executable, "-O", "-c", code], capture_output=True, text=True)
    assert "ImportError: SciPy" in done.stderr
    assert "declares dgemm" in done.stderr
