"""The acceptance test for every answer. docs/solver.md derives its measures.

It reads the rows as they were compiled, and measures each against its own terms, as in Oettli and
Prager's backward error. So neither units nor inactive rows can hide an error.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from .._arrays import EPS, Array
from .._loops import axpy, copy, dot, fill, largest
from .._native import Index, Input, Struct, entry, index, invoke, jit, jit_sum
from . import _tolerances as tol
from ._form import ConicForm, run_ends, starts_of
from ._objective import NONE, Answer, Objective
from ._sizes import Sizes, natural_sizes
from ._units import natural_units
from .cones import Batch, join

_SHARED = 4 * EPS / tol.RESIDUAL  # the share of its root's terms that makes up for their rounding
_LEAST = 5e-324  # the least positive float
_SMALL_BLOCK = 5  # entries, past which the rounding of a projection grows with their number
_NOISE = 10  # the rounding error of a sum, in multiples of EPS


class Residuals(NamedTuple):
    """How far a point is from optimal, relative to the size of the data.

    All three are free of the units of x, of H and of each constraint.
    """

    primal: float
    """The violation of the constraints."""
    dual: float
    """The gradient of the Lagrangian."""
    complementarity: float
    """How far the multipliers are from being normal to the constraints at the point."""


# Whether an answer passed; its `Residuals`; the duality gap that they could hide; and that gap's
# share of the squared distance to y, without rounding.
Verdict: TypeAlias = tuple[bool, float, float, float, float, float]


class VerifierWork(Struct):
    starts: Index  # A, by rows
    columns: Index
    run_ends: Index
    equalities: int
    linear: int
    blocks: Index
    batches: list[Batch]
    root: Index  # an auxiliary variable's natural size is `ratio` times that of this entry of x
    ratio: Array
    least_size: float
    nearness: float  # the size of a small set over its distance from the origin; or 1
    least_residual: float  # the rounding of the longest sum, and of the largest block's projection
    short_move: float  # the longest move, relative to x, that the gap need not resolve
    uneven: int  # whether the entries of x have these natural units
    units: Array
    size: Array  # per column: its magnitude, the Lagrangian's gradient, and the gradient's terms
    dual_residual: Array
    dual_terms: Array
    metric_terms: Array  # for a full H on a set with uneven units
    doubtful: Index  # linear rows whose multiplier should be zero, and their slack
    slack: Array
    magnitude: Array  # per curved row: its terms, and the vectors that the batches split
    v: Array
    s: Array
    dual: Array
    primal: float
    complementarity: float
    gap: float
    rounding: float  # the part of the gap that is rounding


class Verifier:
    """Checks answers for forms of one pattern. It serves one caller at a time."""

    def __init__(self, form: ConicForm) -> None:
        (m, n), cones = form.A.shape, form.cones
        magnitude, v, s, z = np.zeros((4, m - cones.linear))
        longest = max(form.visible, *(np.bincount(each).max(initial=1) for each in form.A[:2]))
        block = max((cone.dim for cone in cones.curved), default=0)
        splitting = min(tol.CONVERGED * max(block / _SMALL_BLOCK, 1.0), tol.ROUNDING)
        self.measured: ConicForm | None = None  # the form whose units it knows
        self.work = VerifierWork(
            starts=index(starts := starts_of(form.A.row_counts())),
            run_ends=run_ends(starts, form.A.column),
            columns=index(form.A.column),
            equalities=cones.equalities,
            linear=cones.linear,
            blocks=index(cones.block_starts()),
            batches=cones.batches(v, s, z),
            root=np.zeros(n, np.uint32),
            ratio=np.zeros(n),
            nearness=1.0,
            short_move=tol.CONFIRMED,
            least_residual=splitting + EPS * math.sqrt(longest),
            units=np.empty(form.visible),
            size=np.empty(n),
            dual_residual=np.empty(n),
            dual_terms=np.empty(n),
            metric_terms=np.empty(form.visible),
            doubtful=np.empty(cones.linear, np.uint32),
            slack=np.empty(m),
            magnitude=magnitude,
            v=v,
            s=s,
            dual=z,
        )

    def find_units(self, form: ConicForm) -> Array | None:
        """The natural units of x, if they are uneven. They hold until the next call."""
        if form is not self.measured:
            self.measured, units = form, natural_units(form)
            self.work.units[:], self.work.uneven = (0, False) if units is None else (units, True)
        return self.work.units if self.work.uneven else None

    def relate_sizes(self, sizes: Sizes) -> None:
        """Set the sizes that allow for rounding in auxiliary variables near 0; at first, none."""
        self.work.root[:] = sizes.root
        self.work.nearness = 1 / sizes.distance if sizes.distance > tol.DRIFT else 1.0
        self.work.least_size = sizes.least_size * sizes.variables[: len(self.work.units)].min()
        self.work.ratio[:] = sizes.variables / sizes.variables[sizes.root]

    def judge(
        self, form: ConicForm, objective: Objective, answer: Answer, foreign: bool = False
    ) -> Verdict:
        """Whether the answer is the minimiser to full accuracy; or roughly, if it is `foreign`."""
        work, y, u, gradient = self.work, objective.y, answer.u, NONE
        if objective.weights is NONE:
            assert objective.metric is not None
            gradient = objective.metric.apply(u[: len(y)] - y)
            if work.uneven:
                work.metric_terms[:] = _metric_terms(objective, u[: len(y)], work.units)
        if foreign:
            self.relate_sizes(natural_sizes(form, objective, u, None, work.batches, work.s))
        return judge(
            work, form.A.value, form.b, u, answer.z, y, objective.diagonal, gradient,
            objective.cost, objective.scale, objective.rcond, objective.least_cost,
            -1.0 if foreign else answer.step,
        )  # fmt: skip


@np.errstate(all="ignore")
def _metric_terms(objective: Objective, x: Array, units: Array) -> Array:
    """The terms of each entry of H (x - y), with the rounding that a solve spreads over all.

    On a set with uneven units, the size of the whole of x would excuse errors in the small ones.
    """
    assert objective.metric is not None
    sizes = abs(x) + abs(objective.y)
    sizes += tol.FLOOR * np.minimum(units * (sizes / units).max(), sizes.max())
    terms = abs(objective.metric.array()) / objective.scale @ sizes
    return terms + _SHARED * (terms * (sizes / sizes.max())).max() * (sizes.max() / sizes)


@entry
def judge(
    work: VerifierWork, values: Input, b: Input, u: Input, z: Input, y: Input, weights: Input,
    gradient: Input, cost: Input, scale: float, rcond: float, least_cost: float, step: float,
) -> Verdict:  # fmt: skip
    """The verdict on (u, z). `step` is the answer's last step, or -1 for a named solver's.

    For a full H, `gradient` is H (x - y), and `weights` is H's diagonal if that is uneven.
    """
    floor = 1.0 if step < 0 else tol.FLOOR
    size, dual_residual, terms, visible = work.size, work.dual_residual, work.dual_terms, len(y)
    length, y_norm = max(largest(u[:visible]), work.least_size), largest(y)
    spread = max(length, y_norm, tol.TINY)
    unit = 1 / spread  # of lengths in the gap, which might overflow

    # Each variable's floor, and the objective's gradient with its terms.
    squares = 1.0
    if len(weights):
        for j in range(visible):
            terms[j] = weights[j] / scale
            size[j] = terms[j] * (max(abs(u[j]), abs(y[j])) * unit) ** 2
        # An entry in small units has a weight that makes up for it.
        squares = tol.DRIFT**2 * largest(size[:visible]) or 1.0
        fill(size[:visible], floor * length)
        for j in range(visible if squares < 1 else 0):
            size[j] = floor * min(length, spread * math.sqrt(squares / terms[j]))
    else:
        fill(size[:visible], floor * length)
    if work.uneven:
        _limit_floors(work, u, y, floor)
    if len(gradient):
        for j in range(visible):
            share = math.sqrt(terms[j]) * math.sqrt(squares) / tol.DRIFT if len(weights) else 1.0
            dual_residual[j], terms[j] = gradient[j] / scale, share * spread
        for j in range(visible if work.uneven else 0):
            if work.metric_terms[j] < terms[j]:  # and so not NaN, as at x = y = 0
                terms[j] = work.metric_terms[j]
    else:
        for j in range(visible):
            dual_residual[j] = terms[j] * (u[j] - y[j])
        for j in range(visible):
            rounding = max(terms[j], rcond) * size[j] + floor * least_cost
            terms[j] = terms[j] * (abs(u[j]) + abs(y[j])) + rounding
    # Far from the origin, the terms are mostly that distance, so only their rounding is allowed.
    discount = min(work.nearness + work.least_residual / tol.RESIDUAL, 1.0)
    for j in range(visible if discount < 1 else 0):
        terms[j] = discount * terms[j] + abs(dual_residual[j])
    distance = 0.0  # |x - y|^2 in H
    for j in range(visible):
        distance += dual_residual[j] * ((u[j] - y[j]) * unit)
    # `ratio` is an estimate, so the floors it gives are capped by the answer's own magnitudes.
    root, ratio, most = work.root, work.ratio, floor * max(largest(u[visible:]), length)
    for j in range(visible, len(u)):
        size[j], dual_residual[j], terms[j] = min(size[root[j]] * ratio[j], most), 0.0, 0.0
        if ratio[j]:
            rounding = rcond * discount * size[root[j]] + floor * least_cost
            rounding += _SHARED / discount * terms[root[j]]
            shown = abs(u[j]) * floor / (size[root[j]] * work.nearness + tol.TINY)
            terms[j] = rounding / max(ratio[j], shown / tol.DRIFT)
    for j in range(len(u)):
        size[j] += abs(u[j])
    for j in range(len(cost)):
        dual_residual[j], terms[j] = dual_residual[j] + cost[j], terms[j] + abs(cost[j])
    objective_terms = _weighted_sum(terms, size, unit)
    if least_cost:  # a linear objective: large entries that do not change it must not count
        objective_terms = abs(dot(cost, u)) + least_cost * (work.least_size + y_norm)
        for j in range(visible):
            objective_terms += abs(cost[j]) * min(abs(u[j]), abs(y[j]))
        objective_terms *= unit

    doubts = _judge_rows(work, values, b, u, z, unit)
    if len(work.batches):
        _judge_cones(work, values, z, unit, least_cost > 0)
    # A multiplier that should be zero matters as much as its share of any entry of the gradient.
    for k in range(doubts):
        i, share = work.doubtful[k], 0.0
        if work.slack[i] > work.complementarity:
            for p in range(work.starts[i], work.starts[i + 1]):
                share = max(share, abs(values[p] * z[i]) / (terms[work.columns[p]] + tol.TINY))
            work.complementarity = max(work.complementarity, min(work.slack[i], share))
    partial_gap = work.gap + _weighted_sum(dual_residual[visible:], u[visible:], unit)
    gap = (partial_gap + _weighted_sum(dual_residual[:visible], u, unit)) / (
        objective_terms + tol.TINY
    )
    # Huge auxiliary variables that cancel in a row add rounding, which is bounded separately.
    cancellation = EPS * _weighted_sum(terms[visible:], u[visible:], unit)
    cancellation /= objective_terms + _weighted_sum(terms[:visible], u, unit) + tol.TINY
    # Unless this part of the gap is below the squared distance, y might be in the set.
    gap_share = (
        (partial_gap - _NOISE * work.rounding) / distance if distance > 0 and not len(cost) else 0.0
    )
    for j in range(len(u)):
        dual_residual[j] /= terms[j] + _LEAST
    dual = largest(dual_residual)
    allowed = allowed_in_rows = allowed_gap = tol.NAMED_SOLVER
    if not step < 0:
        allowed = tol.RESIDUAL if step <= tol.SETTLED else tol.ROUNDING
        allowed_gap = tol.CONFIRMED if least_cost else tol.GAP
        allowed_in_rows = min(allowed, tol.RESIDUAL * discount)
    # NaN anywhere reaches the gap.
    passed = gap <= allowed_gap and dual <= allowed
    passed &= cancellation <= tol.CONFIRMED * work.nearness + work.least_residual or step < 0
    passed &= max(work.primal, work.complementarity) <= allowed_in_rows
    # A feasible x is within |x - y| of the projection, so a very short move needs no more proof.
    passed &= gap_share < tol.FLOOR or distance <= work.short_move**2 * objective_terms or step < 0
    return passed, work.primal, dual, work.complementarity, gap, gap_share


@jit
def _limit_floors(work: VerifierWork, u: Input, y: Input, floor: float) -> None:
    """Cap the floors by x's size in natural units, in which the rows' lengths are about 1."""
    extent, units = 0.0, work.units
    for j in range(len(y)):
        extent = max(extent, abs(u[j]) / units[j], min(abs(y[j]) / units[j], 1.0))
    for j in range(len(y)):
        work.size[j] = min(work.size[j], floor * (extent or 1.0) * units[j])


@jit_sum
def _weighted_sum(a: Input, b: Input, unit: float) -> float:
    total = 0.0
    for j in range(len(a)):
        total += abs(a[j]) * abs(b[j] * unit)
    return total


@jit
def _judge_rows(
    work: VerifierWork, values: Input, b: Input, u: Input, z: Input, unit: float
) -> int:
    """Find each row's slack and terms, and add A' z to the gradient. Counts the doubtful rows."""
    starts = work.starts
    ends = work.run_ends
    columns = work.columns
    slack = work.slack
    curved = work.s
    size = work.size
    dual_residual = work.dual_residual
    terms = work.dual_terms
    equalities = work.equalities
    linear = work.linear
    primal, gap, noise, doubts = 0.0, 0.0, 0.0, 0
    for i in range(len(b)):
        s, magnitude, multiplier, start, end = b[i], abs(b[i]), z[i], starts[i], ends[i]
        if start < end:
            value, extent = _dense_row(work, values[start:end], u, columns[start], multiplier)
            s, magnitude = s - value, magnitude + extent
        for p in range(end, starts[i + 1]):
            j, a = columns[p], values[p]
            s, magnitude = s - a * u[j], magnitude + abs(a) * size[j]
            dual_residual[j] = dual_residual[j] + a * multiplier
            terms[j] = terms[j] + abs(a * multiplier)
        if i >= linear:
            slack[i], curved[i - linear] = s, magnitude
            continue
        violation, rounding = abs(s) if i < equalities else -s, EPS * magnitude
        if violation > primal * magnitude:
            primal = violation / magnitude
        gap += abs(multiplier) * (abs(s) * unit)
        noise += abs(multiplier) * (rounding * unit) if starts[i + 1] - start > 1 else 0.0
        if (i >= equalities) & ((multiplier < 0) | ((multiplier > 0) & (s > rounding))):
            work.doubtful[doubts], slack[i] = i, s / magnitude if multiplier > 0 else 1.0
            doubts += 1
    work.primal, work.complementarity, work.gap, work.rounding = primal, 0.0, gap + noise, noise
    return doubts


@jit_sum
def _dense_row(
    work: VerifierWork, row: Input, u: Input, first: int, z: float
) -> tuple[float, float]:
    """A row's value and terms over a run of consecutive columns. Also adds its part of A' z."""
    size = work.size[first:]
    dual_residual = work.dual_residual[first:]
    terms = work.dual_terms[first:]
    u = u[first:]
    value, magnitude = 0.0, 0.0
    for j in range(len(row)):
        value, magnitude = value + row[j] * u[j], magnitude + abs(row[j]) * size[j]
    for j in range(len(row) if z else 0):
        dual_residual[j], terms[j] = dual_residual[j] + row[j] * z, terms[j] + abs(row[j] * z)
    return value, magnitude


@jit
def _judge_cones(work: VerifierWork, values: Input, z: Input, unit: float, is_linear: bool) -> None:
    """Check that s is in the cone and is the projection of s - z, on rows scaled by their terms."""
    starts, columns, terms, blocks = work.starts, work.columns, work.dual_terms, work.blocks
    linear, v, projected, magnitude = work.linear, work.v, work.s, work.magnitude
    slack = work.slack[linear:]
    for k in range(len(work.batches)):
        invoke(work.batches[k].balance, work.batches[k], 0.0)
    copy(projected, magnitude)
    # The entries of one block's multiplier share their rounding.
    for k in range(len(blocks) - 1):
        z_peak, product = 0.0, 0.0
        for i in range(blocks[k], blocks[k + 1]):
            z_peak = max(z_peak, abs(z[i]) * magnitude[i - linear])
            product += z[i] * (slack[i - linear] * unit)
        work.gap += abs(product) + EPS * (z_peak * unit)
        work.rounding += EPS * (z_peak * unit) * (blocks[k + 1] - blocks[k])
        for i in range(blocks[k], blocks[k + 1]):
            rounding = tol.FLOOR * z_peak / magnitude[i - linear]
            for p in range(starts[i], starts[i + 1]):
                terms[columns[p]] += rounding * abs(values[p])
    # Under a linear objective, a z outside its cone adds to the gap in proportion to the terms.
    if is_linear:
        most = tol.TINY
        for i in range(len(v)):
            projected[i], work.dual[i] = 0.0, z[linear + i] * (magnitude[i] * unit)
            most = max(most, abs(work.dual[i]))
        for i in range(len(v)):
            work.dual[i] /= most
        join(work.batches, projected, work.dual, v)
        _split(work)
        work.gap += most * largest(projected)
    # z is measured by its largest share of any entry of the gradient.
    for j in range(len(terms)):
        work.size[j] = 1 / terms[j] if terms[j] > tol.TINY else 0.0
    for k in range(len(blocks) - 1):
        share = 0.0
        for i in range(blocks[k], blocks[k + 1]):
            row = 0.0
            for p in range(starts[i], starts[i + 1]):
                row = max(row, abs(values[p]) * work.size[columns[p]])
            share = max(share, tol.FLOOR * row / magnitude[i - linear])
        for i in range(blocks[k] - linear, blocks[k + 1] - linear):
            slack[i] /= magnitude[i]
            magnitude[i] *= share * z[linear + i]
    join(work.batches, slack, magnitude, v)
    distance = work.complementarity = _distance_to_projection(work)
    if distance > tol.ROUNDING:  # otherwise it will do as a bound on the violation
        fill(magnitude, 0.0)
        join(work.batches, slack, magnitude, v)
        distance = _distance_to_projection(work)
    work.primal, work.gap = max(work.primal, distance), work.gap + 0 * work.complementarity


@jit
def _split(work: VerifierWork) -> None:
    for k in range(len(work.batches)):
        invoke(work.batches[k].split, work.batches[k], tol.SMOOTHING_FLOOR)


@jit
def _distance_to_projection(work: VerifierWork) -> float:
    """The largest difference between the curved rows' slack and the projection of v."""
    _split(work)
    axpy(-1.0, work.slack[work.linear :], work.s)
    return largest(work.s)
