"""Singular metrics through a few projections in a definite one."""

from collections.abc import Callable

import numpy as np

from ..._arrays import Array, norm
from ...metrics import Diagonal, Metric, Spectral
from .._route import Memory, Route

_NULL_WEIGHT = 1e-4  # of the smallest eigenvalue: each pass gains about four digits
# With an eigenvalue below this share of the largest, the null weight would drown in rounding.
_WEAKEST = {Diagonal: 1e-7, Spectral: 1e-3}
_PASSES = 10


def nearest_minimiser(
    route: Route,
    y: Array,
    metric: Metric,
    memory: Memory,
    is_unique: Callable[[Memory], bool] | None = None,
) -> Array | None:
    """The minimiser nearest y, or None if the passes do not settle.

    Give the null space a small weight. A projection in that metric is then always the nearest point
    of its own slice {range part = constant}, and it remains to find the right slice.
    """
    if metric.largest == 0 or metric.smallest < _WEAKEST[type(metric)] * metric.largest:
        return None
    floor, definite = _NULL_WEIGHT * metric.smallest, metric
    if isinstance(metric, Diagonal):
        definite = Diagonal(np.maximum(metric.weights, floor))
    else:
        definite = Spectral(metric.basis, metric.spectrum, floor)
    definite = definite.normalised()
    definite.array()  # once, for all passes

    # Proximal steps along the null space: where they stop, the small weight has no pull.
    centre, x = y, route.project(y, definite, 0.0, memory)
    first = x
    for _ in range(_PASSES):
        if x is None:
            return None
        drift = x - centre - metric.range_part(x - centre)
        tolerance = 1e-14 * max(norm(x), norm(y))
        if _NULL_WEIGHT * norm(drift) <= tolerance:
            break
        centre = centre + drift
        x = route.project(centre, definite, 0.0, memory)
    else:
        return None

    if is_unique and is_unique(memory):
        return x

    # The method of multipliers: move y within the range until its projection is in that slice.
    centre, tied = y, first
    for _ in range(_PASSES):
        if tied is None:
            return None
        miss = metric.range_part(x - tied)
        if norm(miss) <= 4 * tolerance:
            return tied
        centre = centre + miss
        tied = route.project(centre, definite, 0.0, memory)
    return None
