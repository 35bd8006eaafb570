"""The best fixed point in hindsight, returned only with a certificate."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from .._arrays import Array
from ..errors import ProjectionError, UnboundedSetError
from ..losses import Hinge, Loss
from ..losses._regularizer import Regularizer
from ..sets import ConvexSet
from ._descents import DENSE_SIZE, descend
from ._total import Certified, Total

_AIM, _ACCEPT = 1e-11, 1e-8  # for the gap, relative to the sum of the losses' magnitudes
_PATIENCE = 3  # certificates in a row that may fail to halve an acceptable gap
_WIDTHS = (1.0, 0.1, 0.01, 0.001)  # of the smoothed hinges, each started from the last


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
        elif isinstance(loss, Hinge) and len(start) <= DENSE_SIZE:
            # A smooth stand-in shows which few of the kinks matter.
            near = start
            for width in _WIDTHS:
                smooth = Total(K, loss.smoothed(width), regularizer, None, near, size)
                near = (_minimum(smooth, near) or Certified(near, math.inf, 0.0)).x
            minorant = loss.minorant(K.variable, near, 20 * width)
            yield Total(K, loss, regularizer, minorant, near, size)
        # Slower, but it takes any kinks, and needs no start inside the domain.
        if (conic := loss.expression(K.variable)) is not None:
            yield Total(K, loss, regularizer, conic, start, size)

    for total in totals():
        if not total.admits(start):
            continue
        best = _minimum(total, start)
        if best is None and total.f is not None and not K.is_bounded():
            break
        if best and (gap := best.gap + total.understatement(best.x)) <= _tolerance(total, best):
            return Hindsight(best.x.reshape(K.shape), math.fsum(total.values(best.x)), float(gap))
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
        acceptable = best.gap <= _tolerance(total, best)
        if best.gap <= _AIM * total.scale or (acceptable and stalls >= _PATIENCE):
            break
    return best if acceptable else None


def _tolerance(total: Total, point: Certified) -> float:
    return _ACCEPT * total.scale + point.rounding
