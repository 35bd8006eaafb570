"""How the package uses Numba.

Compiled code allocates nothing and counts no references: Python owns every array. That keeps calls
cheap and compilation short. Each function is compiled when it is first needed, and then cached.
"""

import contextlib
import functools
import hashlib
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeAlias, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    unbox,
)
from numba.np.arrayobj import populate_array
from numpy.typing import NDArray

from ._arrays import Array

# With `Array`, these are the types of arguments and fields. All are C-contiguous.
Input: TypeAlias = Annotated[Array, "read only"]
Table: TypeAlias = Annotated[Array, "two axes"]
InputTable: TypeAlias = Annotated[Array, "read only, two axes"]
Index: TypeAlias = NDArray[np.uint32]  # unsigned, which spares the check for negative indices

_TYPES: dict[Any, Any] = {
    int: types.int64,
    float: types.float64,
    Array: types.float64[::1],
    Input: types.float64[::1].copy(readonly=True),
    Table: types.float64[:, ::1],
    InputTable: types.float64[:, ::1].copy(readonly=True),
    Index: types.uint32[::1],
}
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
_WORD = ir.IntType(64)

F = TypeVar("F", bound=Callable[..., Any])


def jit(function: F, fastmath: set[str] | bool = False) -> F:
    """A function that only compiled code may call."""
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(**_OPTIONS, **wrappers, fastmath=fastmath)(function)


def jit_sum(function: F) -> F:
    """`jit` for a loop that adds numbers up, in any order, so that it can be vectorised."""
    return jit(function, fastmath={"reassoc", "contract"})


def entry(function: F) -> F:
    """A compiled function that Python may call too, with the types of its annotations."""

    compiled = numba.njit(**_OPTIONS, nogil=True, no_cfunc_wrapper=True)(function)

    def first_call(*_: Any) -> Any:
        with global_compiler_lock:
            if not compiled.signatures:
                _compile(compiled, lambda: compiled.compile(_signature(function)))
                compiled.disable_compile()
        return compiled

    def call_template(*arguments: Any) -> Any:
        return type(compiled).get_call_template(first_call(), *arguments)

    # Numba's own hooks would compile for the types of the arguments, not of the annotations.
    compiled._compile_for_args, compiled.get_call_template = first_call, call_template
    return compiled


class Callback:
    """A function of a struct and a float, which compiled code calls through `invoke`.

    The caller holds only an address, so it is compiled once for all functions that it may meet.
    """

    def __init__(self, function: Callable[[Any, float], None]) -> None:
        self._function = function

    @functools.cached_property
    def address(self) -> int:
        signature = (_signature(self._function), types.void)
        self._code: Any = CFunc(self._function, signature, {}, _OPTIONS)
        _compile(self._code, self._code.compile)
        return cast(int, self._code.address)


@intrinsic
def invoke(_: Any, address: Any, struct: Any, number: Any) -> Any:
    """Call a `Callback`. The struct too may be given by its address."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, pointer, number = arguments
        if isinstance(struct, types.Integer):
            pointer = builder.inttoptr(pointer, _WORD.as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [_WORD.as_pointer(), ir.DoubleType()])
        builder.call(builder.inttoptr(address, kind.as_pointer()), [pointer, number])

    return types.void(types.int64, struct, types.float64), emit


def _compile(function: Any, compile: Callable[[], Any]) -> None:
    with contextlib.suppress(RuntimeError):  # nowhere to write a cache
        function.enable_caching()
        # Numba looks for changes in the function's own file only, and not in those that it calls.
        function._cache._cache_file._source_stamp = _source_digest()
    compile()


@functools.cache
def _source_digest() -> str:
    """A hash of the files that hold compiled code, or the constants that it freezes."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        text = path.read_bytes()
        if b"_native import" in text or path.stem in ("_arrays", "_tolerances"):
            digest.update(text)
    return digest.hexdigest()


def _signature(function: Any) -> tuple[Any, ...]:
    return tuple(_numba_type(hint) for name, hint in _hints(function) if name != "return")


def _hints(owner: Any) -> list[tuple[str, Any]]:
    hints = typing.get_type_hints(owner, include_extras=True).items()
    return [(name, hint) for name, hint in hints if not name.startswith("_")]


def _numba_type(hint: Any) -> Any:
    if typing.get_origin(hint) is list:
        return types.Array(_numba_type(*typing.get_args(hint)), 1, "C")
    return _TYPES.get(hint) or hint._numba_type_


class Struct:
    """Annotated fields that Python and compiled code share, passed as one pointer.

    A field is a number, an array, a struct or a list of structs. Either side may set numbers;
    the rest are set once, by Python. Numba's own records cannot hold arrays, and its tuples and
    structrefs cost more to pass and to compile than a small projection does to solve.
    """

    _numba_type_: ClassVar["_StructType"]

    def __init_subclass__(cls) -> None:
        fields, size = {}, 0
        for name, hint in _hints(cls):
            fields[name] = (size, kind := _numba_type(hint))
            if hint in (int, float):
                setattr(cls, name, _number_field(size, hint))
            size += 1 + getattr(kind, "ndim", 0)  # an array is its address and its shape
        cls._numba_type_ = _StructType(f"{cls.__module__}.{cls.__name__}", fields, size)

    def __init__(self, **values: Any) -> None:
        """Numbers that are left out start as zero."""
        words = np.zeros(self._numba_type_.size, np.int64)
        self._words: dict[type, Any] = {int: words.data, float: words.view(np.float64).data}
        self._address, self._lists = _address(words), []
        for name, (at, kind) in self._numba_type_.fields.items():
            value = values.pop(name, 0)
            setattr(self, name, value)
            if isinstance(kind, _StructType):
                words[at] = value._address
            elif isinstance(kind, types.Array):
                if isinstance(value, list):
                    self._lists.append(value := np.array([each._address for each in value]))
                else:
                    assert (value.dtype.char, value.ndim) == (_CODES[kind.dtype], kind.ndim), name
                    assert value.flags.c_contiguous, name
                words[at : at + 1 + kind.ndim] = (_address(value), *value.shape)
        assert not values, values

    def __reduce__(self) -> Any:
        raise TypeError(f"A {type(self).__name__} holds addresses, and cannot be copied.")


_CODES = {types.float64: "d", types.uint32: np.dtype(np.uint32).char}


def _address(array: NDArray[Any]) -> int:
    return array.ctypes.data


def _number_field(at: int, kind: type) -> property:
    def read(struct: Struct) -> Any:
        return struct._words[kind][at]

    def write(struct: Struct, value: Any) -> None:
        struct._words[kind][at] = kind(value)

    return property(read, write)


class _StructType(types.Type):
    def __init__(self, name: str, fields: dict[str, tuple[int, Any]], size: int) -> None:
        self.fields, self.size = fields, size
        super().__init__(name)


@register_model(_StructType)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())


@unbox(_StructType)
def _unbox(kind: Any, struct: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(struct, "_address")
    pointer = c.builder.bitcast(c.pyapi.long_as_voidptr(address), _WORD.as_pointer())
    c.pyapi.decref(address)
    return NativeValue(pointer)


@infer_getattr
class _Fields(AttributeTemplate):
    key = _StructType

    def generic_resolve(self, struct: _StructType, name: str) -> Any:
        return struct.fields[name][1] if name in struct.fields else None


def _slot(builder: Any, pointer: Any, at: int, kind: Any) -> Any:
    return builder.bitcast(cgutils.gep_inbounds(builder, pointer, at), kind.as_pointer())


@lower_getattr_generic(_StructType)
def _get(context: Any, builder: Any, struct: _StructType, pointer: Any, name: str) -> Any:
    at, kind = struct.fields[name]
    if not isinstance(kind, types.Array):
        return builder.load(_slot(builder, pointer, at, context.get_value_type(kind)))
    item = context.get_data_type(kind.dtype)
    shape = [builder.load(_slot(builder, pointer, at + 1 + i, _WORD)) for i in range(kind.ndim)]
    size = _WORD(context.get_abi_sizeof(item))
    strides = [builder.mul(size, shape[1]), size] if kind.ndim == 2 else [size]
    data = builder.load(_slot(builder, pointer, at, item.as_pointer()))
    array = context.make_array(kind)(context, builder)
    return populate_array(array, data, shape, strides, size, None)._getvalue()


@lower_setattr_generic(_StructType)
def _set(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    at, kind = signature.args[0].fields[name]
    value = context.cast(builder, arguments[1], signature.args[1], kind)
    builder.store(value, _slot(builder, arguments[0], at, value.type))


def index(values: Any) -> Index:
    return np.ascontiguousarray(values, np.uint32)
