"""Many scalar equations at once."""

from collections.abc import Callable

import numpy as np

from ..._arrays import EPS, Array


def increasing_root(
    function: Callable[[Array], tuple[Array, Array]], start: Array, low: Array, high: Array
) -> Array:
    """Newton's method, with bisection where it leaves the bracket or stops gaining.

    `function` returns values and slopes; each value is negative below its root, positive above.
    """
    x, last_step = start, high - low
    done = np.zeros(len(x), dtype=bool)
    for _ in range(200):
        value, slope = function(x)
        low, high = np.where(value < 0, x, low), np.where(value > 0, x, high)
        step = np.divide(value, slope, out=np.full(len(x), np.inf), where=slope > 0)
        newton, size, unit = x - step, abs(step), np.maximum(abs(x), 1.0)
        close = size <= 1e-9 * unit  # the error left after this step is its square
        trusted = close | ((newton >= low) & (newton <= high) & (2 * size <= last_step))
        # Brackets span many orders of magnitude, so bisect on a logarithmic scale.
        middle = np.sinh((np.arcsinh(low) + np.arcsinh(high)) / 2)
        moved = np.where(done, x, np.where(trusted, newton, middle))
        x, last_step = moved, np.where(trusted, size, high - low)
        done |= close | (high - low <= 4 * EPS * unit)
        if done.all():
            break
    return x
