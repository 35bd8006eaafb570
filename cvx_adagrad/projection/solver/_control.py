"""When Newton's method stops, and how it adapts when it is slow."""

import math

from ..._loops import axpy, largest
from ..._native import jit
from .. import _tolerances as tol
from ..cones import join
from ._state import Newton, evaluate

# DRIFTED: x is far from the size that it was scaled for. NEAR_BOUNDARY: x is nearly y, and the
# multipliers are so small that convergence is slow.
RUNNING, CONVERGED, STALLED, DRIFTED, NEAR_BOUNDARY = range(5)


@jit
def assess(state: Newton) -> int:
    """Update the progress measures after a step. Returns RUNNING, or the reason to stop."""
    nearly = state.residual < tol.NEARLY_CONVERGED and not state.follows_path
    if nearly and state.least_mu < state.mu < tol.NEEDLESS_SMOOTHING:
        state.mu = state.least_mu
        evaluate(state, state.mu)
    system, visible, merit = state.system, len(state.y), state.residual + state.mu
    last_step, last_error, last_z_norm = state.step, state.error, state.z_norm
    x_norm, visible_norm = largest(state.u[:visible]), largest(system.dual_residual[:visible])
    size = max(x_norm, 1.0)
    dual_residual = max(
        visible_norm / max(state.objective_scale, 1.0), largest(system.dual_residual[visible:])
    )
    state.error = max(dual_residual, largest(system.primal_residual)) / size
    state.z_norm = largest(state.z)
    state.step, state.steps = largest(system.du[:visible]) / size, state.steps + 1
    state.stalls = 0 if merit < tol.PROGRESS * state.best else state.stalls + 1
    state.best = min(state.best, merit)

    if not merit < math.inf:
        state.error = math.inf
        return STALLED
    if _has_converged(state, size, last_step):
        return CONVERGED
    if state.error < x_norm < state.least_size or x_norm > state.most_size:
        return DRIFTED
    if state.graded and state.z_norm > tol.UNEVEN * size:
        return DRIFTED
    if state.stalls > tol.STALLED_STEPS or state.steps >= tol.NEWTON_STEPS:
        return STALLED
    return _adapt(state, size, last_error, last_z_norm)


@jit
def _has_converged(state: Newton, size: float, last_step: float) -> bool:
    error, smooth = state.error, state.mu > tol.CONVERGED * size
    # A small residual leaves an error in x of up to cond(P) times as much.
    bound = error * max(state.max_curvature, 1.0) / state.min_curvature
    settled = bound <= tol.ROUNDING or not tol.RESIDUAL < state.step < tol.PROGRESS * last_step
    if settled and not smooth and error <= (tol.NOISE if state.thorough else tol.CONVERGED):
        state.step = min(state.step, bound)
        return True
    # Otherwise stop if the residual has stalled at rounding, at about the best iterate so far.
    stuck = state.stalls >= (6 if state.follows_path else 2)
    near = error <= (tol.RESIDUAL if smooth else tol.NEARLY_CONVERGED)
    return stuck and near and state.residual + state.mu <= 2 * state.best


@jit
def _adapt(state: Newton, size: float, last_error: float, last_z_norm: float) -> int:
    """Adjust the regularisation, the objective's scale and mu to the rate of convergence."""
    error, z_norm, small = state.error, state.z_norm, tol.SHORT_STEP
    # Once the Jacobian has settled, its factors are good for one more step.
    settled = error < small * last_error < small * small and state.mu <= state.least_mu
    state.reuse = settled and error * error <= tol.CONVERGED * last_error and not state.reuse

    if tol.FAST * last_error < error < small:
        if (
            state.length == 1
            and state.residual * tol.REGULARIZATION_RATE < tol.LEAST_REGULARIZATION
        ):
            least = tol.STALLED_REGULARIZATION / tol.LEAST_REGULARIZATION
            state.regularization_cut = max(tol.FAST * state.regularization_cut, least)
        # Tiny multipliers that vanish slowly leave the auxiliary variables poorly determined.
        if (
            max(tol.SMOOTHING_RATE * last_z_norm, error / tol.DRIFT)
            < z_norm
            < min(last_z_norm, small)
        ):
            unmoved = largest(state.offset) < tol.NEAR and largest(state.cost) == 0
            if unmoved and state.stops_near_boundary and state.objective_scale > 1 / tol.NEAR:
                return NEAR_BOUNDARY
            if (
                error > tol.ROUNDING
                and state.objective_scale < state.max_objective_scale
                and not state.follows_path
            ):
                _scale_objective(
                    state,
                    min(
                        tol.FAST / z_norm,
                        1 / small,
                        state.max_objective_scale / state.objective_scale,
                    ),
                )
    if (
        not state.graded
        and 2 * error > last_error
        and z_norm > tol.DRIFT**2 * size
        and state.objective_scale > 1 / tol.MAX_OBJECTIVE_SCALE**2
    ):
        _scale_objective(state, tol.DRIFT * size / z_norm)
    if state.stalls % tol.RESMOOTHING == tol.RESMOOTHING - 1 or state.length < small:
        state.mu = max(state.mu, tol.FIRST_SMOOTHING * state.residual)
        evaluate(state, state.mu)
    return RUNNING


@jit
def _scale_objective(state: Newton, factor: float) -> None:
    """Multiply the objective, and so z and mu^2, to bring z nearer the size of s."""
    system = state.system
    axpy(factor - 1, state.z, state.z)
    join(state.batches, state.s, state.z, state.v)
    for j in range(len(state.u)):
        state.cost[j], system.diagonal[j] = factor * state.cost[j], factor * system.diagonal[j]
    for i in range(len(system.hessian)):
        axpy(factor - 1, system.hessian[i], system.hessian[i])
    state.objective_scale, state.mu = state.objective_scale * factor, state.mu * math.sqrt(factor)
    state.best, state.bound, state.z_norm = math.inf, 0.0, factor * state.z_norm
    evaluate(state, state.mu)
