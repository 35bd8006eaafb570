"""Losses that the user computes."""

import copy
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from .._arrays import Array, Indices
from .._inputs import as_array, as_count, shape_of
from .._labels import Coordinates
from .._space import Space
from ..errors import InputError, InputTypeError
from ..learners import as_sparse
from ..sets import ConvexSet
from ._loss import Gradient, Loss, taken


class Function(Loss):
    """Losses and subgradients computed by ``fn(t, x)``, for t = 0, 1, ...

    Unlike a plain callable, `fn` is called again after the run, at other points, to compute the
    regret. So its answer must depend on t and x alone. The best point in hindsight can be verified
    if the sum of the losses is smooth.

    Parameters
    ----------
    fn : callable
        Returns ``(loss, gradient)``.
    rounds : int
        The number of rounds.
    """

    def __init__(self, fn: Callable[..., tuple[float, Any]], rounds: int) -> None:
        if not callable(fn):
            raise InputTypeError(f"`fn` must be callable, not {type(fn).__name__}.")
        self._fn, self._takes_round = fn, not accepts(fn, 1)
        self._rounds: Sequence[int] = range(as_count(rounds, "rounds"))
        self._coordinates = Coordinates(())

    def __len__(self) -> int:
        return len(self._rounds)

    def _take(self, rounds: slice | Indices) -> Self:
        part = copy.copy(self)
        part._rounds = taken(self._rounds, rounds)
        return part

    def on(self, K: ConvexSet) -> Self:
        return self.aligned(Coordinates(K._space))

    def aligned(self, coordinates: Coordinates) -> Self:
        ready = copy.copy(self)
        ready._coordinates = coordinates
        return ready

    def observe(self, t: int, x: Array) -> tuple[float, Gradient]:
        return as_feedback(self._call(t, x), self._coordinates, t)

    def values(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.array([self._call(t, x)[0] for t in range(len(self))], float).ravel()

    def _call(self, t: int, x: Array) -> tuple[Any, Any]:
        space = self._coordinates.space
        point = space.unflatten(x)
        answer = self._fn(self._rounds[t], point) if self._takes_round else self._fn(point)
        if not _is_pair(answer, space):
            raise InputTypeError(
                f"`fn` must return (loss, gradient), but did not in round {t + 1}."
            )
        return answer


def accepts(fn: Callable[..., Any], count: int) -> bool:
    """Whether the signature allows a call with so many positional arguments."""
    try:
        inspect.signature(fn).bind(*[None] * count)
    except TypeError:
        return False
    except ValueError:  # a builtin without a signature
        pass
    return True


def as_feedback(answer: Any, coordinates: Coordinates, t: int) -> tuple[float, Gradient]:
    """The user's answer as a loss, NaN if none was given, and a private copy of the gradient."""
    try:
        if not _is_pair(answer, coordinates.space):
            return np.nan, _as_gradient(answer, coordinates)
        value = as_array(answer[0], "loss")
        if value.size != 1:
            raise InputError(f"`loss` must be one number, but has shape {value.shape}.")
        return value.item(), _as_gradient(answer[1], coordinates)
    except (InputError, InputTypeError) as error:
        raise type(error)(f"In round {t + 1}: {error}") from error


def _is_pair(answer: Any, space: Space) -> bool:
    """Whether this is (loss, gradient), rather than a gradient with two rows or variables."""
    if not isinstance(answer, tuple) or len(answer) != 2:
        return False
    if space.container:
        return space.fits(answer[1]) or not space.fits(answer)
    shape = space.shape
    return shape[:1] != (2,) or shape_of(answer[1]) != shape[1:]


def _as_gradient(g: Any, coordinates: Coordinates) -> Gradient:
    if not sp.issparse(g) or not coordinates.space.plain:
        return coordinates.point(g, "gradient", np.inf).copy()
    return as_sparse(g, coordinates.shape, "gradient")
