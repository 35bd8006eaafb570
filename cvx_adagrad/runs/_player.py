"""Adapters through which the run loop drives a learner."""

from collections.abc import Mapping
from typing import Any

import cvxpy as cp
import numpy as np

from .._arrays import Array
from .._inputs import shape_of
from .._space import Point
from ..errors import InputTypeError
from ..learners import Gradient, Learner, Stepper, dense
from ..sets import ConvexSet


class Player:
    """Drives a `Learner` directly. It skips `step`'s input checks, which the stream has made."""

    def __init__(self, learner: Learner) -> None:
        self.learner, self._first = learner, learner.t

    @property
    def rounds(self) -> int:
        return self.learner.t - self._first

    def point(self) -> Array:
        """The flat point to play. It is not a copy, and a stepper changes it in place."""
        return self.learner._x

    def stepper(self) -> Stepper | None:
        return self.learner._compiled()

    def advance(self, g: Gradient) -> None:
        self.learner._advance(g)

    def multipliers(self) -> Any:
        return self.learner._multipliers()

    def bound_terms(self) -> tuple[float, float] | None:
        return self.learner._bound_terms()


class _Overridden(Player):
    """Drives a learner through its overridden `x` or `step`, which may not advance `t` by 1."""

    _rounds, _stepped = 0, False

    @property
    def rounds(self) -> int:
        return self._rounds

    def point(self) -> Array:
        return self.learner._coordinates.point(self.learner.x, "x").copy()

    def stepper(self) -> None:
        return None

    def advance(self, g: Gradient) -> None:
        learner, before = self.learner, self.learner.t
        learner.step(learner._space.unflatten(dense(g, learner._space.size)))
        self._stepped = learner.t > before
        self._rounds += 1

    def multipliers(self) -> Any:
        return super().multipliers() if self._stepped else None

    def bound_terms(self) -> None:
        return None


class Foreign(Learner):
    """Wraps any object with `x` and `step`. Without a `K`, its set is taken to be unconstrained."""

    __slots__ = ("has_set", "wrapped")

    def __init__(self, wrapped: Any) -> None:
        K = getattr(wrapped, "K", None)
        self.wrapped, self.has_set = wrapped, isinstance(K, ConvexSet)
        super().__init__(K if isinstance(K, ConvexSet) else ConvexSet(_variables(wrapped.x)))
        self._x = self._coordinates.point(wrapped.x, "x").copy()

    @property
    def x(self) -> Point:
        return self.wrapped.x

    def step(self, g: Point) -> None:
        self.wrapped.step(g)
        self._x = self._coordinates.point(self.wrapped.x, "x").copy()

    def _title(self) -> str:
        return type(self.wrapped).__name__


def as_learner(learner: Any) -> Learner:
    if isinstance(learner, Learner):
        return learner
    if isinstance(learner, type) or not (hasattr(learner, "x") and hasattr(learner, "step")):
        raise InputTypeError(
            "`learner` must be a learner such as AdaGrad(K), or an object with `x` and `step(g)`, "
            f"not {type(learner).__name__}."
        )
    return Foreign(learner)


def as_player(learner: Learner) -> Player:
    own = getattr(learner.step, "__func__", None) is Learner.step and type(learner).x is Learner.x
    return Player(learner) if own else _Overridden(learner)


def _variables(x: Point) -> Any:
    if isinstance(x, Mapping):
        return {key: _variables(part) for key, part in x.items()}
    if isinstance(x, list) and len(set(map(shape_of, x))) > 1:
        return list(map(_variables, x))
    return cp.Variable(shape_of(x), name="x", complex=np.iscomplexobj(x))
