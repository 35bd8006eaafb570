"""Call the function under test, turning exceptions and malformed results into faults."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array
from .._labels import Coordinates, Labels, labels_of, positions
from .._quiet import quietly
from .._space import Part, Point, Space
from ..errors import InputError, InputTypeError
from ._faults import Fault

# The spacing of numbers near 1, by the name that NumPy, JAX and PyTorch give the type.
ROUNDOFF = {"float64": 2.0**-52, "float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}
_REAL_TYPES = {"complex64": "float32", "complex32": "float16"}


class Outcome(NamedTuple):
    """A result's coordinates, its floating-point type, and any fault evident without a solve.

    If the shape is wrong, `value` holds the arrays as they were returned, or is None.
    """

    value: Any
    precision: str = "float64"
    fault: Fault | None = None
    detail: str = ""

    @property
    def point(self) -> Array | None:
        """The coordinates, if the result is finite and of the right shape."""
        return self.value if self.fault in (None, Fault.CHANGED_INPUT) else None


def call(fn: Callable[..., Any], space: Space, **arguments: Point) -> Outcome:
    """Pass copies of the arguments that are not None, by position. Their names are for messages."""
    given = {name: _copied(value) for name, value in arguments.items() if value is not None}
    # Correct code often divides by zero in a branch that it then discards.
    with quietly():
        try:
            result = fn(*given.values())
        except Exception as error:
            message = " ".join(str(error).split())
            return Outcome(None, fault=Fault.RAISED, detail=f"{type(error).__name__}: {message}")
        outcome = _read(result, space)
        for name, value in given.items():
            if outcome.fault is None and not _unchanged(value, arguments[name]):
                detail = f"The call wrote into its argument {name}."
                return outcome._replace(fault=Fault.CHANGED_INPUT, detail=detail)
    return outcome


def in_order(fn: Callable[..., Any], coordinates: Coordinates) -> Callable[..., Any]:
    """Wrap `fn` so that a pandas result is reordered to match the labels of the inputs."""
    space = coordinates.space

    def aligned_part(item: Any, part: Part, labels: Labels | None) -> Any:
        order = positions(labels, labels_of(item, f"the {space.named('result', part)}"))
        return item if order is None else np.ravel(item)[order].reshape(part.shape)

    def aligned(*arguments: Point) -> Any:
        result = fn(*arguments)
        try:
            items = space.split(result, "result")
        except (InputError, InputTypeError):  # `call` reports it as a wrong shape
            return result
        return space.join(map(aligned_part, items, space.parts, coordinates.parts))

    return aligned if coordinates.labels else fn


def working_precision(outcomes: Iterable[Outcome]) -> str:
    """Infer from the mantissas whether results were computed in float32, even if cast later."""
    points = [outcome.point for outcome in outcomes if outcome.point is not None]
    mantissas = np.unique(abs(np.frexp(np.concatenate([np.empty(0), *points]))[0]))
    # float32 has 24 bits. Mantissas of up to 16 bits, as at a vertex, are no evidence, and a few
    # longer ones, such as bounds, may fit in 24 by chance.
    long, too_long = (np.count_nonzero(mantissas * 2.0**bits % 1) for bits in (16, 24))
    return "float32" if long > 3 and not too_long else "float64"


def coarser(*precisions: str) -> str:
    return max(precisions, key=ROUNDOFF.__getitem__)


def _copied(value: Point) -> Point:
    """Copy the arrays of a point. Keys are not copied, as they may compare by identity."""
    if isinstance(value, dict):
        return {key: part.copy() for key, part in value.items()}
    return [part.copy() for part in value] if isinstance(value, list) else value.copy()


def _unchanged(now: Any, before: Point) -> bool:
    """Whether an argument still equals its original, including the items of a dict or list."""
    if isinstance(before, dict):
        return now.keys() == before.keys() and all(_unchanged(now[k], before[k]) for k in before)
    if isinstance(before, list):
        return len(now) == len(before) and all(map(_unchanged, now, before))
    value = _as_numbers(now, True)
    return value is not None and np.array_equal(value, before)


def _read(result: Any, space: Space) -> Outcome:
    try:
        items = space.split(result, "result")
    except (InputError, InputTypeError) as error:
        return Outcome(None, fault=Fault.WRONG_SHAPE, detail=f"The {error}".replace("`", "", 2))
    names = [f"The {space.named('result', part)}" for part in space.parts]
    types = [str(getattr(item, "dtype", "")).rpartition(".")[2] for item in items]
    values = []
    for name, part, item, dtype in zip(names, space.parts, items, types, strict=True):
        if (value := _as_numbers(item, part.complex)) is None:
            kind = type(item).__name__ + (f" of {dtype}" if dtype else "")
            detail = f"{name}, of type {kind}, is not an array of {'real ' * (not part.complex)}"
            return Outcome(None, fault=Fault.WRONG_SHAPE, detail=f"{detail}numbers.")
        values.append(value)
    precision = coarser("float64", *({_REAL_TYPES.get(t, t) for t in types} & ROUNDOFF.keys()))
    for name, part, value in zip(names, space.parts, values, strict=True):
        if value.shape != part.shape:
            detail = f"{name} has shape {value.shape}, but the variable has shape {part.shape}."
            return Outcome(space.join(values), precision, Fault.WRONG_SHAPE, detail)
    flat = np.concatenate([value.ravel().view(float) for value in values])
    for name, value in zip(names, values, strict=True):
        if not np.isfinite(value).all():
            detail = f"{name} holds {'NaN' if np.isnan(value).any() else 'an infinite value'}."
            return Outcome(flat, precision, Fault.NAN, detail)
    return Outcome(flat, precision)


def _as_numbers(result: Any, is_complex: bool) -> Array | None:
    """A copy in double precision, as the function may reuse its buffer."""
    try:
        # NumPy refuses a PyTorch tensor that needs a gradient, is on a GPU or holds bfloat16.
        array = np.asarray(result.tolist() if hasattr(result, "detach") else result)
        return array.astype(complex if is_complex else float, casting="same_kind")
    except (TypeError, ValueError, RuntimeError):
        return None
