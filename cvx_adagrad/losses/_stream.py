"""Everything that `run` accepts as losses, in one form."""

from collections.abc import Callable, Iterable, Sized
from typing import Any, NamedTuple

import cvxpy as cp
import scipy.sparse as sp

from .._arrays import Array
from .._inputs import as_count
from ..errors import InputError, InputTypeError
from ..sets import ConvexSet
from ._function import as_feedback, takes_round
from ._loss import Gradient, Loss
from ._models import Linear


class Stream(NamedTuple):
    observe: Callable[[int, Array], tuple[float, Gradient] | None]
    """The loss, NaN if unknown, and the gradient at a flat point. None once the stream ends."""
    rounds: int | None
    """How many there are at most, if that is known."""
    loss: Loss | None
    """The functions themselves, if they can be evaluated again."""
    labelled: Loss | None
    """What carries the user's labels."""


def as_stream(source: Any, K: ConvexSet, rounds: int | None) -> Stream:
    limit = None if rounds is None else as_count(rounds, "rounds")
    if isinstance(source, Loss):
        loss = source.on(K)[:limit]
        return Stream(loss.observe, len(loss), loss, loss)
    if isinstance(source, type | str | dict | cp.Expression):
        raise _unusable(source)
    if sp.issparse(source) or hasattr(source, "__array__"):
        rows = Linear(source).on(K)[:limit]
        return Stream(lambda t, x: (float("nan"), rows.observe(t, x)[1]), len(rows), None, rows)
    if callable(source):
        if limit is None:
            raise InputError("A callable has no end of its own. Pass `rounds`.")
        return Stream(_asking(source, K.shape), limit, None, None)
    if not isinstance(source, Iterable):
        raise _unusable(source)
    if isinstance(source, Sized):
        limit = min(len(source), limit or len(source))
    return Stream(_drawing(source, K.shape), limit, None, None)


def _asking(fn: Any, shape: tuple[int, ...]) -> Callable[[int, Array], tuple[float, Gradient]]:
    timed = takes_round(fn)

    def observe(t: int, x: Array) -> tuple[float, Gradient]:
        point = x.reshape(shape).copy()
        return as_feedback(fn(t, point) if timed else fn(point), shape, t)

    return observe


def _drawing(
    source: Iterable[Any], shape: tuple[int, ...]
) -> Callable[[int, Array], tuple[float, Gradient] | None]:
    items = iter(source)

    def observe(t: int, x: Array) -> tuple[float, Gradient] | None:
        for item in items:
            return as_feedback(item(x.reshape(shape).copy()) if callable(item) else item, shape, t)
        return None

    return observe


def _unusable(source: Any) -> InputTypeError:
    return InputTypeError(
        "`losses` must be a stream such as `losses.Linear(G)` or `losses.Expression(expr, data)`, "
        f"a callable, or an iterable of gradients, not {type(source).__name__}."
    )
