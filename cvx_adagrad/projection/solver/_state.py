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
    graded: int  # whether the system is scaled by these roots of energies
    column_roots: Array
    row_roots: Array
    direct: int  # whether Python solves the linear systems, and whether one is waiting for it
    waiting: int
    aim: float  # the mu of that step, and its regularisations
    dual_regularization: float
    primal_regularization: float
    least_mu: float
    steps: int

    # What follows puts the cones' workspaces at Python's disposal. The iterate is lost.

    def balance(self, magnitudes: Array) -> Array:
        """Those of the curved rows, raised until dividing by them keeps the cones."""
        curved = self.s[self.system.linear :]
        curved[:] = magnitudes
        for batch in self.batches:
            call(batch.balance, batch, 0.0)
        return curved.copy()

    def centred(self, s: Array, z: Array, mu: float) -> tuple[Array, Array]:
        """The pair with the same difference whose product is mu^2. For 0, they need size 1."""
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
    push = z[state.equalities :]
    for i in range(len(signed)):
        slack[i], push[i] = smooth_parts(signed[i], mu * mu)
    for k in range(len(state.batches)):
        invoke(state.batches[k].split, state.batches[k], mu)
    find_residuals(state)


@jit
def find_residuals(state: Newton) -> None:
    system, u, v, s, z = state.system, state.u, state.v, state.s, state.z
    force, gap, offset = system.force, system.gap, state.offset
    starts, columns, values = system.starts, system.columns, system.values
    weigh(state, True)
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
    weigh(state, False)
    shown, hidden = force[: len(offset)], force[len(offset) :]
    squares = dot(shown, shown) / max(state.zoom, 1.0) ** 2 + dot(hidden, hidden) + dot(gap, gap)
    state.residual = math.sqrt(squares / (len(u) + len(v)))


@jit
def weigh(state: Newton, up: bool) -> None:
    """From numbers of size 1 to those of a graded system, or back."""
    system = state.system
    for j in range(len(state.column_roots) if state.graded else 0):
        factor = state.column_roots[j] if up else 1 / state.column_roots[j]
        system.force[j], system.du[j] = factor * system.force[j], factor * system.du[j]
        if j < len(state.u):
            state.u[j] *= factor
        if j < len(state.offset):
            state.offset[j] *= factor
    for i in range(len(state.row_roots) if state.graded else 0):
        factor = state.row_roots[i] if up else 1 / state.row_roots[i]
        system.gap[i], system.dz[i] = factor * system.gap[i], factor * system.dz[i]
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
