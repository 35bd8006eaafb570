"""Round numbers to short decimals, and format them for reports."""

import math
from typing import Any

import numpy as np

from .._arrays import Array, peak
from .._space import Point, Space

_SHOWN = 36  # entries of an array in a report


def decade(value: float) -> int:
    """The exponent of a number's leading digit."""
    return math.floor(math.log10(value or 1.0))


def to_decimals(values: Array, decimals: int) -> Array:
    # Python's round gives the float nearest the decimal, and NumPy's does not. Adding 0 clears -0.
    entries = [round(entry, decimals) + 0.0 for entry in np.ravel(values).tolist()]
    return np.reshape(entries, np.shape(values))


def on_grid(values: Array, digits: int, size: float = 0.0) -> Array:
    """Round all entries at the decimal place where max(|values|, size) keeps `digits` digits."""
    return to_decimals(values, digits - 1 - decade(max(peak(np.ravel(values)), size)))


def significant(values: Array, digits: int) -> Array:
    """Round each entry to `digits` significant digits."""
    entries = [float(f"{entry:.{digits}g}") for entry in np.ravel(values)]
    return np.reshape(entries, np.shape(values))


def show(values: Point, digits: int = 15) -> str:
    """An array, or a dict or list of them, on one line. Long arrays are abridged."""
    if isinstance(values, dict):
        return "{" + ", ".join(f"{key!r}: {show(v, digits)}" for key, v in values.items()) + "}"
    if isinstance(values, list):
        return f"[{', '.join(show(v, digits) for v in values)}]"

    def number(entry: Any) -> str:
        return f"{entry + 0j if entry.imag else entry.real + 0.0:.{digits}g}"

    text = np.array2string(
        np.asarray(values),
        separator=", ",
        threshold=_SHOWN,
        formatter={"float_kind": number, "complex_kind": number},
    )
    return " ".join(text.split())


def show_apart(space: Space, got: Point, expected: Point, error: float) -> dict[str, str]:
    """The "got" and "expected" fields of a report, with enough digits to show the difference."""
    fields, digits = {}, 6
    flat = None if expected is None else space.flatten(expected, "expected", math.inf)
    if flat is not None and 0 < error < peak(flat):
        digits = min(17, max(digits, 3 + math.ceil(math.log10(peak(flat) / error))))
    if got is not None:
        fields["got"] = show(got, digits)
    if flat is not None:
        rounded = on_grid(flat, max(digits, 11), error if math.isfinite(error) else 0.0)
        fields["expected"] = show(space.unflatten(rounded), digits)
    return fields
