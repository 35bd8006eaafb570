"""The smoothing Newton method (Qi, Sun and Zhou, 2000). docs/solver.md derives it.

The unknowns are u and v. Each cone splits v into a slack s and a multiplier z = s - v, which lie
inside it and its dual, and are orthogonal in the limit mu = 0. Two equations remain:

    dual_residual = P (u - y) + cost + A' z = 0        primal_residual = A u + s - b = 0
"""

import math

from ..._loops import axpy, copy, fill, largest
from ..._native import entry, invoke, jit
from .. import _tolerances as tol
from ..cones import join
from . import _system
from ._control import RUNNING, assess
from ._state import Newton, apply_grading, evaluate, find_residuals, linearize


@entry
def iterate(state: Newton, count: int) -> int:
    """At most `count` more steps. Returns RUNNING, or why it stopped."""
    if state.steps == 0 and not state.waiting:
        _start(state)
    for _ in range(count):
        if not state.waiting:
            _set_up_system(state)
        state.waiting = state.direct and not state.waiting
        if state.waiting:
            return RUNNING
        _find_direction(state)
        _search_line(state, state.target_mu)
        status = assess(state)
        if status != RUNNING:
            return status
    return RUNNING


@jit
def _start(state: Newton) -> None:
    """Set the first mu from the start's residual, and again if splitting v raises that much."""
    find_residuals(state)
    join(state.batches, state.s, state.z, state.v)
    for _ in range(2):
        state.mu = max(tol.FIRST_SMOOTHING * state.residual, state.least_mu)
        evaluate(state, state.mu)
        if tol.FIRST_SMOOTHING * state.residual < tol.QUADRATIC_FACTOR * state.mu:
            break
    state.bound, state.stalls, state.regularization_cut, state.reuse = 0.0, 0, 1.0, False
    state.best = state.step = state.error = state.z_norm = math.inf


@jit
def _next_smoothing(state: Newton) -> float:
    mu, residual = state.mu, state.residual
    if state.reuse or (state.follows_path and state.error >= mu):
        return mu
    if state.follows_path:
        return max(tol.SMOOTHING_RATE * mu, state.least_mu)
    factor = tol.FAST if residual < tol.SMOOTHING_RATE * state.bound else tol.QUADRATIC_FACTOR
    target_mu = min(tol.SMOOTHING_RATE, factor * residual) * max(residual, mu)
    return max(min(mu, target_mu), state.least_mu)


@jit
def _regularization(state: Newton) -> tuple[float, float]:
    """The dual and primal regularisations: proximal terms for where z or u is not unique.

    The dual one caps each row's weight at its inverse. That cap must be far above P's largest
    curvature, while its rounding must stay below the smallest.
    """
    residual, min_curvature = state.residual, min(state.min_curvature * state.objective_scale, 1.0)
    middle = math.sqrt(min_curvature * max(state.max_curvature * state.objective_scale, 1.0))
    share = min(tol.REGULARIZATION_RATE * residual, tol.MOST_REGULARIZATION)
    share = max(share, tol.LEAST_REGULARIZATION * state.regularization_cut)
    if state.follows_path:  # a weakly active constraint has hardly any curvature
        share = tol.REGULARIZATION_RATE * min(residual, state.mu)
        min_curvature = min(min_curvature, math.sqrt(state.mu))
    safe = min(tol.STALLED_REGULARIZATION / min_curvature, tol.SHORT_STEP)
    dual, primal = max(min(share / middle, tol.MOST_REGULARIZATION), safe), share * min(middle, 1.0)
    if state.z_norm < tol.FAST * residual and not state.follows_path:
        primal = max(primal, min(residual, tol.NEAR))  # y is in the set: u need only be feasible
    return dual, primal


@jit
def _set_up_system(state: Newton) -> None:
    """Set up Newton's system in u and v, while mu falls by the share f = `mu_reduction`.

    Linearising s z = mu^2 gives dz = -(z / s) (ds + 2 f s), and likewise for each cone.
    """
    system, state.target_mu = state.system, _next_smoothing(state)
    state.dual_regularization, state.primal_regularization = _regularization(state)
    mu_reduction = 1 - state.target_mu / state.mu
    if not state.reuse or state.direct:
        linearize(state, state.mu)
    axpy(-2 * mu_reduction, state.s, system.primal_residual)
    axpy(-2 * mu_reduction, system.extra, system.primal_residual[len(state.s) :])
    apply_grading(state, True)


@jit
def _find_direction(state: Newton) -> None:
    system = state.system
    s = state.s
    residual = state.residual
    mu_reduction = 1 - state.target_mu / state.mu
    dual_regularization = state.dual_regularization
    if not (state.reuse or state.direct):
        _system.factor(system, dual_regularization, state.primal_regularization)
    if len(state.krylov) and not state.direct:
        krylov = state.krylov[0]
        krylov.mu_reduction, krylov.regularization = mu_reduction, dual_regularization
        krylov.tolerance = min(max(residual, tol.NOISE / residual), tol.FORCING)
        invoke(krylov.solve, krylov, state.mu)
    elif not state.direct:
        _system.solve(system)
    apply_grading(state, False)
    ds = system.moved
    for i in range(len(ds)):
        ds[i] = dual_regularization * system.dz[i] - ds[i] - 2 * mu_reduction * s[i]
    fill(ds[: state.equalities], 0.0)
    join(state.batches, ds, system.dz, state.dv)


@jit
def _search_line(state: Newton, target_mu: float) -> None:
    """Non-monotone backtracking on the merit function, residual + mu."""
    u, v, du, mu, length = state.u, state.v, state.system.du, state.mu, 2.0
    copy(u, state.last_u)
    copy(v, state.last_v)
    state.bound = max(state.residual + mu, tol.MERIT_MEMORY * state.bound)
    # The Maratos effect: even a good step leaves a curved boundary by the square of its length.
    noise = max(tol.NOISE * largest(u), tol.CONVERGED)
    step_norm = max(largest(du[: len(u)]), largest(state.dv))
    allowed = max(min(step_norm, 1.0 if state.aggressive else tol.SHORT_STEP) ** 2, noise)
    for _ in range(tol.BACKTRACKS):
        length /= 2
        for j in range(len(u)):
            u[j] = state.last_u[j] + length * du[j]
        for i in range(len(v)):
            v[i] = state.last_v[i] + length * state.dv[i]
        state.mu = (1 - length) * mu + length * target_mu
        evaluate(state, state.mu)
        enough = (1 - tol.SUFFICIENT_DECREASE * length) * state.bound
        if state.residual + state.mu < max(enough, allowed):
            break
    state.length = length
