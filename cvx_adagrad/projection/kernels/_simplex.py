"""The weighted simplex projection, which the slab and the l1 ball both use."""

import numpy as np

from ..._arrays import Array

_SORTED = 1_000  # past this length, it pays to discard entries before sorting
_accumulate = np.add.accumulate


def onto_simplex(p: Array, ease: Array, total: float) -> Array:
    """Minimise sum((x - p)^2 / ease) over x >= 0, sum(x) = total.

    The answer is max(p - level * ease, 0). Solving for the level on any subset of the coordinates
    gives a lower bound, and the true support is the subset with the largest p / ease.
    """
    if total <= 0:
        return np.zeros(len(p))
    values, eases = p, ease
    while len(values) > _SORTED:
        kept = (values >= eases * ((values.sum() - total) / eases.sum())).nonzero()[0]
        if not 0 < len(kept) < 0.9 * len(values):
            break
        values, eases = values[kept], eases[kept]
    order = (values / eases).argsort()[::-1]
    excess = _accumulate(values[order]) - total
    levels = excess / _accumulate(eases[order])
    last = levels.argmax()
    x = p - levels.item(last) * ease
    if abs(excess.item(last)) > 1e3 * total:  # far away: rounding in p spoils the sum
        return onto_simplex(x, ease, total)
    return np.maximum(x, 0.0)
