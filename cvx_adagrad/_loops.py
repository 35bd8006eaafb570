"""Compiled loops over whole vectors. Numba's own array expressions allocate, and compile slowly."""

from ._arrays import Array
from ._native import jit, jit_sum


@jit
def fill(x: Array, value: float) -> None:
    for i in range(len(x)):
        x[i] = value


@jit
def copy(source: Array, target: Array) -> None:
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
    """The largest magnitude. It overlooks NaN."""
    # Two maxima at a time, as each comparison waits for the one before it.
    even, odd = 0.0, abs(x[len(x) - 1]) if len(x) else 0.0
    for i in range(len(x) // 2):
        even, odd = max(even, abs(x[2 * i])), max(odd, abs(x[2 * i + 1]))
    return max(even, odd)
