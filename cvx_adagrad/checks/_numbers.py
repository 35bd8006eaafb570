"""Short decimal numbers: making them, and writing them."""

import math

import numpy as np

from .._arrays import Array, peak

_SHOWN = 36  # entries of an array in a report


def decade(value: float) -> int:
    """The exponent of a number's leading digit."""
    return math.floor(math.log10(value or 1.0))


def to_decimals(values: Array, decimals: int) -> Array:
    # Python's round gives the float nearest the decimal, and NumPy's does not. Adding 0 clears -0.
    entries = [round(entry, decimals) + 0.0 for entry in np.ravel(values).tolist()]
    return np.reshape(entries, np.shape(values))


def on_grid(values: Array, digits: int, size: float = 0.0) -> Array:
    """Rounded to the decimal at which the largest entry, or else `size`, keeps so many digits."""
    return to_decimals(values, digits - 1 - decade(max(peak(np.ravel(values)), size)))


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
        fields["expected"] = show(
            on_grid(expected, max(digits, 11), error if math.isfinite(error) else 0.0), digits
        )
    return fields
