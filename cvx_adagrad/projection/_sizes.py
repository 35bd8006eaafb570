"""The natural size of each variable near a point, from the point and from how the rows link them.

Limits play no part, as they may be loose on purpose.
"""

from typing import NamedTuple

import numpy as np

from .._arrays import EPS, Array, Indices, Mask, norm, peak
from ..metrics import Diagonal
from . import _tolerances as tol
from ._form import ConicForm, add_up
from ._objective import Objective
from .cones import Batch, call


class Sizes(NamedTuple):
    length: float  # a typical size of an entry of x, to which the rest are relative
    variables: Array
    root: Indices  # per variable, the entry of x from which its size derives
    rows: Array  # per curved row: a magnitude, such that dividing by them all keeps each cone
    least_size: float  # the size that x counts as having when it is near 0
    distance: float  # of x from the origin, over `length`


def natural_sizes(
    form: ConicForm, objective: Objective, centre: Array, units: Array | None,
    batches: list[Batch], magnitudes: Array, noise: float = 0.0,
) -> Sizes:  # fmt: skip
    """The sizes near `centre`. `magnitudes` is the batches' vector s; their shifts are updated."""
    y, x, shape = objective.y, centre[: form.visible], np.ones(len(centre))
    visible = np.minimum(_sizes_in_metric(objective, x), sizes_in_units(x, y, units))
    shape[: len(y)], even = visible, form.in_units(visible) if visible.min() < 1 else form
    sizes = _even_sizes(even, y / visible, centre / shape, batches, magnitudes, noise)
    return sizes._replace(variables=sizes.variables * shape)


def _even_sizes(
    form: ConicForm, y: Array, centre: Array, batches: list[Batch], magnitudes: Array, noise: float
) -> Sizes:
    """`natural_sizes` for a form in which all entries of x have the same size."""
    A, cones, visible, (m, n) = form.A, form.cones, form.visible, form.A.shape
    slack = form.b - A.dot(centre)
    floor = _least_size(form, y)
    # The 1 in |w|^2 <= 1 * t looks like a length, but x may be far smaller.
    if centre[:visible].any() and not cones.homogeneous:
        floor /= tol.INHOMOGENEOUS_MARGIN
    length = _typical_length(form, centre[:visible], slack, floor, noise)
    sizes, root, linear = np.zeros(n), np.zeros(n, np.intp), cones.linear
    sizes[:visible], root[:visible] = 1.0, range(visible)
    # An auxiliary variable must cover the variation of its row's other terms, and any violation.
    needed = abs(slack) / length
    needed[cones.equalities : linear] *= slack[cones.equalities : linear] < 0
    for link in range(tol.LINKS + 1):
        terms, unknown = abs(A.value) * sizes[A.column], (sizes[A.column] == 0) & (A.value != 0)
        variation = np.sqrt(add_up(A.row, terms * terms, m))
        variation[variation < EPS / tol.FLOOR * abs(form.b) / length] = 0  # lost in rounding
        waiting = (np.bincount(A.row[unknown], minlength=m) > 0) & (variation == 0)
        rows = np.where(waiting, 0.0, variation + needed)
        magnitudes[:] = rows[linear:]
        for batch in batches:
            call(batch.balance, batch, 0.0)
        rows[linear:] = magnitudes
        if link == tol.LINKS or not unknown.any():
            break
        terms *= (variation > 0)[A.row]
        peaks, source = np.zeros(m), np.zeros(m)
        np.maximum.at(peaks, A.row, terms)
        leading = (terms == peaks[A.row]) & (terms > 0)
        source[A.row[leading]] = root[A.column[leading]] + 1
        source = cones.block_peaks(source) - 1
        links = A.where(unknown & (source[A.row] >= 0))
        if link == tol.LINKS - 1 or not len(links.row):
            sizes[sizes == 0] = np.maximum(abs(centre) / length, 1.0)[sizes == 0]
            continue
        # A link far weaker than the others may be noise, so it is left for a later pass.
        candidates, tightest = rows[links.row] / abs(links.value), np.full(n, np.inf)
        max_curvature = min(peak(variation[links.row] / links.value), peak(candidates), 1.0)
        clear = candidates >= tol.FACE_ERROR * max_curvature
        links, candidates = links.where(clear), candidates[clear]
        np.minimum.at(tightest, links.column, candidates)
        best = links.where(candidates == tightest[links.column])
        seen = np.minimum(abs(centre[best.column]) / length, 1.0) / tol.DRIFT
        sizes[best.column] = np.maximum(tightest[best.column], seen)
        root[best.column] = source[best.row]
        # A row's only unsized variable must be large enough to satisfy it, as t in max(x) <= t.
        alone = links.where((links.row_counts() == 1)[links.row] & (links.row < linear))
        np.maximum.at(sizes, alone.column, needed[alone.row] / abs(alone.value))
    if (small := (sizes > 0) & (sizes < 1 / tol.UNEVEN)).any():
        limit = _free_range(form, small, rows + abs(slack) / length)
        sizes[small] = np.maximum(sizes, limit / tol.UNEVEN)[small]
    sizes[sizes == 0] = 1
    distance = norm(centre[:visible]) / np.sqrt(visible) / length
    return Sizes(length, sizes, root, magnitudes.copy(), floor or length, distance)


def _free_range(form: ConicForm, chosen: Mask, allowance: Array) -> Array:
    """How far, up to 1, each chosen variable can move before a row changes by its `allowance`.

    It is the longer of the two directions, counting only those that some row limits.
    """
    links, cones = form.A.where(chosen[form.A.column] & (form.A.value != 0)), form.cones
    lengths = allowance[links.row] / abs(links.value)
    side = cones.loosening()[links.row] * links.value
    limits = np.full((2, len(chosen)), np.inf)
    for limit, blocks in zip(limits, (side >= 0, side <= 0), strict=True):
        np.minimum.at(limit, links.column[blocks], lengths[blocks])
    return np.where(limits < np.inf, limits, 0.0).max(axis=0).clip(max=1.0)


def _least_size(form: ConicForm, y: Array) -> float:
    """The smallest length given by y or by any row's constant; 0 if there is none."""
    stated = form.least_length()
    # A y far below the constraints' lengths is raised, or its powers could underflow.
    negligible = tol.SMOOTHING_FLOOR * min(stated, 1.0) if stated < np.inf else 0.0
    least = min(stated, max(peak(y) or np.inf, negligible))
    return least if least < np.inf else 0.0


def _typical_length(form: ConicForm, x: Array, slack: Array, floor: float, noise: float) -> float:
    if peak(x) > floor / tol.DRIFT:
        return local_length(form, x, noise) or norm(x) / np.sqrt(len(x))
    slopes = form.cones.block_peaks(form.A.where(form.A.column < form.visible).row_norms())
    violation = form.cones.project(slack) - slack
    broken = (slopes > 0) & (abs(violation) > tol.ROUNDING * form.cones.block_peaks(slack))
    return peak(violation[broken] / slopes[broken]) or floor or 1.0


def local_length(form: ConicForm, x: Array, noise: float = 0.0) -> float:
    """The size of the set near x, if cancellation in the rows shows it is far below |x|; else 0.

    `noise` is the error in x. A slack within it belongs to an active row, and is ignored.
    """
    shown = form.A.where(form.A.column < form.visible)
    terms, rest = abs(form.b) + shown.magnitudes().dot(abs(x)), abs(form.b - shown.dot(x))
    cancels, slopes = rest * tol.DRIFT < terms, shown.row_norms()
    # Entries that are tiny themselves say nothing about the distance from the origin.
    typical = norm(x) / np.sqrt(len(x))
    cancels &= terms > tol.NEAR * slopes * typical
    informative = cancels & (rest > tol.RESIDUAL * terms + noise * slopes)
    # A few rows may cancel by chance. Loose limits are not counted.
    counted = np.count_nonzero((slopes > 0) & (abs(form.b) < (1 - 1 / tol.DRIFT) * terms))
    if np.count_nonzero(cancels) < max(2, counted / 10) or not informative.any():
        return 0.0
    local = float(np.median(rest[informative] / slopes[informative]))
    # In |x - c|^2 <= t, the size of t follows x - c, so curved sets use a milder threshold.
    share = 1 / tol.DRIFT if form.cones.curved else tol.NEAR
    return local if local < share * typical else 0.0


def sizes_in_units(x: Array, y: Array, units: Array | None) -> Array:
    """Per entry of x, a relative size: 1, or less if its natural unit is small beside x."""
    if units is None or not x.any():
        return np.ones(len(x)) if units is None else units / units.max()
    extent = max(peak(x / units), min(peak(y / units), 1.0))
    return np.minimum(units * (extent / peak(x)), 1.0)


def equilibrating_metric(sizes: Array) -> Diagonal:
    """The diagonal metric in which entries of these sizes count equally."""
    return Diagonal((sizes.min() / sizes) ** 2)


def _sizes_in_metric(objective: Objective, x: Array) -> Array | float:
    """Per entry of x, a relative size: 1, or less if a large weight suggests a small unit."""
    if not objective.diagonal.any() or not x.any():
        return 1.0
    roots = np.sqrt(objective.diagonal / objective.scale)
    weighted = norm(roots * x) / norm(x)
    return np.minimum(tol.DRIFT * weighted / (roots + tol.TINY), 1.0) if weighted else 1.0
