"""The best fixed point in hindsight, returned only with a certificate."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from .._arrays import Array
from ..errors import ProjectionError, UnboundedSetError
from ..losses import Loss, Regularizer
from ..sets import ConvexSet
from ._descents import descend
from ._total import Certified, Total

_AIM, _ACCEPT = 1e-11, 1e-8  # for the gap, relative to the sum of the losses' magnitudes
_PATIENCE = 3  # certificates in a row that may fail to halve an acceptable gap


class Hindsight(NamedTuple):
    """The best fixed point for a whole run."""

    x: Array
    """The point, in the variable's shape."""
    loss: float
    """Its total loss, with the regulariser counted in every round."""
    gap: float
    """No point of the set (if unbounded, none within |x| of x) is better by more than this."""


def best_fixed_point(
    K: ConvexSet, loss: Loss, regularizer: Regularizer | None, start: Array, size: float
) -> Hindsight:
    """Minimise the total over K from a flat `start`. `size` is that of a typical point."""

    def totals() -> Iterator[Total]:
        if loss.form != "kinked":
            yield Total(K, loss, regularizer, None, start, size)
        # Slower, but it takes kinks, and needs no start inside the domain.
        if (conic := loss.expression(K.variable)) is not None:
            yield Total(K, loss, regularizer, conic, start, size)

    for total in totals():
        if not total.admits(start):
            continue
        best = _minimum(total, start)
        if best and math.isfinite(value := math.fsum(total.values(best.x))):
            return Hindsight(best.x.reshape(K.shape), value, float(best.gap))
        if not K.is_bounded():
            break
    if not K.is_bounded():
        raise UnboundedSetError(
            "The set is unbounded and no best fixed point was found on it, so the regret is "
            "undefined. Bound the set, or pass a `comparator`."
        )
    raise ProjectionError(
        "Could not verify the best fixed point. Pass a `comparator`; or, if the loss is a Function "
        "with kinks, write it as an Expression."
    )


def _minimum(total: Total, start: Array) -> Certified | None:
    best, stalls, acceptable = Certified(start, math.inf, 0.0), 0, False
    for point in descend(total, start):
        stalls = 0 if point.gap < best.gap / 2 else stalls + 1
        best = point if point.gap < best.gap else best
        acceptable = best.gap <= _ACCEPT * total.scale + best.rounding
        if best.gap <= _AIM * total.scale or (acceptable and stalls >= _PATIENCE):
            break
    return best if acceptable else None
