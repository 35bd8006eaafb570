"""Validate the arguments that both checkers take."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

from .._inputs import check_expansion
from .._labels import is_labelled
from ..errors import InputTypeError


def check_function(fn: Any, name: str, arguments: tuple[str, ...], advice: str = "") -> None:
    """Refuse what cannot be called so, rather than report it as a fault on every input."""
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
    if not isinstance(values, Iterable) or getattr(values, "ndim", 1) == 0:
        raise InputTypeError(f"`{name}` must be a list of arrays, not {type(values).__name__}.")
    check_expansion(values, name)
    table: Any = values
    if is_labelled(table) and table.ndim == 2:
        values = (row for _, row in table.iterrows())
    return [read(value, f"{name}[{index}]") for index, value in enumerate(values)]
