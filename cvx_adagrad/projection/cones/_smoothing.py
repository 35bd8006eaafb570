"""The pieces from which the cones' smoothed projections and their derivatives are made."""

import math
from typing import TypeAlias

import numpy as np

from ..._arrays import Array
from ..._native import jit
from .. import _tolerances as tol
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

    The searches are interleaved, so that the processor can overlap their long chains of divisions.
    """
    for k in range(len(batch.v)):
        batch.pending[k] = k
        batch.searches[k, 0], batch.searches[k, 1], batch.searches[k, 2] = low, high, math.inf
    return len(batch.v)


@jit
def next_guess(search: Array, x: float, value: float, step: float) -> float:
    """Safeguarded Newton on an increasing function: bisect if a step leaves the bracket or stalls.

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


Triple: TypeAlias = tuple[float, float, float]

# The directions of a three-dimensional cone: two of any kind, and then the last axis.
THREE_DIRECTIONS = np.array([0, 0, 0, 1, 1, 1, 2]), np.array([0, 1, 2, 0, 1, 2, 2])


@jit
def set_pair(batch: Batch, k: int, a: float, n: Triple, b: float, c: Triple) -> None:
    """Set a block's first two directions to make a n n' + b c c'.

    Near an edge of the cone n and c are nearly parallel, and limiting their weights would lose
    their difference. So one step of Cholesky's method takes n's largest entry out of c.
    """
    pivot = 0 if abs(n[0]) > max(abs(n[1]), abs(n[2])) else 1 if abs(n[1]) > abs(n[2]) else 2
    ratio, q = c[pivot] / n[pivot], batch.directions[k]
    total, first, second = a + b * ratio * ratio, 0.0, tol.TINY
    for i in range(3):
        q[3 + i] = 0.0 if i == pivot else c[i] - ratio * n[i]
        q[i] = n[i] + b * ratio / total * q[3 + i]
        first, second = first + q[i] * q[i], second + q[3 + i] * q[3 + i]
    batch.weights[k, 0], batch.weights[k, 1] = total * first, b * (a / total) * second
    first, second = 1 / math.sqrt(first), 1 / math.sqrt(second)
    for i in range(3):
        q[i], q[3 + i] = first * q[i], second * q[3 + i]
