"""Call the function under test, and survive whatever it does."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array
from .._labels import Coordinates, labels_of, positions
from .._quiet import quietly
from ._faults import Fault

# The spacing of numbers near 1, by the name that NumPy, JAX and PyTorch give the type.
ROUNDOFF = {"float64": 2.0**-52, "float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}


class Outcome(NamedTuple):
    """A result as float64, the type that it came in, and any fault that shows by itself."""

    value: Array | None
    precision: str = "float64"
    fault: Fault | None = None
    detail: str = ""

    @property
    def point(self) -> Array | None:
        """The flat result, if it is finite and of the right shape."""
        usable = self.fault in (None, Fault.CHANGED_INPUT)
        return self.value.ravel() if usable and self.value is not None else None


def call(fn: Callable[..., Any], shape: tuple[int, ...], **arguments: Array | None) -> Outcome:
    """Pass copies of the arguments that are not None, by position. Their names are for messages."""
    given = {name: value.copy() for name, value in arguments.items() if value is not None}
    # Right code often divides by zero in a branch that it then discards.
    with quietly():
        try:
            result = fn(*given.values())
        except Exception as error:
            message = " ".join(str(error).split())
            return Outcome(None, fault=Fault.RAISED, detail=f"{type(error).__name__}: {message}")
        outcome = _read(result, shape)
    for name, value in given.items():
        if outcome.fault is None and not np.array_equal(value, np.asarray(arguments[name])):
            detail = f"The call wrote into its argument {name}."
            return outcome._replace(fault=Fault.CHANGED_INPUT, detail=detail)
    return outcome


def in_order(fn: Callable[..., Any], coordinates: Coordinates) -> Callable[..., Any]:
    """`fn`, with a labelled result put in the order of the labels that its inputs came with."""

    def aligned(*arguments: Array) -> Any:
        result = fn(*arguments)
        order = positions(coordinates.labels, labels_of(result, "the result"))
        return result if order is None else np.ravel(result)[order].reshape(coordinates.shape)

    return aligned


def working_precision(outcomes: Iterable[Outcome]) -> str:
    """The type that some results were computed in: float32 leaves its mark after a cast."""
    points = [outcome.point for outcome in outcomes if outcome.point is not None]
    mantissas = np.unique(abs(np.frexp(np.concatenate([np.empty(0), *points]))[0]))
    # Short numbers, such as those of a vertex, fit any type, and a bound or two may by chance.
    long, too_long = (np.count_nonzero(mantissas * 2.0**bits % 1) for bits in (16, 24))
    return "float32" if long > 3 and not too_long else "float64"


def coarser(*precisions: str) -> str:
    return max(precisions, key=ROUNDOFF.__getitem__)


def _read(result: Any, shape: tuple[int, ...]) -> Outcome:
    precision = str(getattr(result, "dtype", "")).rpartition(".")[2]
    value = _as_float64(result)
    if value is None:
        kind = type(result).__name__ + (f" of {precision}" if precision else "")
        detail = f"The result, of type {kind}, is not an array of real numbers."
        return Outcome(None, fault=Fault.WRONG_SHAPE, detail=detail)
    outcome = Outcome(value, precision if precision in ROUNDOFF else "float64")
    if value.shape != shape:
        detail = f"The result has shape {value.shape}, but the variable has shape {shape}."
        return outcome._replace(fault=Fault.WRONG_SHAPE, detail=detail)
    if not np.isfinite(value).all():
        detail = f"The result holds {'NaN' if np.isnan(value).any() else 'an infinite value'}."
        return outcome._replace(fault=Fault.NAN, detail=detail)
    return outcome


def _as_float64(result: Any) -> Array | None:
    """A copy, as the function may reuse its buffer."""
    try:
        # NumPy refuses a PyTorch tensor that needs a gradient, is on a GPU or holds bfloat16.
        array = np.asarray(result.tolist() if hasattr(result, "detach") else result)
        return array.astype(np.float64, casting="same_kind")
    except (TypeError, ValueError, RuntimeError):
        return None
