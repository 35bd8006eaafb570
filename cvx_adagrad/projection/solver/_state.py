"""The state of Newton's method, and the residuals of its two equations."""

import math

from ..._arrays import Array
from ..._loops import axpy, copy, dot, fill
from ..._native import Struct, entry, invoke, jit
from .. import _tolerances as tol
from ..cones import Batch, Product, call, join, smooth_parts
from ._krylov import Krylov
from ._system import System


class Newton(Struct):
    """A scaled problem, and the state of the iteration on it."""

    system: System
    batches: list[Batch]
    krylov: list[Krylov]  # one, if some blocks are matrix-free
    equalities: int
    b: Array
    y: Array
    cost: Array
    min_curvature: float  # estimates of P's extreme non-zero eigenvalues
    max_curvature: float
    least_size: float  # the range of sizes of x for which the scaling is valid
    most_size: float
    objective_scale: float  # the factor applied to the objective since it was first scaled
    u: Array
    v: Array
    s: Array
    z: Array
    last_u: Array
    last_v: Array
    dv: Array
    offset: Array  # u - y
    mu: float
    residual: float  # the root mean square of both residuals
    error: float  # their largest entry, relative to the iterate
    step: float  # the last change in x
    z_norm: float  # the largest multiplier
    length: float  # the share of Newton's step that was taken
    bound: float  # on the next merit, residual + mu
    best: float  # the least merit so far, and the steps since it
    stalls: int
    regularization_cut: float  # the factor on the least regularisation, after slow convergence
    max_objective_scale: float
    reuse: int  # whether the next step keeps the factors of the last
    aggressive: int
    follows_path: int
    stops_near_boundary: int
    thorough: int
    graded: int  # whether the system is scaled by the next two; see `_grading.py`
    column_roots: Array
    row_roots: Array
    direct: int  # whether Python solves the linear systems, and whether one is waiting for it
    waiting: int
    target_mu: float  # the next step's mu and regularisations
    dual_regularization: float
    primal_regularization: float
    least_mu: float
    steps: int

    # These methods lend the cones' workspaces to Python. They overwrite the iterate.

    def balance(self, magnitudes: Array) -> Array:
        """The curved rows' magnitudes, raised until dividing the rows by them keeps the cones."""
        curved = self.s[self.system.linear :]
        curved[:] = magnitudes
        for batch in self.batches:
            call(batch.balance, batch, 0.0)
        return curved.copy()

    def centred(self, s: Array, z: Array, mu: float) -> tuple[Array, Array]:
        """The pair with difference s - z and product mu^2. For mu = 0, s and z must have size 1."""
        scale = tol.UNIT_MU / mu if mu else 1.0
        self.s[:], self.z[:] = s * scale, z * scale
        _split(self, tol.UNIT_MU if mu else tol.SMOOTHING_FLOOR)
        return self.s / scale, self.z / scale

    def linearize(self) -> None:
        """Set the system's directions and weights at the last centred pair."""
        _linearize(self, tol.UNIT_MU)

    def holds(self, v: Array, rounding: Array, cones: Product, dual: bool = False) -> bool:
        """Whether the curved rows of v are in their cones, or in the duals, up to `rounding`."""
        unit = cones.block_peaks(v) + rounding
        pair = (0 * v, v / unit) if dual else (v / unit, 0 * v)
        outside = abs(self.centred(*pair, 0.0)[not dual])
        return bool((outside <= rounding / unit + tol.CONVERGED)[cones.linear :].all())


@jit
def evaluate(state: Newton, mu: float) -> None:
    """Split v, and find the residuals of both equations."""
    system, v, s, z = state.system, state.v, state.s, state.z
    for i in range(state.equalities):
        s[i], z[i] = 0.0, -v[i]
    signed = v[state.equalities : system.linear]
    slack = s[state.equalities :]
    multiplier = z[state.equalities :]
    for i in range(len(signed)):
        slack[i], multiplier[i] = smooth_parts(signed[i], mu * mu)
    for k in range(len(state.batches)):
        invoke(state.batches[k].split, state.batches[k], mu)
    find_residuals(state)


@jit
def find_residuals(state: Newton) -> None:
    system, u, v, s, z = state.system, state.u, state.v, state.s, state.z
    dual_residual = system.dual_residual
    primal_residual = system.primal_residual
    offset = state.offset
    starts, columns, values = system.starts, system.columns, system.values
    apply_grading(state, True)
    copy(state.cost, dual_residual)
    for j in range(len(offset)):
        offset[j] = u[j] - state.y[j]
    if len(system.hessian):
        for j in range(len(offset)):
            dual_residual[j] += dot(system.hessian[j], offset)
    else:
        for j in range(len(offset)):
            dual_residual[j] += system.diagonal[j] * offset[j]
    for i in range(len(v)):
        total, multiplier, start, end = s[i] - state.b[i], z[i], starts[i], system.run_ends[i]
        if start < end:
            total += dot(values[start:end], u[columns[start] :])
            axpy(multiplier, values[start:end], dual_residual[columns[start] :])
        for p in range(end, starts[i + 1]):
            total += values[p] * u[columns[p]]
            dual_residual[columns[p]] += values[p] * multiplier
        primal_residual[i] = total
    fill(primal_residual[len(v) :], 0.0)
    apply_grading(state, False)
    visible, auxiliary = dual_residual[: len(offset)], dual_residual[len(offset) :]
    squares = (
        dot(visible, visible) / max(state.objective_scale, 1.0) ** 2
        + dot(auxiliary, auxiliary)
        + dot(primal_residual, primal_residual)
    )
    state.residual = math.sqrt(squares / (len(u) + len(v)))


@jit
def apply_grading(state: Newton, up: bool) -> None:
    """Scale the vectors from size 1 to the graded system if `up`, and back otherwise."""
    system = state.system
    for j in range(len(state.column_roots) if state.graded else 0):
        factor = state.column_roots[j] if up else 1 / state.column_roots[j]
        system.dual_residual[j] = factor * system.dual_residual[j]
        system.du[j] = factor * system.du[j]
        if j < len(state.u):
            state.u[j] *= factor
        if j < len(state.offset):
            state.offset[j] *= factor
    for i in range(len(state.row_roots) if state.graded else 0):
        factor = state.row_roots[i] if up else 1 / state.row_roots[i]
        system.primal_residual[i] = factor * system.primal_residual[i]
        system.dz[i] = factor * system.dz[i]
        if i < len(state.s):
            state.s[i], state.z[i] = factor * state.s[i], factor * state.z[i]
            system.moved[i] *= factor


@jit
def linearize(state: Newton, mu: float) -> None:
    system = state.system
    fill(system.weights, 1.0)
    for i in range(system.linear):
        system.weights[i] = state.z[i] / state.s[i] if i >= state.equalities else math.inf
    for k in range(len(state.batches)):
        if state.batches[k].linearize:
            invoke(state.batches[k].linearize, state.batches[k], mu)


@entry
def _linearize(state: Newton, mu: float) -> None:
    linearize(state, mu)


@entry
def _split(state: Newton, mu: float) -> None:
    join(state.batches, state.s, state.z, state.v)
    evaluate(state, mu)
