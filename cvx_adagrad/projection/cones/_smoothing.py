"""The scalar pieces from which every cone's smoothed projection is made."""

import math

from ..._arrays import Array
from ..._native import jit
from ._cone import Batch


@jit
def smooth_parts(v: float, product: float) -> tuple[float, float]:
    """The positive s and z with s - z = v and s z = product (Chen, Harker, Kanzow and Smale).

    Between two values of v, the divided difference of s is (s + s') / (s + s' + z + z').
    """
    larger = (math.sqrt(v * v + 4 * product) + abs(v)) / 2
    smaller = product / larger
    return (larger, smaller) if v > 0 else (smaller, larger)


@jit
def start_searches(batch: Batch, low: float, high: float) -> int:
    """List every block as pending, with this bracket for its root. Returns how many there are.

    The searches then take turns, so that the processor can overlap their long chains of divisions.
    """
    for k in range(len(batch.v)):
        batch.pending[k] = k
        batch.searches[k, 0], batch.searches[k, 1], batch.searches[k, 2] = low, high, math.inf
    return len(batch.v)


@jit
def next_guess(search: Array, x: float, value: float, step: float) -> float:
    """Newton's step on a rising function, or bisection if it leaves the bracket or stops gaining.

    `search` holds the bracket and the length of the last step, which are brought up to date.
    """
    low, high = (x, search[1]) if value < 0 else (search[0], min(x, search[1]))
    guess, margin = x + step, 1e-9 * max(abs(x), 1.0)
    near = low - margin < guess < high + margin and abs(step) <= 0.9 * search[2]
    if not (near and low < guess < high):
        if near and high - low > 4 * margin:  # the root is at a kink
            guess = min(max(guess, low + margin), high - margin)
        else:  # brackets span many orders of magnitude
            guess = math.sinh((math.asinh(low) + math.asinh(high)) / 2)
    search[0], search[1], search[2] = low, high, abs(guess - x)
    return guess
