"""The state of Newton's method, and the residuals of its two equations."""

import math

from ..._arrays import Array, peak
from ..._loops import axpy, copy, dot, fill
from ..._native import Struct, entry, invoke, jit
from .. import _tolerances as tol
from ..cones import Batch, join, smooth_parts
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


@entry
def _split_exactly(state: Newton) -> None:
    join(state.batches, state.s, state.z, state.v)
    evaluate(state, tol.SMOOTHING_FLOOR)
