"""Everything that `run` accepts as losses, in one form."""

from collections.abc import Callable, Iterable, Mapping, Sized
from typing import Any, NamedTuple

import cvxpy as cp
import scipy.sparse as sp

from .._arrays import Array
from .._inputs import as_count, shape_of
from .._labels import Coordinates
from ..errors import InputError, InputTypeError
from ..sets import ConvexSet
from ._examples import Examples
from ._function import accepts, as_feedback
from ._loss import Gradient, Loss
from ._models import Linear
from ._rows import check_space
from ._scored import Reader


class Stream(NamedTuple):
    observe: Callable[[int, Array], tuple[float, Gradient] | None]
    """The loss, NaN if unknown, and the gradient at a flat point. None once the stream ends."""
    rounds: int | None
    """The largest number of rounds, if that is known."""
    loss: Loss | None
    """The functions themselves, if they can be evaluated again."""
    labelled: Loss | None
    """The stream whose `index` labels the rounds."""

    @property
    def examples(self) -> Examples | None:
        """The data for compiled code, if the losses are those of a linear model."""
        return self.observe.examples if isinstance(self.observe, Reader) else None


def as_stream(source: Any, K: ConvexSet, coordinates: Coordinates, rounds: int | None) -> Stream:
    """Convert `run`'s `losses`. Labelled gradients are put in the order of `coordinates`."""
    limit = None if rounds is None else as_count(rounds, "rounds")
    if isinstance(source, Loss):
        loss = source.on(K)[:limit].aligned(coordinates)
        return Stream(loss._reader(), len(loss), loss, loss)
    if isinstance(source, type | str | cp.Expression) or (
        isinstance(source, Mapping) and not K._space.container
    ):
        raise _unusable(source)
    if sp.issparse(source) or hasattr(source, "__array__") or isinstance(source, Mapping):
        if not isinstance(source, Mapping):
            check_space(shape_of(source), K._space, "losses")
        rows = Linear(source).on(K)[:limit].aligned(coordinates)
        read = rows._reader()
        return Stream(lambda t, x: (float("nan"), read(t, x)[1]), len(rows), None, rows)
    if callable(source):
        if limit is None:
            raise InputError("A callable has no end of its own. Pass `rounds`.")
        return Stream(_callable_observer(source, coordinates), limit, None, None)
    if not isinstance(source, Iterable):
        raise _unusable(source)
    if isinstance(source, Sized):
        limit = min(len(source), limit or len(source))
    return Stream(_iterable_observer(source, coordinates), limit, None, None)


def _callable_observer(
    fn: Any, coordinates: Coordinates
) -> Callable[[int, Array], tuple[float, Gradient]]:
    with_round, space = not accepts(fn, 1), coordinates.space

    def observe(t: int, x: Array) -> tuple[float, Gradient]:
        point = space.unflatten(x)
        return as_feedback(fn(t, point) if with_round else fn(point), coordinates, t)

    return observe


def _iterable_observer(
    source: Iterable[Any], coordinates: Coordinates
) -> Callable[[int, Array], tuple[float, Gradient] | None]:
    items, space = iter(source), coordinates.space

    def observe(t: int, x: Array) -> tuple[float, Gradient] | None:
        for item in items:
            answer = item(space.unflatten(x)) if callable(item) else item
            return as_feedback(answer, coordinates, t)
        return None

    return observe


def _unusable(source: Any) -> InputTypeError:
    return InputTypeError(
        "`losses` must be a stream such as `losses.Linear(G)` or `losses.Expression(expr, data)`, "
        f"a callable, or an iterable of gradients, not {type(source).__name__}."
    )
