"""Pairs of inequalities that make an equality, as `A @ x >= lower, A @ x <= upper` may hold.

Left as they are, they have no interior, and their multipliers are unbounded.
"""

from typing import NamedTuple

import numpy as np

from .._arrays import EPS, Array, Indices, Mask, generic_direction
from ._form import Entries, runs, starts_of


class Opposites(NamedTuple):
    """Row `dropped` is -`ratio` times row `kept`, and so is its offset."""

    kept: Indices
    dropped: Indices
    ratio: Array


def opposites(A: Entries, b: Array, eligible: Mask) -> Opposites:
    """Among the eligible rows, which must have entries."""
    rows, counts = eligible.nonzero()[0], A.row_counts()
    firsts = starts_of(counts)[:-1]
    scales = A.value[firsts[rows]]
    if not (scales > 0).any() or not (scales < 0).any() or counts[rows].max() == 1 == counts.max():
        return Opposites(rows[:0], rows[:0], scales[:0])
    # Equal rows have equal fingerprints, and so come next to each other.
    direction = generic_direction(A.shape[1] + 1)
    fingerprints = ((A.dot(direction[1:]) + direction[0] * b)[rows] / scales).astype(np.float32)
    order = np.lexsort((scales > 0, fingerprints))
    rows, scales, fingerprints = rows[order], scales[order], fingerprints[order]
    (at,) = ((np.diff(fingerprints) == 0) & (scales[:-1] < 0) & (scales[1:] > 0)).nonzero()
    at = at[counts[rows[at]] == counts[rows[at + 1]]]
    kept, dropped, ratio = rows[at], rows[at + 1], -scales[at + 1] / scales[at]
    lengths, pair = counts[kept], np.arange(len(at)).repeat(counts[kept])
    ours, theirs = runs(firsts[kept], lengths), runs(firsts[dropped], lengths)
    differs = (A.column[ours] != A.column[theirs]) | _differ(
        A.value[ours] * ratio[pair], A.value[theirs]
    )
    same = ~_differ(b[kept] * ratio, b[dropped]) & (
        np.bincount(pair[differs], minlength=len(at)) == 0
    )
    return Opposites(kept[same], dropped[same], ratio[same])


def _differ(ours: Array, theirs: Array) -> Mask:
    return abs(ours + theirs) > 4 * EPS * abs(theirs)
