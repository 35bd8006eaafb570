"""The multipliers of the best fixed point: what relaxing each limit would have been worth.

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

# A soft metric magnifies the error in x least, and a stiff one is the easiest to project in.
_STIFFNESSES = (1e-3, 1e-1, 1e1, 1e3)
_AIM, _ACCEPT = 1e-7, 1e-4  # for the force that is left over, as a share of the losses' slopes


class Prices:
    """Found when they are first asked for, or copied."""

    def __init__(self, total: Total, x: Array) -> None:
        self._problem: tuple[Total, Array] | None = total, x
        self._values: Any = None

    def __call__(self) -> Any:
        self._settle()
        if self._values is None:
            raise ProjectionError(
                "Could not verify multipliers at the best fixed point. There may be none, as where "
                "constraints only touch or the slope of the loss is infinite."
            )
        return copy.deepcopy(self._values)

    def __getstate__(self) -> dict[str, Any]:
        self._settle()
        return vars(self)

    def _settle(self) -> None:
        if problem := self._problem:
            self._values, self._problem = _multipliers(*problem), None


def _multipliers(total: Total, x: Array) -> Any:
    weights = total.weights
    if Certificates(total).by_sign(x) == 0:  # no relaxation can help
        return total.K._compiler.current().multipliers(None)
    g, length = total.gradient(x), total.length(x, weights)
    slope = max(peak(total.gradient_terms(x) / weights), total.scale(x) / length)
    slope = max(slope, total.unit / length * _AIM)
    least, values = math.inf, None
    for stiffness in _STIFFNESSES:
        H = Diagonal(stiffness * slope / length * weights**2)
        with contextlib.suppress(EmptySetError, ProjectionError, UnboundedSetError):
            left = peak(H.apply(total.project(x - H.solve(g), H) - x) / weights) / slope
            if left < least:
                least, values = left, total.last_projection().multipliers
        if least <= _AIM:
            break
    return values if least <= _ACCEPT else None
