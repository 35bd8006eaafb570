"""Validate the arguments that both checkers take."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .._arrays import Array
from .._inputs import check_expansion, shape_of
from .._labels import Coordinates, Labels, is_labelled
from ..errors import InputError, InputTypeError
from ..metrics import Diagonal, as_metric, metric_array, metric_on


def check_function(fn: Any, name: str, arguments: tuple[str, ...], advice: str = "") -> None:
    """Reject a function with the wrong signature, rather than report a fault on every input."""
    if not callable(fn):
        raise InputTypeError(f"`{name}` must be callable, not {type(fn).__name__}.")
    try:
        signature = inspect.signature(fn, follow_wrapped=False)
    except (TypeError, ValueError):  # compiled functions may have none
        return
    try:
        signature.bind(*arguments)
    except TypeError as error:
        raise InputTypeError(
            f"`{name}` is called as {name}({', '.join(arguments)}), which fails: {error}.{advice}"
        ) from error


def as_list(values: Any, name: str, read: Callable[[Any, str], Any]) -> list[Any]:
    """Each item as `read(item, its name)` returns it. The items of a DataFrame are its rows."""
    if isinstance(values, Mapping):
        raise InputTypeError(f"`{name}` must be a list, with a dict for each item, not one dict.")
    if not isinstance(values, Iterable) or getattr(values, "ndim", 1) == 0:
        raise InputTypeError(f"`{name}` must be a list of arrays, not {type(values).__name__}.")
    check_expansion(values, name)
    table: Any = values
    if is_labelled(table) and table.ndim == 2:
        values = (row for _, row in table.iterrows())
    return [read(value, f"{name}[{index}]") for index, value in enumerate(values)]


def read_metric(H: Any, name: str, entries: Coordinates) -> Array:
    """A user's H as flat weights or a matrix over the entries. `entries` records its labels."""
    space = entries.space
    if space.plain:
        array = metric_array(H, space.shape, entries.labels, name)
        if is_labelled(H):
            axes = tuple(H.axes) if H.shape == space.shape else (H.index,)
            entries.meet(Labels(axes, f"`{name}`"))
        metric = as_metric(array, space.shape)
        return metric.weights if isinstance(metric, Diagonal) else array.copy()
    if isinstance(H, Mapping) or space.fits(H):
        entries.point(H, name, math.inf)
    elif space.complex and shape_of(H) == (space.size,) * 2:
        raise InputError(
            f"`{name}` has rows for real and imaginary parts, but `fn` gets a Hermitian matrix "
            f"with one row for each entry, of shape {(space.entries,) * 2}."
        )
    if isinstance(metric := metric_on(entries, H), Diagonal):
        return metric.weights[~space.imaginary]
    array = metric_array(H, (space.entries,), entries.labels, name, complex_ok=True)
    return (array if space.complex else array.real).copy()
