"""When Newton's method stops, and how it adapts when it is slow."""

import math

from ..._loops import axpy, largest
from ..._native import jit
from .. import _tolerances as tol
from ..cones import join
from ._state import Newton, evaluate

# DRIFTED: x is far from the size that it was scaled for. FAINT: x is nearly y, and slow to settle.
RUNNING, CONVERGED, STALLED, DRIFTED, FAINT = range(5)


@jit
def assess(state: Newton) -> int:
    """Take note of the step just made."""
    nearly = state.residual < tol.NEARLY_CONVERGED and not state.follows_path
    if nearly and state.least_mu < state.mu < tol.NEEDLESS_SMOOTHING:
        state.mu = state.least_mu
        evaluate(state, state.mu)
    system, visible, merit = state.system, len(state.y), state.residual + state.mu
    last_step, last_error, last_push = state.step, state.error, state.push
    reach, shown = largest(state.u[:visible]), largest(system.force[:visible])
    size = max(reach, 1.0)
    force = max(shown / max(state.zoom, 1.0), largest(system.force[visible:]))
    state.error, state.push = max(force, largest(system.gap)) / size, largest(state.z)
    state.step, state.steps = largest(system.du[:visible]) / size, state.steps + 1
    state.stalls = 0 if merit < tol.PROGRESS * state.best else state.stalls + 1
    state.best = min(state.best, merit)

    if not merit < math.inf:
        state.error = math.inf
        return STALLED
    if _has_converged(state, size, last_step):
        return CONVERGED
    if state.error < reach < state.least_reach or reach > state.most_reach:
        return DRIFTED
    if state.graded and state.push > tol.UNEVEN * size:
        return DRIFTED
    if state.stalls > tol.PATIENCE or state.steps >= tol.NEWTON_STEPS:
        return STALLED
    return _adapt(state, size, last_error, last_push)


@jit
def _has_converged(state: Newton, size: float, last_step: float) -> bool:
    error, smooth = state.error, state.mu > tol.CONVERGED * size
    # A small residual leaves an error in x of up to cond(P) times as much.
    bound = error * max(state.strongest, 1.0) / state.weakest
    settled = bound <= tol.ROUNDING or not tol.RESIDUAL < state.step < tol.PROGRESS * last_step
    if settled and not smooth and error <= (tol.NOISE if state.thorough else tol.CONVERGED):
        state.step = min(state.step, bound)
        return True
    # Or only rounding is left, and this iterate is about the best.
    stuck = state.stalls >= (6 if state.follows_path else 2)
    near = error <= (tol.RESIDUAL if smooth else tol.NEARLY_CONVERGED)
    return stuck and near and state.residual + state.mu <= 2 * state.best


@jit
def _adapt(state: Newton, size: float, last_error: float, last_push: float) -> int:
    error, push, small = state.error, state.push, tol.SHORT_STEP
    # Once the Jacobian has settled, its factors are good for one more step.
    settled = error < small * last_error < small * small and state.mu <= state.least_mu
    state.reuse = settled and error * error <= tol.CONVERGED * last_error and not state.reuse

    if tol.FAST * last_error < error < small:
        if (
            state.length == 1
            and state.residual * tol.REGULARIZATION_RATE < tol.LEAST_REGULARIZATION
        ):
            least = tol.STALLED_REGULARIZATION / tol.LEAST_REGULARIZATION
            state.brake = max(tol.FAST * state.brake, least)
        # Multipliers that are tiny but slow to vanish hardly steer the auxiliary variables.
        if max(tol.SMOOTHING_RATE * last_push, error / tol.DRIFT) < push < min(last_push, small):
            unmoved = largest(state.offset) < tol.NEAR and largest(state.cost) == 0
            if unmoved and state.stops_if_faint and state.zoom > 1 / tol.NEAR:
                return FAINT
            if error > tol.ROUNDING and state.zoom < state.most_zoom and not state.follows_path:
                _magnify(state, min(tol.FAST / push, 1 / small, state.most_zoom / state.zoom))
    if (
        not state.graded
        and 2 * error > last_error
        and push > tol.DRIFT**2 * size
        and state.zoom > 1 / tol.ZOOM**2
    ):
        _magnify(state, tol.DRIFT * size / push)
    if state.stalls % tol.RESMOOTHING == tol.RESMOOTHING - 1 or state.length < small:
        state.mu = max(state.mu, tol.FIRST_SMOOTHING * state.residual)
        evaluate(state, state.mu)
    return RUNNING


@jit
def _magnify(state: Newton, factor: float) -> None:
    """Multiply the objective, and so z and mu^2, to bring z nearer the size of s."""
    system = state.system
    axpy(factor - 1, state.z, state.z)
    join(state.batches, state.s, state.z, state.v)
    for j in range(len(state.u)):
        state.cost[j], system.diagonal[j] = factor * state.cost[j], factor * system.diagonal[j]
    for i in range(len(system.hessian)):
        axpy(factor - 1, system.hessian[i], system.hessian[i])
    state.zoom, state.mu = state.zoom * factor, state.mu * math.sqrt(factor)
    state.best, state.bound, state.push = math.inf, 0.0, factor * state.push
    evaluate(state, state.mu)
