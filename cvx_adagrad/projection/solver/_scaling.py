"""Scale a compiled problem to size 1 for Newton's method, and unscale its iterate."""

import math

from ..._arrays import Array
from ..._loops import dot, fill, largest, norm
from ..._native import Index, Input, InputTable, Struct, entry
from .. import _tolerances as tol
from ._state import Newton, evaluate


class Scaling(Struct):
    """u = origin + length * columns * scaled u; a scaled slack is rows * slack / length."""

    origin: Array
    length: float
    sizes: Array  # of the variables over `length`, and the entry of x that each one's size follows
    root: Index
    # Of the curved rows, over `length`. Dividing the rows by them keeps each cone.
    magnitudes: Array
    blocks: Index
    bounds: Index  # the rows that bound one variable
    follows_metric: int  # whether the columns are also scaled to give P a unit diagonal
    auxiliary_size: float  # the last answer's largest auxiliary variable, over its size
    columns: Array
    rows: Array
    objective_unit: float  # the objective is divided by objective_unit * length^2


@entry
def scale(
    state: Newton, scaling: Scaling, values: Input, b: Input, y: Input, weights: Input,
    hessian: InputTable, cost: Input, largest_weight: float, rcond: float, scaled_rcond: float,
    singular: int, u: Input, z: Input,
) -> None:  # fmt: skip
    """Load the problem, with the start (u, z). H is `weights` or `hessian`."""
    system, sizes, length = state.system, scaling.sizes, scaling.length
    starts, indices, scaled = system.starts, system.columns, system.values
    columns, rows, diagonal, visible = scaling.columns, scaling.rows, system.diagonal, len(y)
    system.regularized, rcond = 0 if singular else visible, rcond or 1.0
    total, count, offset = 0.0, 0, state.offset
    for j in range(visible):
        diagonal[j] = (hessian[j, j] if len(hessian) else weights[j]) / largest_weight
        total += diagonal[j] * sizes[j] * sizes[j]
        count += diagonal[j] > 0
    objective_unit = total / max(count, 1)
    for j in range(visible):
        follows = scaling.follows_metric and diagonal[j] > 0
        columns[j] = (
            min(math.sqrt(objective_unit / diagonal[j]), 1 / tol.NOISE) if follows else sizes[j]
        )
    for j in range(visible, len(u)):
        columns[j] = sizes[j] * columns[scaling.root[j]] / sizes[scaling.root[j]]
    fill(state.cost, 0.0)
    for j in range(len(cost)):
        state.cost[j] = cost[j] * columns[j] / length
    for j in range(len(u)):
        state.u[j] = u[j] / (length * columns[j])
    for j in range(visible):
        diagonal[j] *= columns[j] * columns[j]
        state.y[j] = y[j] / (length * columns[j])
        offset[j] = diagonal[j] * (state.u[j] - state.y[j])
    # If y is far away, scale the objective down, so that the multipliers have size 1 too.
    steepness = math.hypot(norm(offset), norm(state.cost)) / math.sqrt(visible)
    state.max_curvature = objective_unit / max(objective_unit, steepness) if count else 1.0
    state.min_curvature = state.max_curvature * (scaled_rcond if scaling.follows_metric else rcond)
    if state.max_curvature < tol.NOISE:  # y is so far away that the objective is linear
        system.regularized, state.min_curvature, state.max_curvature = 0, 1.0, 1.0
    state.max_objective_scale = (
        1.0 if singular else min(tol.MAX_OBJECTIVE_SCALE / rcond, tol.MAX_OBJECTIVE_SCALE**2)
    )
    state.objective_scale = (
        min(
            max(tol.FLOOR * state.max_curvature / state.min_curvature, 1.0),
            state.max_objective_scale,
        )
        if state.aggressive
        else 1.0
    )
    scaling.objective_unit = max(objective_unit, steepness, tol.TINY)
    objective_unit = scaling.objective_unit / state.objective_scale
    for j in range(len(u)):
        state.cost[j] /= objective_unit
    for j in range(visible):
        diagonal[j] /= objective_unit
    for i in range(len(hessian)):
        factor, inverse = columns[i] / objective_unit, 1 / max(largest_weight, tol.TINY)
        for j in range(visible):
            system.hessian[i, j] = hessian[i, j] * inverse * columns[j] * factor

    # Rows get length 1, and a curved block's rows have that on average.
    linear, blocks = system.linear, scaling.blocks
    for i in range(len(b)):
        slack, squares, start, end = b[i] / length, 0.0, starts[i], system.run_ends[i]
        if start < end:
            run, source, factors = scaled[start:end], values[start:], columns[indices[start] :]
            for p in range(len(run)):
                run[p] = source[p] * factors[p]
            slack, squares = slack - dot(run, state.u[indices[start] :]), dot(run, run)
        for p in range(end, starts[i + 1]):
            scaled[p] = values[p] * columns[indices[p]]
            slack, squares = slack - scaled[p] * state.u[indices[p]], squares + scaled[p] ** 2
        state.v[i], rows[i] = slack, math.sqrt(squares)
        if i < linear:
            extent = max(rows[i], slack / tol.LOOSE if i >= state.equalities else 0.0)
            rows[i] = 1 / extent if extent else 1.0
    for k in range(len(blocks) - 1):
        total, count = 0.0, 0
        for i in range(blocks[k], blocks[k + 1]):
            total += (rows[i] / scaling.magnitudes[i - linear]) ** 2
            count += rows[i] > 0
        extent = max(math.sqrt(total / max(count, 1)), 1 / (tol.LOOSE * math.sqrt(max(count, 1))))
        for i in range(blocks[k], blocks[k + 1]):
            rows[i] = 1 / (extent * scaling.magnitudes[i - linear])
    for i in range(len(b)):
        factor = rows[i]
        for p in range(starts[i], starts[i + 1]):
            scaled[p] *= factor
        state.b[i] = b[i] / length * rows[i]
        state.s[i] = state.v[i] * rows[i] if i >= state.equalities else 0.0
        state.z[i] = z[i] / (length * objective_unit * rows[i])
        state.v[i] = state.s[i] - state.z[i]
    state.steps = state.waiting = 0
    state.least_mu = tol.LEAST_SMOOTHING * (tol.NEEDLESS_SMOOTHING if state.thorough else 1.0)


@entry
def unscale(
    state: Newton, scaling: Scaling, values: Input, b: Input, y: Input, u: Array, z: Array
) -> tuple[bool, float, float, float]:
    """Write the iterate to u and z in the original units. Near a solution, clean up rounding.

    Returns whether x differs from y, the size of x, and the state's last step and error.
    """
    system, visible, length = state.system, len(y), scaling.length
    size = max(largest(state.u[:visible]), 1.0)
    finished = state.error <= tol.NEARLY_CONVERGED
    if finished and state.mu > state.least_mu:
        evaluate(state, state.least_mu)
    zero = tol.NOISE if state.thorough else tol.CONVERGED
    unmoved = finished and largest(state.cost) == 0
    for j in range(len(u)):
        unit = scaling.columns[j] * length
        u[j] = scaling.origin[j] + state.u[j] * unit
        u[j] = 0.0 if abs(u[j]) <= zero * unit else u[j]
    for j in range(visible):
        moved = abs(state.offset[j]) * max(scaling.columns[j] / scaling.sizes[j], 1.0)
        unmoved = unmoved and moved <= (0.0 if state.thorough else tol.UNMOVED) + tol.NOISE * size
    for i in range(len(z)):
        slack = finished and state.equalities <= i < system.linear and state.v[i] >= 0
        negligible = unmoved or slack or abs(state.z[i]) <= state.least_mu * tol.NEEDLESS_SMOOTHING
        z[i] = (
            0.0
            if negligible
            else state.z[i]
            * scaling.rows[i]
            * scaling.objective_unit
            * length
            / state.objective_scale
        )
    for j in range(visible if unmoved else 0):
        u[j] = y[j]
    for k in range(len(scaling.bounds) if finished else 0):
        i = scaling.bounds[k]
        j, a = system.columns[system.starts[i]], values[system.starts[i]]
        held = i < state.equalities or (i < system.linear and z[i] > 0)
        if a and (held or a * u[j] > b[i]):
            u[j] = b[i] / a + 0.0
    x_norm = 0.0
    for j in range(visible):
        x_norm = max(x_norm, abs(u[j] - scaling.origin[j]) / scaling.sizes[j])
    scaling.auxiliary_size = 0.0
    for j in range(visible, len(u)):
        scaling.auxiliary_size = max(
            scaling.auxiliary_size, abs(u[j]) / (scaling.sizes[j] * length)
        )
    return not unmoved, x_norm, state.step, state.error
