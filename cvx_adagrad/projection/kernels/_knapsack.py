"""The continuous quadratic knapsack problem, to which slabs and l1 balls come down."""

import math

from ..._arrays import EPS, Array
from ..._loops import copy
from ..._native import Input, jit, jit_sum
from .. import _tolerances as tol

_WARM_SIZE = 100  # up to which a warm start gains too little to let it change the last digit


@jit
def onto_budget(
    y: Input, weights: Input, scale: float, row: Array, lower: Array, upper: Array, most: float,
    guess: float, x: Array, work: Array,
) -> float:  # fmt: skip
    """Project y onto {lower <= x <= upper, row @ x <= most}, and return the row's multiplier.

    x is clip(y - multiplier * pull), with pull = row / weights. Entries without weight give way
    first, and the others move only once those are spent.
    """
    pull, moved, weightless, least = work[: len(y)], work[len(y) : 2 * len(y)], 0, 0.0
    copy(y, moved)
    for j in range(len(y)):
        pull[j] = row[j] * (scale / weights[j])
        weightless += not abs(pull[j]) < 1 / tol.TINY
    if weightless:
        for j in range(len(y)):
            free = row[j] != 0 and not abs(pull[j]) < 1 / tol.TINY
            cheapest = lower[j] if row[j] > 0 else upper[j]
            x[j] = cheapest if free else min(max(y[j], lower[j]), upper[j])
            least += row[j] * x[j]
        for j in range(len(y)):
            if row[j] == 0:
                pull[j] = 0.0
            elif abs(pull[j]) < 1 / tol.TINY:
                pull[j] = 0.0 if least <= most else pull[j]
            elif least <= most:
                pull[j] = row[j]
            else:
                pull[j], moved[j] = 0.0, x[j]
        if least <= most:
            _level(moved, pull, row, lower, upper, most, 0.0, x)
            return 0.0
    return _level(moved, pull, row, lower, upper, most, guess, x)


@jit_sum
def _totals(
    y: Array, pull: Array, row: Array, lower: Array, upper: Array, level: float, x: Array
) -> tuple[float, float, float]:
    """Set x for this level. Returns the row's value, its terms, and how fast it falls."""
    value, terms, rate = 0.0, 0.0, 0.0
    for j in range(len(y)):
        moved = y[j] - level * pull[j]
        clipped = min(max(moved, lower[j]), upper[j])
        x[j], term = clipped, row[j] * clipped
        value, terms = value + term, terms + abs(term)
        rate += row[j] * pull[j] if clipped == moved else 0.0
    return value, terms, rate


@jit
def _level(
    y: Array, pull: Array, row: Array, lower: Array, upper: Array, most: float, guess: float,
    x: Array,
) -> float:  # fmt: skip
    """The row's value falls with the level, piecewise linearly, so Newton's method is finite."""
    total, level, low, high = 0.0, 0.0, -math.inf, math.inf
    for steps in range(tol.ROOT_STEPS):
        value, terms, rate = _totals(y, pull, row, lower, upper, level, x)
        excess = value - most
        if abs(excess) <= 4 * EPS * terms or (steps == 0 and excess < 0):
            break
        low, high = (level, high) if excess > 0 else (low, level)
        step = excess / rate
        if abs(step) <= tol.FEW_DIGITS * abs(level) or high - low <= 4 * EPS * abs(level):
            # The level is running out of digits. Go on from where it has led.
            for j in range(len(y)):
                y[j] -= level * pull[j]
            total, level, low, high = total + level, 0.0, -math.inf, math.inf
            if abs(excess) <= tol.ROUNDING * terms:
                break
            if rate == 0:
                continue
        if steps == 0 and guess > 0 and len(y) > _WARM_SIZE:
            level = guess
        elif low < level + step < high:
            level += step
        elif high - low < math.inf:
            spread = low * high > 4 * min(low * low, high * high)
            level = math.copysign(math.sqrt(low * high), low) if spread else (low + high) / 2
        else:
            level += math.copysign(_next_kink(y, pull, lower, upper, level, excess), excess)
            if not abs(level) < math.inf:  # the row cannot be met any better
                return total
    return total + level


@jit
def _next_kink(
    y: Array, pull: Array, lower: Array, upper: Array, level: float, way: float
) -> float:
    """A little more than how far the level has to go this way for some entry to leave its bound."""
    distance = math.inf
    for j in range(len(y)):
        moved, down = y[j] - level * pull[j], pull[j] * way > 0
        if pull[j] and lower[j] < upper[j] and (moved > upper[j] if down else moved < lower[j]):
            distance = min(distance, abs((moved - (upper[j] if down else lower[j])) / pull[j]))
    return distance + 4 * EPS * (distance + abs(level))
