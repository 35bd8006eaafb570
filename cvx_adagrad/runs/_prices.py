"""The multipliers at the best fixed point, which are the constraints' shadow prices.

A minimiser x is a fixed point of the proximal step, in any metric, and the step's optimality
conditions there are those of the total. So the two have the same multipliers.
"""

import contextlib
import copy
import math
from typing import Any

from .._arrays import Array, peak
from ..errors import EmptySetError, ProjectionError, UnboundedSetError
from ..metrics import Diagonal
from ._certificates import Certificates
from ._total import Total

# Scales of H to try. A small H magnifies the error in x least, and a large one is the easiest to
# project in.
_METRIC_SCALES = (1e-3, 1e-1, 1e1, 1e3)
_GOAL, _ACCEPT = 1e-7, 1e-4  # for the stationarity residual, relative to the losses' slopes


class Prices:
    """The multipliers, computed on the first call or when the object is copied."""

    def __init__(self, total: Total, x: Array) -> None:
        self._problem: tuple[Total, Array] | None = total, x
        self._values: Any = None

    def __call__(self) -> Any:
        self._compute()
        if self._values is None:
            raise ProjectionError(
                "Could not verify multipliers at the best fixed point. There may be none, as where "
                "constraints only touch or the slope of the loss is infinite."
            )
        return copy.deepcopy(self._values)

    def __getstate__(self) -> dict[str, Any]:
        self._compute()
        return vars(self)

    def _compute(self) -> None:
        if problem := self._problem:
            self._values, self._problem = _multipliers(*problem), None


def _multipliers(total: Total, x: Array) -> Any:
    weights = total.weights
    if Certificates(total).by_sign(x) == 0:  # no relaxation can help
        return total.K._compiler.current().multipliers(None)
    g, length = total.gradient(x), total.length(x, weights)
    slope = max(peak(total.gradient_terms(x) / weights), total.scale(x) / length)
    slope = max(slope, total.unit / length * _GOAL)
    least, values = math.inf, None
    for scale in _METRIC_SCALES:
        H = Diagonal(scale * slope / length * weights**2)
        with contextlib.suppress(EmptySetError, ProjectionError, UnboundedSetError):
            residual = peak(H.apply(total.project(x - H.solve(g), H) - x) / weights) / slope
            if residual < least:
                least, values = residual, total.last_projection().multipliers
        if least <= _GOAL:
            break
    return values if least <= _ACCEPT else None
