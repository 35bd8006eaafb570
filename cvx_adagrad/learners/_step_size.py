"""The adaptive step size, eta="auto". docs/learners.md derives it.

The best fixed eta is proportional to the distance from the start to the best point. The distance
travelled so far, the reach, estimates that, as in DoG (Ivgi, Hinder and Carmon, 2023).

The state, `rule`, is one short array, which checkpoints save in this order:

    ETA             the last step size
    REACH           the largest distance from the start so far, as a root mean square weighted by H
    H_MAX           H's largest eigenvalue
    PATH            the sum of |x' - x|_H^2 / eta^2, at most 2 tr(H)
    OUTWARD         the sum of -<g, x - start>
    OUTWARD_ABS     the sum of |<g, x - start>|
    ROUNDS          the number of rounds
    RECENT          the same, discounted whenever the reach grows
    SQUARES         the sum of |g|^2
    RECENT_SQUARES  the same, with that discount

The sums are relative to REACH and H_MAX, so that they do not overflow in any units.
"""

import math

import numpy as np

from .._arrays import Array
from .._native import Input, entry, jit, jit_sum
from ..metrics import Metric
from ..projection import Geometry

SIZE = 10
ETA, REACH, H_MAX, PATH, OUTWARD, OUTWARD_ABS, ROUNDS, RECENT, SQUARES, RECENT_SQUARES = range(SIZE)

_STEADY = 1 / 3  # eta / reach, once the reach has stopped growing
_BOOST = 3.0  # added to that ratio while every descent direction points away from the start
_FORGETTING = 8  # the discount's exponent; below 2 / _STEADY^2, or noise would grow the reach
_SHARE_OF_START = 1e-4  # first reach / size of the start; less would be lost in its rounding
_SHARE_OF_LIMIT = 1e-8  # first reach / size of the set; small, so a loose bound does no harm
_WITHOUT_LIMIT = 1e-6  # the first reach if the set has no size, or one above 1 / _SHARE_OF_LIMIT
_NEGLIGIBLE = 1e-30  # a start this small counts as the origin, if the set has no length scale
# After a failed projection, a reach below _SHORT of the set's size is multiplied by _LENGTHENING.
_SHORT, _LENGTHENING = 1e-3, 100.0
_LARGEST = 2.0**1000  # caps 1 / unit, which overflows for a subnormal unit


def first_rule(geometry: Geometry, start: Array, g: Array, H: Metric) -> Array:
    """The initial state, with a reach far below the start's size or, at the origin, the set's."""
    rule, size, stated = np.zeros(SIZE), geometry.size_near(start), geometry.least_length
    if size:
        share = H.squared_distance(start, 0 * start, size) / H.relative_trace()
        rule[REACH] = _SHARE_OF_START * size * min(math.sqrt(share) or 1.0, 1.0)
    if size <= (_SHARE_OF_LIMIT * min(stated, 1.0) if stated < math.inf else _NEGLIGIBLE):
        reach = _SHARE_OF_LIMIT * geometry.length_along(g)
        rule[REACH] = max(rule[REACH], reach if reach <= 1 else _WITHOUT_LIMIT)
    return rule


def lengthened(rule: Array, geometry: Geometry) -> Array | None:
    """The state with a longer reach, if a step may have been too short to verify; else None."""
    if rule[REACH] >= _SHORT * min(geometry.least_length, 1.0):
        return None
    longer = rule.copy()
    longer[[REACH, OUTWARD, OUTWARD_ABS]] *= _LENGTHENING, 1 / _LENGTHENING, 1 / _LENGTHENING
    return longer


@entry
def update_eta(rule: Array, g: Input, x: Input, start: Input, unit: float, decay: float) -> float:
    """Set and return this round's eta. `unit` is H's largest eigenvalue."""
    unit = unit or rule[H_MAX]
    rescale = rule[H_MAX] / unit
    outward, squares = _sums(g, x, start, unit, rule[REACH])
    rule[H_MAX], rule[PATH] = unit, rescale * rule[PATH]
    rule[OUTWARD] = decay * rescale * rule[OUTWARD] + outward
    rule[OUTWARD_ABS] = decay * rescale * rule[OUTWARD_ABS] + abs(outward)
    rule[ROUNDS], rule[RECENT] = decay * rule[ROUNDS] + 1, decay * rule[RECENT] + 1
    rule[SQUARES] = decay * rescale * rescale * rule[SQUARES] + squares
    rule[RECENT_SQUARES] = decay * rescale * rescale * rule[RECENT_SQUARES] + squares
    agreement = rule[OUTWARD] / rule[OUTWARD_ABS] if rule[OUTWARD] > 0 else 0.0
    share = _STEADY + _BOOST * agreement**2 / math.sqrt(rule[RECENT])
    # Make up for the growth of H in early rounds, played with a much smaller reach. Less is needed
    # if the recent gradients dominate H, as they do after a step that was too long.
    ratio = rule[ROUNDS] / rule[RECENT]
    if rule[SQUARES] < ratio * rule[RECENT_SQUARES]:
        ratio = rule[SQUARES] / rule[RECENT_SQUARES]
    rule[ETA] = share * rule[REACH] * math.sqrt(ratio)
    return rule[ETA]


@jit_sum
def _sums(g: Input, x: Input, start: Input, unit: float, reach: float) -> tuple[float, float]:
    """-<g, x - start> / (unit reach), and |g|^2 / unit^2."""
    outward, squares, per_unit, per_reach = 0.0, 0.0, min(1 / unit, _LARGEST), 1 / reach
    for j in range(len(g)):
        slope = _product(g[j], per_unit)
        outward -= slope * _product(x[j] - start[j], per_reach)
        squares += slope * slope
    rest = 1 / (unit * per_unit)  # 1, unless the unit is subnormal
    return rest * outward, rest * rest * squares


@jit
def _product(a: float, b: float) -> float:
    """a * b, compiled apart from `_sums` so that it is not reassociated, which could overflow."""
    return a * b


@entry
def record_move(rule: Array, step: float, distance: float, trace: float) -> float:
    """Update the reach after a move, and return the factor by which its square has grown.

    `step` is |x' - x|_H^2 / eta^2, `distance` is |x' - start|_H^2 / reach^2, and `trace` is tr(H).
    """
    # Unconstrained steps sum to at most 2 tr(H). Any excess is from a regulariser or a moving set.
    rule[PATH] = min(rule[PATH] + step, 2 * trace)
    growth = 2 * distance / rule[PATH] if rule[PATH] > 0 else 0.0
    if not 1 < growth < math.inf:
        return 1.0
    factor = math.sqrt(growth)
    rule[REACH] *= factor
    rule[OUTWARD], rule[OUTWARD_ABS] = rule[OUTWARD] / factor, rule[OUTWARD_ABS] / factor
    rule[RECENT] /= factor**_FORGETTING
    rule[RECENT_SQUARES] /= factor**_FORGETTING
    return growth
