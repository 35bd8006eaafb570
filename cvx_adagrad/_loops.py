"""Compiled loops over whole vectors. Numba's own array expressions allocate, and compile slowly."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import Array
from ._native import jit, jit_sum


@jit
def fill(x: Array, value: float) -> None:
    for i in range(len(x)):
        x[i] = value


@jit
def copy(source: NDArray[Any], target: NDArray[Any]) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@jit
def axpy(a: float, x: Array, y: Array) -> None:
    """y += a x."""
    for i in range(len(x)):
        y[i] += a * x[i]


@jit_sum
def dot(x: Array, y: Array) -> float:
    total = 0.0
    for i in range(len(x)):
        total += x[i] * y[i]
    return total


@jit
def largest(x: Array) -> float:
    """The largest magnitude, or NaN if there is one."""
    # Magnitudes are ordered as their bits are, and a maximum of integers can be vectorised.
    bits: Any = 0
    for i in range(len(x)):
        bits = max(bits, np.float64(abs(x[i])).view(np.int64))
    return np.int64(bits).view(np.float64)


@jit
def norm(x: Array) -> float:
    """The Euclidean norm, free of overflow and underflow."""
    squares = dot(x, x)
    if 1e-150 < squares < 1e300:
        return math.sqrt(squares)
    unit, squares = largest(x) or 1.0, 0.0
    for i in range(len(x)):
        squares += (x[i] / unit) ** 2
    return unit * math.sqrt(squares)
