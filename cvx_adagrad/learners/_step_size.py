"""The step size that adapts. docs/learners.md derives it.

The best fixed eta is in proportion to the distance from the start to the best point. The distance
travelled so far stands in for that, as in DoG (Ivgi, Hinder and Carmon, 2023).

The rule is one short array. Its sums are relative to REACH and to H's largest eigenvalue, so that
no units make them overflow.
"""

import math

import numpy as np

from .._arrays import Array
from .._native import Input, entry, jit, jit_sum
from ..metrics import Metric
from ..projection import Geometry

SIZE = 10
ETA, REACH, UNIT, PATH, AGREEMENT, MAGNITUDE, ROUNDS, RECENT, ENERGY, RECENT_ENERGY = range(SIZE)

_STEADY = 1 / 3  # eta over the reach, once that has stopped growing
_BOOST = 3.0  # what is added while the gradients all point away from the start
_FORGETTING = 8  # below 2 / _STEADY^2, or noise alone would keep the reach growing
_SHARE_OF_START = 1e-4  # a shorter first step would show the start's rounding
_SHARE_OF_LIMIT = 1e-8  # so small that a loose limit does no harm, and a larger one is ignored
_WITHOUT_LIMIT = 1e-6
_NEGLIGIBLE = 1e-30  # such a start stands for the origin, where no limit says otherwise
_SHORT, _LENGTHENING = 1e-3, 100.0
_LARGEST = 2.0**1000


def first_rule(geometry: Geometry, start: Array, g: Array, H: Metric) -> Array:
    """The reach begins far below the size of the start or, at the origin, of the set."""
    rule, size, stated = np.zeros(SIZE), geometry.size_near(start), geometry.least_length
    if size:
        share = H.squared_distance(start, 0 * start, size) / H.relative_trace()
        rule[REACH] = _SHARE_OF_START * size * min(math.sqrt(share) or 1.0, 1.0)
    if size <= (_SHARE_OF_LIMIT * min(stated, 1.0) if stated < math.inf else _NEGLIGIBLE):
        reach = _SHARE_OF_LIMIT * geometry.length_along(g)
        rule[REACH] = max(rule[REACH], reach if reach <= 1 else _WITHOUT_LIMIT)
    return rule


def lengthened(rule: Array, geometry: Geometry) -> Array | None:
    """For a step that may be too short to verify beside the set's constants; or None."""
    if rule[REACH] >= _SHORT * min(geometry.least_length, 1.0):
        return None
    longer = rule.copy()
    longer[[REACH, AGREEMENT, MAGNITUDE]] *= _LENGTHENING, 1 / _LENGTHENING, 1 / _LENGTHENING
    return longer


@entry
def aim(rule: Array, g: Input, x: Input, start: Input, unit: float, decay: float) -> float:
    """Set and return this round's eta. `unit` is H's largest eigenvalue."""
    unit = unit or rule[UNIT]
    kept = rule[UNIT] / unit
    outward, energy = _sums(g, x, start, unit, rule[REACH])
    rule[UNIT], rule[PATH] = unit, kept * rule[PATH]
    rule[AGREEMENT] = decay * kept * rule[AGREEMENT] + outward
    rule[MAGNITUDE] = decay * kept * rule[MAGNITUDE] + abs(outward)
    rule[ROUNDS], rule[RECENT] = decay * rule[ROUNDS] + 1, decay * rule[RECENT] + 1
    rule[ENERGY] = decay * kept * kept * rule[ENERGY] + energy
    rule[RECENT_ENERGY] = decay * kept * kept * rule[RECENT_ENERGY] + energy
    agreement = rule[AGREEMENT] / rule[MAGNITUDE] if rule[AGREEMENT] > 0 else 0.0
    share = _STEADY + _BOOST * agreement**2 / math.sqrt(rule[RECENT])
    # H has grown over all the rounds, but only the recent ones were played at this scale.
    # If their gradients are the larger ones, as after a step that was too long, they are most of H.
    ratio = rule[ROUNDS] / rule[RECENT]
    if rule[ENERGY] < ratio * rule[RECENT_ENERGY]:
        ratio = rule[ENERGY] / rule[RECENT_ENERGY]
    rule[ETA] = share * rule[REACH] * math.sqrt(ratio)
    return rule[ETA]


@jit_sum
def _sums(g: Input, x: Input, start: Input, unit: float, reach: float) -> tuple[float, float]:
    """-<g, x - start> and |g|^2."""
    outward, energy, per_unit, per_reach = 0.0, 0.0, min(1 / unit, _LARGEST), 1 / reach
    for j in range(len(g)):
        slope = _product(g[j], per_unit)
        outward -= slope * _product(x[j] - start[j], per_reach)
        energy += slope * slope
    rest = 1 / (unit * per_unit)  # 1, unless the unit is subnormal
    return rest * outward, rest * rest * energy


@jit
def _product(a: float, b: float) -> float:
    """Apart from `_sums`, whose products may be regrouped, and could then overflow."""
    return a * b


@entry
def extend(rule: Array, step: float, distance: float, trace: float) -> float:
    """Take note of a move, and return the factor by which the squared reach has grown.

    `step` is |x' - x|_H^2 / eta^2, `distance` is |x' - start|_H^2 / reach^2, and `trace` is tr(H).
    """
    # Free steps add up to 2 tr(H). Any more comes from a regulariser, or from a set that moves.
    rule[PATH] = min(rule[PATH] + step, 2 * trace)
    growth = 2 * distance / rule[PATH] if rule[PATH] > 0 else 0.0
    if not 1 < growth < math.inf:
        return 1.0
    factor = math.sqrt(growth)
    rule[REACH] *= factor
    rule[AGREEMENT], rule[MAGNITUDE] = rule[AGREEMENT] / factor, rule[MAGNITUDE] / factor
    rule[RECENT] /= factor**_FORGETTING
    rule[RECENT_ENERGY] /= factor**_FORGETTING
    return growth
