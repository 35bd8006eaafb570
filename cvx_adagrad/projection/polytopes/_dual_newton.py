"""Large polyhedra in a diagonal metric, by Newton's method on the rows' multipliers."""

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dposv
from scipy.sparse.linalg import LinearOperator, cg, splu

from ..._arrays import Array, Mask, Matrix, clip, peak
from ...metrics import Diagonal, Metric
from .._route import Memory
from ._polytope import Polytope
from ._ties import nearest_minimiser

# Where the rows factor cheaply, so does the general route's system, and it pays to hand over early.
_STEPS_IF_DIRECT, _STEPS = 100, 2_000
_CG_STEPS = 300


class DualNewton:
    """Given multipliers m, the best point of the box is clip(y - rows' m / weights).

    So all optimality conditions but the rows' own hold by construction. The dual function is
    concave, and projected Newton steps (Bertsekas, 1982) with a line search climb it from any
    start. With sparse rows, nothing dense is formed.
    """

    name = "dual newton"

    def __init__(self, polytope: Polytope) -> None:
        self.polytope, self._squares = polytope, polytope.rows**2
        self._sparse = sp.issparse(polytope.rows)
        self._widths = abs(polytope.rows).sum(axis=1)  # a row's rounding grows with its terms

    def project(self, y: Array, metric: Metric, penalty: float, memory: Memory) -> Array | None:
        if self.polytope.holds(y):
            return y
        if not isinstance(metric, Diagonal):
            return None
        if metric.singular:
            return nearest_minimiser(self, y, metric, memory)
        ease, count = metric.largest / metric.weights, self.polytope.rows.shape[0]
        stiffness = self._squares @ ease  # how fast a row's value falls with its multiplier
        starts = [m for m in (np.zeros(count), memory.get(self.name, ())) if len(m) == count]
        points = [_Point(self.polytope, y, ease, stiffness, m) for m in starts]
        point = max(points, key=lambda start: start.gain_over(points[0]))
        damping, before = 1e-3, np.inf
        for steps in range(_STEPS):
            error = peak(point.residual / self._widths) / (
                max(peak(point.x), 1e-2 * peak(y)) or 1.0
            )
            if error <= 5e-15 or (error <= 5e-13 and 2 * error > before):
                memory[self.name] = point.multipliers
                return point.x
            if steps >= _STEPS_IF_DIRECT and (memory.get("direct") or not self._sparse):
                break
            step = self._newton_step(point, damping * min(max(error, 1e-5), 1.0), error, memory)
            following, length = point.search(step)
            if following is None:
                break
            point, before = following, error
            damping = max(damping / 10, 1e-6) if length == 1 else min(damping * 10, 1e3)
        return None

    def _newton_step(self, point: "_Point", damping: float, error: float, memory: Memory) -> Array:
        """Rows that have come loose give up their multiplier; the others are solved for."""
        active, ease = point.active.nonzero()[0], point.ease * point.free
        step = -point.multipliers
        if not len(active):
            return step
        rows, gap = self.polytope.rows[active], point.residual[active]
        ridge = damping * point.stiffness[active]
        if not self._sparse:
            step[active] = _densely(rows, ease, ridge, gap)
            return step
        # Rows that defeat conjugate gradients mostly form chains or networks, which factor
        # sparsely. One factorisation tells whether they do.
        direct = memory.get("direct")
        if not direct:
            diagonal = (self._squares @ ease)[active] + ridge
            step[active], finished = _iteratively(rows, ease, ridge, gap, diagonal, error)
            direct = direct is None and not finished
        if direct:
            step[active], memory["direct"] = _directly(rows, ease, ridge, gap)
        return step


class _Point:
    """Multipliers, the point that they give, and the slope of the dual function there."""

    def __init__(
        self, polytope: Polytope, y: Array, ease: Array, stiffness: Array, multipliers: Array
    ) -> None:
        self.polytope, self.y, self.ease, self.stiffness = polytope, y, ease, stiffness
        self.multipliers = multipliers
        self.least, self.most = polytope.lower[len(y) :], polytope.upper[len(y) :]
        self.unclipped = y - ease * (multipliers @ polytope.rows)
        self.x = clip(self.unclipped, *polytope.box)
        self.free: Mask = self.x == self.unclipped
        self.values = polytope.rows @ self.x
        # A multiplier keeps to its own side of the row until it has come down to zero.
        low = np.where(multipliers > 0, -np.inf, self.least)
        high = np.where(multipliers < 0, np.inf, self.most)
        self.equal = self.least == self.most
        pushed = self.values + stiffness * multipliers
        wanted = np.where(self.equal, self.most, clip(pushed, low, high))
        self.active: Mask = (wanted != pushed) | self.equal
        self.side = np.sign(np.where(multipliers == 0, pushed - wanted, multipliers))
        self.residual = self.values - wanted

    def gain_over(self, other: "_Point") -> float:
        """The rise in the dual function, from differences, which keep their digits near the top."""
        move = self.x - other.x
        bend = (move / self.ease) @ (move / 2 + other.x - self.unclipped)
        mine, theirs = (point._gaps(other.values) for point in (self, other))
        kept = mine == theirs
        change = self.multipliers - other.multipliers
        rise = np.where(kept, change * mine, self.multipliers * mine - other.multipliers * theirs)
        return float(rise.sum() + bend)

    def _gaps(self, values: Array) -> Array:
        bound = np.where(self.multipliers > 0, self.most, self.least)
        return np.where(self.multipliers == 0, 0.0, values - bound)

    def search(self, step: Array) -> tuple["_Point | None", float]:
        """The first of ever shorter steps that gains."""
        for length in (0.3 ** np.arange(25)).tolist():
            multipliers = self.multipliers + length * step
            multipliers[(multipliers * self.side <= 0) & ~self.equal] = 0
            trial = _Point(self.polytope, self.y, self.ease, self.stiffness, multipliers)
            promised = self.residual @ (multipliers - self.multipliers)
            gains = trial.gain_over(self) > 1e-2 * abs(promised)
            if gains or peak(trial.residual) < 1e-12 * peak(self.y):  # where gains are noise
                return trial, length
        return None, 0.0


def _iteratively(
    rows: Matrix, ease: Array, ridge: Array, gap: Array, diagonal: Array, error: float
) -> tuple[Array, bool]:
    """Solve (rows diag(ease) rows' + diag(ridge)) step = gap, no more finely than is of use."""
    columns, shape = rows.T, (len(gap), len(gap))
    system = LinearOperator(shape, lambda v: rows @ (ease * (columns @ v)) + ridge * v, dtype=float)
    scaling = LinearOperator(shape, lambda v: v / diagonal, dtype=float)
    tolerance, unit = min(max(error, 1e-15 / error), 1e-2), peak(gap) or 1.0
    step, unfinished = cg(system, gap / unit, rtol=tolerance, maxiter=_CG_STEPS, M=scaling)
    return step * unit, not unfinished


def _directly(rows: Matrix, ease: Array, ridge: Array, gap: Array) -> tuple[Array, bool]:
    """The step, and whether the factors stayed sparse."""
    system = (rows @ sp.diags_array(ease) @ rows.T + sp.diags_array(ridge)).tocsc()
    factors = splu(system, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    return factors.solve(gap), factors.nnz <= 20 * system.nnz


def _densely(rows: Array, ease: Array, ridge: Array, gap: Array) -> Array:
    free = ease.nonzero()[0]
    rows = rows.take(free, axis=1)
    system = (rows * ease[free]).dot(rows.T)
    system.flat[:: len(gap) + 1] += ridge
    return dposv(system, gap)[1]
