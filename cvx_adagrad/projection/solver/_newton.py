"""The smoothing Newton method (Qi, Sun and Zhou, 2000). docs/solver.md derives it.

The unknowns are u and v. Each cone splits v into a slack s and a multiplier z = s - v, which lie
inside it and its dual, and are orthogonal in the limit mu = 0. Two equations remain:

    force = P (u - y) + cost + A' z = 0        gap = A u + s - b = 0
"""

import math

from ..._loops import axpy, copy, fill, largest
from ..._native import entry, invoke, jit
from .. import _tolerances as tol
from ..cones import join
from . import _system
from ._control import RUNNING, assess
from ._state import Newton, evaluate, find_residuals, linearize, weigh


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
        _search_line(state, state.aim)
        status = assess(state)
        if status != RUNNING:
            return status
    return RUNNING


@jit
def _start(state: Newton) -> None:
    """The start's own s and z give the residual, unless they are far from their cones."""
    find_residuals(state)
    join(state.batches, state.s, state.z, state.v)
    for _ in range(2):
        state.mu = max(tol.FIRST_SMOOTHING * state.residual, state.least_mu)
        evaluate(state, state.mu)
        if tol.FIRST_SMOOTHING * state.residual < tol.CAUTION * state.mu:
            break
    state.bound, state.stalls, state.brake, state.reuse = 0.0, 0, 1.0, False
    state.best = state.step = state.error = state.push = math.inf


@jit
def _next_smoothing(state: Newton) -> float:
    mu, residual = state.mu, state.residual
    if state.reuse or (state.follows_path and state.error >= mu):
        return mu
    if state.follows_path:
        return max(tol.SMOOTHING_RATE * mu, state.least_mu)
    caution = tol.FAST if residual < tol.SMOOTHING_RATE * state.bound else tol.CAUTION
    aim = min(tol.SMOOTHING_RATE, caution * residual) * max(residual, mu)
    return max(min(mu, aim), state.least_mu)


@jit
def _regularization(state: Newton) -> tuple[float, float]:
    """The weights of the proximal terms in z and in u, for where these are not unique.

    That in z limits a row's weight, which must dwarf the strongest curvature, and whose rounding
    must spare the weakest.
    """
    residual, weakest = state.residual, min(state.weakest * state.zoom, 1.0)
    middle = math.sqrt(weakest * max(state.strongest * state.zoom, 1.0))
    share = min(tol.REGULARIZATION_RATE * residual, tol.MOST_REGULARIZATION)
    share = max(share, tol.LEAST_REGULARIZATION * state.brake)
    if state.follows_path:  # a constraint on the fence has hardly any curvature
        share = tol.REGULARIZATION_RATE * min(residual, state.mu)
        weakest = min(weakest, math.sqrt(state.mu))
    safe = min(tol.STALLED_REGULARIZATION / weakest, tol.SHORT_STEP)
    dual, primal = max(min(share / middle, tol.MOST_REGULARIZATION), safe), share * min(middle, 1.0)
    if state.push < tol.FAST * residual and not state.follows_path:
        primal = max(primal, min(residual, tol.NEAR))  # y is a member: u need only be feasible
    return dual, primal


@jit
def _set_up_system(state: Newton) -> None:
    """For Newton's step in u and v, while mu falls by some share.

    Linearising s z = mu^2 gives dz = -(z / s) (ds + 2 fall s), and likewise for each cone.
    """
    system, state.aim = state.system, _next_smoothing(state)
    state.dual_regularization, state.primal_regularization = _regularization(state)
    fall = 1 - state.aim / state.mu
    if not state.reuse or state.direct:
        linearize(state, state.mu)
    axpy(-2 * fall, state.s, system.gap)
    axpy(-2 * fall, system.extra, system.gap[len(state.s) :])
    weigh(state, True)


@jit
def _find_direction(state: Newton) -> None:
    system, s, residual, fall = state.system, state.s, state.residual, 1 - state.aim / state.mu
    dual_regularization = state.dual_regularization
    if not (state.reuse or state.direct):
        _system.factor(system, dual_regularization, state.primal_regularization)
    if len(state.krylov) and not state.direct:
        krylov = state.krylov[0]
        krylov.fall, krylov.regularization = fall, dual_regularization
        krylov.tolerance = min(max(residual, tol.NOISE / residual), tol.FORCING)
        invoke(krylov.solve, krylov, state.mu)
    elif not state.direct:
        _system.solve(system)
    weigh(state, False)
    ds = system.moved
    for i in range(len(ds)):
        ds[i] = dual_regularization * system.dz[i] - ds[i] - 2 * fall * s[i]
    fill(ds[: state.equalities], 0.0)
    join(state.batches, ds, system.dz, state.dv)


@jit
def _search_line(state: Newton, aim: float) -> None:
    """Backtrack on the merit, residual + mu, allowing it to rise for a while."""
    u, v, du, mu, length = state.u, state.v, state.system.du, state.mu, 2.0
    copy(u, state.last_u)
    copy(v, state.last_v)
    state.bound = max(state.residual + mu, tol.MERIT_MEMORY * state.bound)
    # A short step along a curved boundary leaves it by its square, however right it is.
    noise = max(tol.NOISE * largest(u), tol.CONVERGED)
    stride = max(largest(du[: len(u)]), largest(state.dv))
    excused = max(min(stride, 1.0 if state.bold else tol.SHORT_STEP) ** 2, noise)
    for _ in range(tol.BACKTRACKS):
        length /= 2
        for j in range(len(u)):
            u[j] = state.last_u[j] + length * du[j]
        for i in range(len(v)):
            v[i] = state.last_v[i] + length * state.dv[i]
        state.mu = (1 - length) * mu + length * aim
        evaluate(state, state.mu)
        enough = (1 - tol.SUFFICIENT_DECREASE * length) * state.bound
        if state.residual + state.mu < max(enough, excused):
            break
    state.length = length
