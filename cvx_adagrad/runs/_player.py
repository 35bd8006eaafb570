"""A learner as the loop drives it."""

from typing import Any, TypeAlias

from .._arrays import Array
from ..learners import Learner, SparseGradient


class _Overridden:
    """Plays through a user's own `x` and `step`, which need not take one step of ours a round."""

    local = False

    def __init__(self, learner: Learner) -> None:
        self._learner, self.bound_terms, self.t = learner, learner.bound_terms, 0
        self._stepped = False

    @property
    def point(self) -> Array:
        return self._learner.K.space.flatten(self._learner.x, "x").copy()

    @property
    def H(self) -> Any:
        return self._learner.H

    @property
    def step_size(self) -> float:
        return self._learner.step_size

    def last_projection(self) -> Any:
        return self._learner.last_projection() if self._stepped else None

    def update(self, g: Array | SparseGradient) -> None:
        assert not isinstance(g, SparseGradient)
        before = self._learner.t
        self._learner.step(self._learner.K.space.unflatten(g))
        self._stepped = self._learner.t > before
        self.t += 1


Player: TypeAlias = Learner | _Overridden


def as_player(learner: Learner) -> Player:
    """The learner itself, whose `update` skips the checks of `step`, unless the user changed it."""
    own = getattr(learner.step, "__func__", None) is Learner.step and type(learner).x is Learner.x
    return learner if own else _Overridden(learner)
