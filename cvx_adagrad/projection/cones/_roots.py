"""Many scalar equations at once."""

from collections.abc import Callable

import numpy as np

from ..._arrays import Array


def increasing_root(
    function: Callable[[Array], tuple[Array, Array]], start: Array, low: Array, high: Array
) -> Array:
    """Newton's method, with bisection where it leaves the bracket or stops gaining.

    `function` returns values and slopes; each value is negative below its root, positive above.
    """
    x, last_step = start, high - low
    for _ in range(200):
        value, slope = function(x)
        step = np.divide(value, slope, out=np.full(len(x), np.inf), where=slope > 0)
        newton, size, unit = x - step, abs(step), np.maximum(abs(x), 1.0)
        close = size <= 1e-8 * unit  # the error left after this step is its square
        if np.count_nonzero(close) == len(x):
            return newton
        low, high = np.where(value < 0, x, low), np.where(value > 0, x, high)
        trusted = close | ((newton >= low) & (newton <= high) & (size <= 0.9 * last_step))
        if np.count_nonzero(trusted) == len(x):
            x, last_step = newton, size
            continue
        # Brackets span many orders of magnitude, so bisect on a logarithmic scale.
        middle = np.sinh((np.arcsinh(low) + np.arcsinh(high)) / 2)
        x, last_step = np.where(trusted, newton, middle), np.where(trusted, size, high - low)
        if (close | (high - low <= 1e-14 * unit)).all():
            break
    return x
