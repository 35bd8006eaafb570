"""The smoothing Newton method (Qi, Sun and Zhou, 2000). docs/solver.md derives it.

The unknowns are u and v. Each cone splits v into a slack s and a multiplier z = s - v, which lie
inside it and its dual, and are orthogonal in the limit mu = 0. Two equations remain:

    force = P (u - y) + cost + A' z = 0        gap = A u + s - b = 0
"""

import math

from ..._arrays import Array, peak
from ..._loops import axpy, copy, dot, fill, largest
from ..._native import Struct, entry, invoke, jit
from .. import _tolerances as tol
from ..cones import Batch, join, smooth_parts
from . import _system
from ._krylov import Krylov
from ._system import System

# DRIFTED: x is far from the size that it was scaled for. FAINT: x is nearly y, and converging slowly.
RUNNING, CONVERGED, STALLED, DRIFTED, FAINT = range(5)


class Newton(Struct):
    """A scaled problem, and the state of the iteration on it."""

    system: System
    batches: list[Batch]
    krylov: list[Krylov]  # one, if some blocks are matrix-free
    equalities: int
    b: Array
    y: Array
    cost: Array
    weakest: float  # estimates of P's extreme eigenvalues, but for zeros
    strongest: float
    least_reach: float  # the sizes of x between which the scaling suits
    most_reach: float
    zoom: float  # by how much the objective has been magnified since it was scaled
    u: Array
    v: Array
    s: Array
    z: Array
    last_u: Array
    last_v: Array
    dv: Array
    offset: Array  # u - y
    mu: float
    residual: float  # its root mean square
    error: float  # and its largest entry, relative to the iterate
    step: float  # the last change in x
    push: float  # the largest multiplier
    length: float  # the share of Newton's step that was taken
    bound: float  # on the next merit, residual + mu
    best: float  # the least merit so far, and the steps since it
    stalls: int
    brake: float  # the factor by which slow convergence has cut the least regularisation
    most_zoom: float
    reuse: int  # whether the next step keeps the factors of the last
    bold: int
    follows_path: int
    stops_if_faint: int
    thorough: int
    least_mu: float
    steps: int

    def dual_part(self, z: Array) -> Array:
        """A point of the dual cones that is near z if any is. The iterate is lost."""
        self.s[:], self.z[:] = 0, z
        _split_exactly(self)
        return self.z.copy()

    def violation(self, s: Array) -> float:
        """About how far s is from the cones. The iterate is lost."""
        self.s[:], self.z[:] = s, 0
        _split_exactly(self)
        return peak(self.s - s)


@jit
def evaluate(state: Newton, mu: float) -> None:
    """Split v, and find the residuals of both equations."""
    system, v, s, z = state.system, state.v, state.s, state.z
    for i in range(state.equalities):
        s[i], z[i] = 0.0, -v[i]
    signed, slack, push = (
        v[state.equalities : system.linear],
        s[state.equalities :],
        z[state.equalities :],
    )
    for i in range(len(signed)):
        slack[i], push[i] = smooth_parts(signed[i], mu * mu)
    for k in range(len(state.batches)):
        invoke(state.batches[k].split, state.batches[k], mu)
    _find_residuals(state)


@jit
def _find_residuals(state: Newton) -> None:
    system, u, v, s, z = state.system, state.u, state.v, state.s, state.z
    force, gap, offset = system.force, system.gap, state.offset
    starts, columns, values = system.starts, system.columns, system.values
    copy(state.cost, force)
    for j in range(len(offset)):
        offset[j] = u[j] - state.y[j]
    if len(system.hessian):
        for j in range(len(offset)):
            force[j] += dot(system.hessian[j], offset)
    else:
        for j in range(len(offset)):
            force[j] += system.diagonal[j] * offset[j]
    for i in range(len(v)):
        total, multiplier, start, end = s[i] - state.b[i], z[i], starts[i], system.run_ends[i]
        if start < end:
            total += dot(values[start:end], u[columns[start] :])
            axpy(multiplier, values[start:end], force[columns[start] :])
        for p in range(end, starts[i + 1]):
            total += values[p] * u[columns[p]]
            force[columns[p]] += values[p] * multiplier
        gap[i] = total
    fill(gap[len(v) :], 0.0)
    shown, hidden = force[: len(offset)], force[len(offset) :]
    squares = dot(shown, shown) / max(state.zoom, 1.0) ** 2 + dot(hidden, hidden) + dot(gap, gap)
    state.residual = math.sqrt(squares / (len(u) + len(v)))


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


@entry
def _split_exactly(state: Newton) -> None:
    join(state.batches, state.s, state.z, state.v)
    evaluate(state, tol.SMOOTHING_FLOOR)


@entry
def iterate(state: Newton, count: int) -> int:
    """At most `count` more steps. Returns RUNNING, or why it stopped."""
    if state.steps == 0:
        # The start's own s and z give the residual, unless they are far from their cones.
        _find_residuals(state)
        join(state.batches, state.s, state.z, state.v)
        for _ in range(2):
            state.mu = max(tol.FIRST_SMOOTHING * state.residual, state.least_mu)
            evaluate(state, state.mu)
            if tol.FIRST_SMOOTHING * state.residual < 3 * state.mu:
                break
        state.bound, state.stalls, state.brake, state.reuse = 0.0, 0, 1.0, False
        state.best = state.step = state.error = state.push = math.inf
    for _ in range(count):
        # While Newton's method is doing well, it needs less help.
        haste = 0.1 if state.residual < tol.SMOOTHING_RATE * state.bound else 3.0
        aim = min(tol.SMOOTHING_RATE, haste * state.residual) * max(state.residual, state.mu)
        if state.follows_path:
            aim = state.mu * (tol.SMOOTHING_RATE if state.error < state.mu else 1.0)
        aim = max(min(state.mu, aim), state.least_mu)
        if state.reuse:
            aim = state.mu
        _find_direction(state, 1 - aim / state.mu)
        _search_line(state, aim)
        status = _assess(state)
        if status != RUNNING:
            return status
    return RUNNING


@jit
def _find_direction(state: Newton, fall: float) -> None:
    """Newton's step in u and v, while mu falls by this share.

    Linearising s z = mu^2 gives dz = -(z / s) (ds + 2 fall s), and likewise for each cone.
    """
    system, s, z, dv, residual = state.system, state.s, state.z, state.dv, state.residual
    # Proximal terms keep the step finite where u or z is not unique. The one in z limits a row's
    # weight, which must dwarf the strongest curvature, and whose rounding must spare the weakest.
    weakest, strongest = (
        min(state.weakest * state.zoom, 1.0),
        max(state.strongest * state.zoom, 1.0),
    )
    middle = math.sqrt(weakest * strongest)
    share = min(tol.REGULARIZATION_RATE * residual, tol.MOST_REGULARIZATION)
    share = max(share, tol.LEAST_REGULARIZATION * state.brake)
    if state.follows_path:  # where a constraint is on the fence, its curvature is as weak as mu
        share, weakest = (
            tol.REGULARIZATION_RATE * min(residual, state.mu),
            min(weakest, math.sqrt(state.mu)),
        )
    dual_regularization = max(
        min(share / middle, tol.MOST_REGULARIZATION),
        min(tol.STALLED_REGULARIZATION / weakest, tol.SHORT_STEP),
    )
    primal_regularization = share * min(middle, 1.0)
    if (
        state.push < 0.1 * residual and not state.follows_path
    ):  # y is in the set, and u only has to become feasible
        primal_regularization = max(primal_regularization, min(residual, tol.NEAR))

    if not state.reuse:
        fill(system.weights, 1.0)
        for i in range(system.linear):
            system.weights[i] = z[i] / s[i] if i >= state.equalities else math.inf
        for k in range(len(state.batches)):
            if state.batches[k].linearize:
                invoke(state.batches[k].linearize, state.batches[k], state.mu)
        _system.factor(system, dual_regularization, primal_regularization)
    axpy(-2 * fall, s, system.gap)
    axpy(-2 * fall, system.extra, system.gap[len(s) :])
    if len(state.krylov):
        krylov = state.krylov[0]
        krylov.fall, krylov.regularization = fall, dual_regularization
        krylov.tolerance = min(max(residual, tol.NOISE / residual), tol.FORCING)
        invoke(krylov.solve, krylov, state.mu)
    else:
        _system.solve(system)
    ds = system.moved
    for i in range(len(dv)):
        ds[i] = dual_regularization * system.dz[i] - ds[i] - 2 * fall * s[i]
    fill(ds[: state.equalities], 0.0)
    join(state.batches, ds, system.dz, dv)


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


@jit
def _assess(state: Newton) -> int:
    """Decide whether to stop, and adapt the scaling to how the iteration is going."""
    if (
        state.least_mu < state.mu < tol.NEEDLESS_SMOOTHING
        and state.residual < tol.NEARLY_CONVERGED
        and not state.follows_path
    ):
        state.mu = state.least_mu
        evaluate(state, state.mu)
    system, visible, merit = state.system, len(state.y), state.residual + state.mu
    reach, last_step, last_error = largest(state.u[:visible]), state.step, state.error
    size, last_push, push = max(reach, 1.0), state.push, largest(state.z)
    state.push = push
    error = max(
        largest(system.force[:visible]) / max(state.zoom, 1.0), largest(system.force[visible:])
    )
    state.error = error = max(error, largest(system.gap)) / size
    state.step, state.steps = largest(system.du[:visible]) / size, state.steps + 1
    state.stalls = 0 if merit < 0.9 * state.best else state.stalls + 1
    state.best = min(state.best, merit)
    if not merit < math.inf:
        state.error = math.inf
        return STALLED
    if state.mu <= tol.CONVERGED * size:
        # A small residual leaves an error in x of up to cond(P) times as much.
        bound = error * max(state.strongest, 1.0) / state.weakest
        settled = bound <= tol.ROUNDING or not tol.RESIDUAL < state.step < 0.9 * last_step
        if error <= (tol.NOISE if state.thorough else tol.CONVERGED) and settled:
            state.step = min(state.step, bound)
            return CONVERGED
    if (
        error <= tol.NEARLY_CONVERGED
        and state.stalls >= (6 if state.follows_path else 2)
        and merit <= 2 * state.best
    ):
        if state.mu <= tol.CONVERGED * size or error <= tol.RESIDUAL:
            return CONVERGED
    # Once the Jacobian has settled, its factors are good for one more step.
    state.reuse = (
        not state.reuse
        and state.mu <= state.least_mu
        and error * error <= tol.CONVERGED * last_error
    )
    state.reuse &= error < tol.SHORT_STEP * last_error and last_error < tol.SHORT_STEP
    if error < reach < state.least_reach or reach > state.most_reach:
        return DRIFTED
    if error > 0.1 * last_error and error < tol.SHORT_STEP:
        if (
            state.length == 1
            and state.residual * tol.REGULARIZATION_RATE < tol.LEAST_REGULARIZATION
        ):
            state.brake = max(
                state.brake / 10, tol.STALLED_REGULARIZATION / tol.LEAST_REGULARIZATION
            )
        lingering = max(0.2 * last_push, 0.03 * error) < push < min(last_push, tol.SHORT_STEP)
        faint = state.zoom > 1e4 and lingering and largest(state.offset) < tol.NEAR
        if faint and state.stops_if_faint and largest(state.cost) == 0:
            return FAINT
        if (
            lingering
            and error > tol.ROUNDING
            and not state.follows_path
            and state.zoom < state.most_zoom
        ):
            _magnify(state, min(0.1 / push, 1 / tol.SHORT_STEP, state.most_zoom / state.zoom))
    if error > 0.5 * last_error and state.zoom > 1 / tol.ZOOM**2:
        if push > tol.DRIFT**2 * size:
            _magnify(state, tol.DRIFT * size / push)
    if state.stalls % tol.RESMOOTHING == tol.RESMOOTHING - 1 or state.length < tol.SHORT_STEP:
        state.mu = max(state.mu, tol.FIRST_SMOOTHING * state.residual)
        evaluate(state, state.mu)
    return STALLED if state.stalls > tol.PATIENCE or state.steps >= tol.NEWTON_STEPS else RUNNING
