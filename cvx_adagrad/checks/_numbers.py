"""Short decimal numbers: making them, and writing them."""

import math

import numpy as np

from .._arrays import Array, peak

_SHOWN = 36  # entries of an array in a report


def on_grid(values: Array, digits: int, size: float = 0.0) -> Array:
    """Rounded to the decimal at which the largest entry, or else `size`, keeps so many digits."""
    flat = np.ravel(values)
    decimals = digits - 1 - math.floor(math.log10(max(peak(flat), size) or 1.0))
    # Python's round gives the float nearest the decimal, and NumPy's does not. Adding 0 clears -0.
    return np.reshape([round(entry, decimals) + 0.0 for entry in flat.tolist()], np.shape(values))


def significant(values: Array, digits: int) -> Array:
    """Each entry to so many significant digits."""
    entries = [float(f"{entry:.{digits}g}") for entry in np.ravel(values)]
    return np.reshape(entries, np.shape(values))


def show(values: Array, digits: int = 15) -> str:
    """An array on one line, abridged if it is long."""
    text = np.array2string(
        np.asarray(values),
        separator=", ",
        threshold=_SHOWN,
        formatter={"float_kind": lambda entry: f"{entry + 0.0:.{digits}g}"},
    )
    return " ".join(text.split())


def show_apart(got: Array | None, expected: Array | None, error: float) -> dict[str, str]:
    """Fields for a result and the right one, with enough digits to see where they differ."""
    fields, digits = {}, 6
    if expected is not None and 0 < error < peak(expected.ravel()):
        digits = min(17, max(digits, 3 + math.ceil(math.log10(peak(expected.ravel()) / error))))
    if got is not None:
        fields["got"] = show(got, digits)
    if expected is not None:
        fields["expected"] = show(on_grid(expected, max(digits, 13)), digits)
    return fields
