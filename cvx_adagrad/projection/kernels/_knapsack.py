"""The continuous quadratic knapsack problem, to which slabs and l1 balls reduce."""

import math

from ..._arrays import EPS, Array
from ..._loops import copy
from ..._native import Input, jit, jit_sum
from .. import _tolerances as tol

# Up to this many entries, a warm start saves too little to be worth changing the last digit.
_WARM_SIZE = 100


@jit
def solve_knapsack(
    y: Input, weights: Input, scale: float, row: Array, lower: Array, upper: Array, most: float,
    guess: float, x: Array, work: Array,
) -> float:  # fmt: skip
    """Project y onto {lower <= x <= upper, row @ x <= most}, and return the row's multiplier.

    x is clip(y - multiplier * direction), with direction = row / weights. Entries of zero weight
    move first, and the others only once those are at their bounds.
    """
    direction, moved, weightless, least = work[: len(y)], work[len(y) : 2 * len(y)], 0, 0.0
    copy(y, moved)
    for j in range(len(y)):
        direction[j] = row[j] * (scale / weights[j])
        weightless += not abs(direction[j]) < 1 / tol.TINY
    if weightless:
        for j in range(len(y)):
            free = row[j] != 0 and not abs(direction[j]) < 1 / tol.TINY
            cheapest = lower[j] if row[j] > 0 else upper[j]
            x[j] = cheapest if free else min(max(y[j], lower[j]), upper[j])
            least += row[j] * x[j]
        for j in range(len(y)):
            if row[j] == 0:
                direction[j] = 0.0
            elif abs(direction[j]) < 1 / tol.TINY:
                direction[j] = 0.0 if least <= most else direction[j]
            elif least <= most:
                direction[j] = row[j]
            else:
                direction[j], moved[j] = 0.0, x[j]
        if least <= most:
            _find_multiplier(moved, direction, row, lower, upper, most, 0.0, x)
            return 0.0
    return _find_multiplier(moved, direction, row, lower, upper, most, guess, x)


@jit_sum
def _totals(
    y: Array, direction: Array, row: Array, lower: Array, upper: Array, multiplier: float, x: Array
) -> tuple[float, float, float]:
    """Set x for this multiplier. Returns row @ x, its absolute terms' sum, and minus its slope."""
    value, terms, rate = 0.0, 0.0, 0.0
    for j in range(len(y)):
        moved = y[j] - multiplier * direction[j]
        clipped = min(max(moved, lower[j]), upper[j])
        x[j], term = clipped, row[j] * clipped
        value, terms = value + term, terms + abs(term)
        rate += row[j] * direction[j] if clipped == moved else 0.0
    return value, terms, rate


@jit
def _find_multiplier(
    y: Array, direction: Array, row: Array, lower: Array, upper: Array, most: float, guess: float,
    x: Array,
) -> float:  # fmt: skip
    """Solve row @ x = most for the multiplier, or return 0 if the row is inactive.

    row @ x is decreasing and piecewise linear in it, so safeguarded Newton is finite.
    """
    total, multiplier, low, high = 0.0, 0.0, -math.inf, math.inf
    for steps in range(tol.ROOT_STEPS):
        value, terms, rate = _totals(y, direction, row, lower, upper, multiplier, x)
        excess = value - most
        if abs(excess) <= 4 * EPS * terms or (steps == 0 and excess < 0):
            break
        low, high = (multiplier, high) if excess > 0 else (low, multiplier)
        step = excess / rate
        if abs(step) <= tol.FEW_DIGITS * abs(multiplier) or high - low <= 4 * EPS * abs(multiplier):
            # The multiplier has run out of digits. Shift y by it, and restart from 0.
            for j in range(len(y)):
                y[j] -= multiplier * direction[j]
            total, multiplier, low, high = total + multiplier, 0.0, -math.inf, math.inf
            if abs(excess) <= tol.ROUNDING * terms:
                break
            if rate == 0:
                continue
        if steps == 0 and guess > 0 and len(y) > _WARM_SIZE:
            multiplier = guess
        elif low < multiplier + step < high:
            multiplier += step
        elif high - low < math.inf:
            spread = low * high > 4 * min(low * low, high * high)
            multiplier = math.copysign(math.sqrt(low * high), low) if spread else (low + high) / 2
        else:
            multiplier += math.copysign(
                _next_kink(y, direction, lower, upper, multiplier, excess), excess
            )
            if not abs(multiplier) < math.inf:  # the row cannot be met any better
                return total
    return total + multiplier


@jit
def _next_kink(
    y: Array, direction: Array, lower: Array, upper: Array, multiplier: float, way: float
) -> float:
    """Slightly more than the multiplier's distance, in the sign of `way`, to the next breakpoint.

    That is where some entry leaves its bound.
    """
    distance = math.inf
    for j in range(len(y)):
        moved, down = y[j] - multiplier * direction[j], direction[j] * way > 0
        if (
            direction[j]
            and lower[j] < upper[j]
            and (moved > upper[j] if down else moved < lower[j])
        ):
            distance = min(distance, abs((moved - (upper[j] if down else lower[j])) / direction[j]))
    return distance + 4 * EPS * (distance + abs(multiplier))
