"""When Newton's method is done, and how firmly its next step is regularised."""

import math

from ._problem import Solution

Reserves = list[tuple[float, Solution]]

_ROUNDING = 2e-14  # a residual that cannot be improved
_ACCEPTED = 1e-11  # the largest that ends the search, once x has settled
_RESERVE = 1e-10  # the largest that is returned if the search finds nothing better
_SETTLED = 1e-10  # a step in x this small leaves nothing to gain


class Progress:
    """Judges the iterates of one run of Newton's method. All figures are relative.

    Small residuals alone leave an error of up to cond(H) times as much. So an iterate is accepted
    only if that bound is small too, or x has stopped moving, or only rounding moves it.
    """

    def __init__(self, weakest: float, zoom: float, patience: int, reserves: Reserves) -> None:
        self.accepted: Solution | None = None
        self._weakest, self._zoom, self._patience = weakest, zoom, patience
        self._reserves, self._tolerated = reserves, _ACCEPTED
        self._best = self._moved = self._before = math.inf
        self._stalls, self._brake = 0, 1.0

    def is_over(self, here: Solution, primal: float, dual: float, gap: float) -> bool:
        """Take note of an iterate's residuals and duality gap, and say whether to stop."""
        error, moved = max(primal, dual, 1e-3 * gap), self._moved
        if not primal + dual < 1e8 * max(self._best, 1.0):
            return True
        bounded = dual * self._zoom**2 <= 1e-12 * self._weakest
        still = moved * self._zoom <= _SETTLED or moved > 0.9 * self._before
        if error <= _ROUNDING and (bounded or still):
            self.accepted = here
            return True
        if error <= self._tolerated and primal <= 10 * _ROUNDING and moved <= _SETTLED:
            self.accepted, self._tolerated = here, error
        if max(error, gap / 10, moved / 10) <= _RESERVE:
            self._reserves.append((error, here))
        if 0.3 * self._best < error < 1e-8:  # the regularisation itself may be what holds it back
            self._brake = max(self._brake / 5, 1e-4)
        self._stalls = 0 if error < 0.9 * self._best else self._stalls + 1
        self._best = min(self._best, error)
        return self._stalls > (2 if self.accepted and self._zoom == 1 else self._patience)

    def note_step(self, length: float) -> None:
        self._before, self._moved = self._moved, length

    def regularisation(self) -> tuple[float, float]:
        """The weights of the proximal terms in the multipliers and in the variables."""
        give = min(max(1e-5 * self._best, 1e-11 * self._brake), 1e-4)
        return give, max(give, 1e-8 * self._brake)
