"""What a stream of losses has to offer."""

import math
from collections.abc import Iterator
from typing import Any, Literal, Self, TypeAlias

import cvxpy as cp
import numpy as np

from .._arrays import Array
from .._display import Described
from .._labels import Coordinates
from ..errors import InputError, InputTypeError
from ..learners import SparseGradient
from ..sets import ConvexSet

Gradient: TypeAlias = Array | SparseGradient
Form: TypeAlias = Literal["linear", "curved", "smooth", "kinked"]


class Loss(Described):
    """Convex functions f_0, f_1, ... that can be evaluated again after a run, at any point.

    Points and gradients are flat. ``len(loss)`` is the number of rounds, and ``loss[a:b]`` is the
    stream of some of them.
    """

    @property
    def index(self) -> Any:
        """The user's labels for the rounds, if any."""
        return None

    @property
    def form(self) -> Form:
        """Either "linear"; "curved", with an exact `hessian`; "smooth", without; or "kinked"."""
        return "smooth"

    def __len__(self) -> int:
        raise NotImplementedError

    def __getitem__(self, rounds: slice) -> Self:
        if not isinstance(rounds, slice):
            raise InputTypeError(f"A stream takes a slice such as [:100], not {rounds!r}.")
        return self._take(rounds)

    def _take(self, rounds: slice) -> Self:
        raise NotImplementedError

    def on(self, K: ConvexSet) -> Self:
        """This stream, checked against the set and ready for its points."""
        raise NotImplementedError

    def aligned(self, coordinates: Coordinates) -> Self:
        """This stream, ready from `on`, with its labelled entries in the order of a learner's."""
        return self

    def observe(self, t: int, x: Array) -> tuple[float, Gradient]:
        """f_t(x) and a subgradient, both finite; or else an InputError."""
        raise NotImplementedError

    def values(self, x: Array) -> Array:
        """f_t(x) for every t. They are not finite where x is outside the domain."""
        raise NotImplementedError

    def gradient(self, x: Array) -> Array:
        """That of the sum over all rounds."""
        return sum(self._gradients(x), np.zeros(len(x)))

    def hessian(self, x: Array, diagonal: bool) -> Array:
        """That of the sum, or its diagonal, if the form is "curved". Else a guess, up to a factor.

        For the usual losses of a score <a, x>, the gradient's g g' is a multiple of the Hessian.
        """
        squares = (g * g if diagonal else np.outer(g, g) for g in self._gradients(x))
        return sum(squares, np.zeros(len(x) if diagonal else (len(x), len(x))))

    def expression(self, x: Any) -> cp.Expression | None:
        """The sum over all rounds, for x a set's `variable`, if CVXPY can state it."""
        return None

    def _gradients(self, x: Array) -> Iterator[Array]:
        for t in range(len(self)):
            g = self.observe(t, x)[1]
            yield g.dense(len(x)) if isinstance(g, SparseGradient) else g

    def _fields(self) -> dict[str, str]:
        return {"rounds": f"{len(self):,}"}


def undefined(t: int, why: str) -> InputError:
    return InputError(f"The loss is undefined in round {t + 1} (row {t}): {why}.")


def finite(t: int, value: float) -> float:
    if not math.isfinite(value):
        raise undefined(t, f"its value at the point played is {value}")
    return value
