"""The scalar pieces from which every cone's smoothed projection is made."""

import math

from ..._native import jit


@jit
def smooth_parts(v: float, product: float) -> tuple[float, float]:
    """The positive s and z with s - z = v and s z = product (Chen, Harker, Kanzow and Smale).

    Between two values of v, the divided difference of s is (s + s') / (s + s' + z + z').
    """
    larger = (math.sqrt(v * v + 4 * product) + abs(v)) / 2
    smaller = product / larger
    return (larger, smaller) if v > 0 else (smaller, larger)


@jit
def next_guess(x: float, step: float, last_step: float, low: float, high: float) -> float:
    """Newton's step towards a root in (low, high), or bisection if it leaves or stops gaining."""
    guess, margin = x + step, 1e-9 * max(abs(x), 1.0)
    if abs(step) <= 0.9 * last_step:
        if low < guess < high:
            return guess
        if low - margin < guess < high + margin and high - low > 4 * margin:
            return min(max(guess, low + margin), high - margin)  # the root is at a kink
    # Brackets span many orders of magnitude, so bisect on a logarithmic scale.
    return math.sinh((math.asinh(low) + math.asinh(high)) / 2)
