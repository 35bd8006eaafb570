"""Turn what users pass into clean float64 values, or say what is wrong with it."""

import math
from collections.abc import Collection, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.sparse as sp

from ._arrays import Array, norm
from .errors import InputError, InputTypeError, SizeLimitError

FLOAT64 = np.dtype(np.float64)
LARGEST = 1e300  # the default limit on a point's norm, some way short of overflow
_MAX_DENSE_ENTRIES = 400_000_000  # 3 GiB, for the dense copy of a sparse or broadcast array


class NotANumberError(InputError):
    """An input holds NaN. Callers that know the likely cause catch this to add advice."""


def as_array(value: Any, name: str, complex_ok: bool = False) -> Array:
    """`value` as a dense array of finite float64, or complex128 if complex and `complex_ok`.

    It may share memory with `value`.
    """
    check_expansion(value, name)
    if sp.issparse(value):
        value = value.toarray()
    if np.ma.is_masked(value):
        raise InputError(f"`{name}` has masked entries. Fill them first.")
    try:
        array = np.asarray(value)
        if value is None or array.dtype.kind not in "biufO" + "c" * complex_ok:
            raise TypeError(f"got {array.dtype if array.ndim else type(value).__name__}")
        if complex_ok and array.dtype.kind == "O" and any(map(np.iscomplexobj, array.flat)):
            array = array.astype(complex)
        array = array.astype(complex if array.dtype.kind == "c" else FLOAT64, copy=False)
    except (TypeError, ValueError) as error:
        numbers = "complex or real numbers" if complex_ok else "real numbers"
        raise InputTypeError(f"`{name}` must be an array of {numbers}: {error}.") from error
    finite = np.isfinite(array)
    if not finite.all():
        index = np.argwhere(~finite)[0].tolist() if array.ndim else []
        kind = "NaN" if np.isnan(array[tuple(index)]) else "an infinite value"
        where = f" at index {index}" if index else ""
        fault = NotANumberError if kind == "NaN" else InputError
        raise fault(f"`{name}` must be finite, but holds {kind}{where}.")
    return array


def as_point(
    value: Any, shape: tuple[int, ...], name: str, limit: float = LARGEST, is_complex: bool = False
) -> Array:
    """A point of the given shape, flattened by rows. It may share memory with `value`."""
    if (
        type(value) is np.ndarray
        and value.dtype is FLOAT64
        and value.shape == shape
        and not is_complex
    ):
        flat = value.ravel()
        if norm(flat) < limit:
            return flat
    if sp.issparse(value) or math.prod(shape_of(value)) > math.prod(shape):
        check_shape(value, shape, name)  # before anything is allocated
    array = as_array(value, name, is_complex)
    if not sp.issparse(value):
        check_shape(array, shape, name)
    flat = array.ravel().astype(complex if is_complex else FLOAT64, copy=False)
    if not norm(flat.view(FLOAT64)) < limit:
        raise InputError(f"`{name}` is too large for double precision to work with. Rescale it.")
    return flat


def shape_of(value: Any) -> tuple[int, ...]:
    """The shape that `value` would have as an array, found without making one."""
    shape: tuple[int, ...] = ()
    while len(shape) < 64:  # NumPy's most dimensions; a list may contain itself
        if isinstance(own := getattr(value, "shape", None), tuple):
            return (*shape, *own)
        if hasattr(value, "__array__"):
            return (*shape, *np.asarray(value).shape)
        if not isinstance(value, Sequence) or isinstance(value, str | bytes):
            break
        shape, value = (*shape, len(value)), value[0] if value else None
    return shape


def check_expansion(value: Any, name: str) -> None:
    """Refuse a huge array that takes little memory only while it is broadcast or sparse."""
    shape = shape_of(value)
    if (size := math.prod(shape)) <= _MAX_DENSE_ENTRIES:
        return
    if not (sp.issparse(value) or isinstance(value, Sequence)):
        first, last = np.lib.array_utils.byte_bounds(np.asarray(value))
        if last - first >= size:  # a byte or more for each entry, so not a broadcast view
            return
    raise SizeLimitError(
        f"`{name}` has shape {shape}, and would take {size / 2**27:,.1f} GiB as a dense array. "
        "Check its shape, or pass it a part at a time."
    )


def has_shape(value: Any, shape: tuple[int, ...]) -> bool:
    """Whether `value` has this shape. A 2-d sparse row or column counts as a vector."""
    own = shape_of(value)
    return own == shape or (sp.issparse(value) and own in ((1, *shape), (*shape, 1)))


def check_shape(value: Any, shape: tuple[int, ...], name: str) -> None:
    if not has_shape(value, shape):
        raise InputError(
            f"`{name}` has shape {shape_of(value)}, but the variable has shape {shape}."
        )


def as_number(value: Any, name: str, *, zero_ok: bool = False) -> float:
    """A finite, positive float; or zero, where that is allowed."""
    wanted = f"`{name}` must be a finite number {'>=' if zero_ok else '>'} 0"
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, Real):
        raise InputTypeError(f"{wanted}, not {value!r}.")
    number = float(value)
    if not math.isfinite(number) or number < 0 or (number == 0 and not zero_ok):
        raise InputError(f"{wanted}, not {value!r}.")
    return number


def as_number_or_auto(value: Any, name: str, *, zero_ok: bool = False) -> float | None:
    """`as_number`, or None for "auto"."""
    if not isinstance(value, str):
        return as_number(value, name, zero_ok=zero_ok)
    if value != "auto":
        raise InputError(f"`{name}` must be 'auto' or a number, not {value!r}.")
    return None


def as_count(value: Any, name: str, least: int = 1) -> int:
    wanted = f"`{name}` must be a whole number, at least {least}, not {value!r}."
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputTypeError(wanted)
    if int(value) < least:
        raise InputError(wanted)
    return int(value)


def as_choice(value: Any, choices: Collection[str], name: str) -> str:
    """One of the named options."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"`{name}` must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value
