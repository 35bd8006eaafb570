"""A polyhedron with auxiliary variables or smooth constraints, by sequential quadratic programs."""

from collections.abc import Sequence

import numpy as np

from ..._arrays import Array, clip, norm, peak
from ...metrics import Metric
from .._route import Memory
from ._curves import Curve
from ._entropy import Entropy, Positivity
from ._pivoting import pivot
from ._polytope import Polytope
from ._program import Certificate, Iterate, Program
from ._route import unit_hessian
from ._ties import nearest_minimiser
from ._workspace import Workspace

_TIE = 1e-6  # the weight on auxiliary variables, relative to the smallest eigenvalue of H
_WEAKEST = 1e-4  # below this share of the largest, that weight would drown in rounding


class Sequential:
    """Replace each curve by its tangent, add its curvature to the metric, solve and repeat.

    From the last round's solution this is Newton's method. Auxiliary variables, which follow the
    first `visible`, are tied lightly to their last values. A point that solves the program built at
    that very point meets the optimality conditions of the true problem, so the test is the same.
    `cost` is linear in all the variables, and is the regulariser. An entropy comes alone.
    """

    def __init__(
        self, polytope: Polytope, curves: Sequence[Curve], visible: int, cost: Array
    ) -> None:
        self.polytope, self.curves, self.cost = polytope, curves, cost
        self._visible, self._lifted = visible, visible < polytope.size
        kinds = ["lifted"] * self._lifted + sorted({curve.name for curve in curves})
        self.name = ", ".join(["active set", *kinds])
        self._entropy = next((curve for curve in curves if isinstance(curve, Entropy)), None)
        self._padded = polytope.with_spare_rows(len(curves))

    def project(self, y: Array, metric: Metric, penalty: float, memory: Memory) -> Array | None:
        if not self._lifted and self.polytope.holds(y) and self._within_curves(y):
            return y
        if metric.singular:
            if not all(curve.takes_ties for curve in self.curves):
                return None
            return nearest_minimiser(self, y, metric, memory, self._is_unique)
        hessian, weakest = unit_hessian(metric)
        if not self._lifted:
            return self._solve(Program(self.polytope, hessian, weakest, y, None), memory)
        if (weakest := metric.smallest / metric.largest) < _WEAKEST:
            return None
        origin = np.append(y, np.zeros(self.polytope.size - len(y)))
        hessian = _padded(hessian, len(origin), _TIE * weakest)
        slope = self.cost * (penalty / metric.largest) if penalty else None
        u = self._solve(Program(self.polytope, hessian, weakest, origin, slope), memory)
        return None if u is None else self._visible_part(u, y)

    @np.errstate(all="ignore")  # a step that overflows fails verification
    def _solve(self, plain: Program, memory: Memory) -> Array | None:
        workspace, count = Workspace.of(memory, self.name, self._padded), len(self.polytope.rows)
        # A price is the multiplier of a curve as written, rather than of its unit tangent.
        prices = memory.pop("prices", ())
        if workspace.last is None or len(prices) != len(self.curves):
            x, multipliers, prices = plain.origin, np.zeros(count), np.zeros(len(self.curves))
        else:
            x, multipliers = workspace.last.x, workspace.last.multipliers[:count]
        guard = Positivity(self._entropy, plain, memory) if self._entropy else None
        moved = np.inf
        for _ in range(30):
            if guard:
                x, multipliers, prices[0] = guard.place(x, multipliers, prices.item(0))
                if not prices[0] > 0:
                    return x if prices[0] == 0 else None
            program, lengths = self._program_at(x, prices, plain)
            step, size = None, norm(x[: self._visible]) or norm(plain.origin)
            if moved <= 1e-6 * size:
                here = Iterate(x, np.concatenate((multipliers, prices * lengths)))
                certificate, stuck = Certificate(program, here), moved <= 1e-10 * size
                if solution := certificate.proven() or certificate.at_rounding():
                    memory["prices"] = prices
                    return solution.x
                if stuck:  # DAQP has no more digits to give
                    step = pivot(program, here, 3)
            if (step := step or workspace.estimate(program)) is None:
                break
            moved, x = norm((step.x - x)[: self._visible]), step.x
            multipliers, prices = step.multipliers[:count], step.multipliers[count:] / lengths
        return None

    def _program_at(self, x: Array, prices: Array, plain: Program) -> tuple[Program, Array]:
        """The program with origin x, and the lengths of the curves' gradients there."""
        offset = x - plain.origin
        offset[self._visible :] = 0
        slope = plain.times(offset) if plain.slope is None else plain.times(offset) + plain.slope
        polytope, hessian, lengths = self._padded, plain.hessian, np.empty(len(self.curves))
        if self.curves:
            polytope = Polytope(polytope.rows.copy(), polytope.lower, polytope.upper.copy())
        for i, curve in enumerate(self.curves, -len(self.curves)):
            value, gradient, curvature = curve.model(x)
            lengths[i] = length = norm(gradient) or 1.0
            polytope.rows[i], polytope.upper[i] = (
                gradient / length,
                (gradient.dot(x) - value) / length,
            )
            if prices[i] > 0:
                hessian = _add(hessian, prices[i] * curvature)
        mixed = hessian.ndim > plain.hessian.ndim and not self._lifted
        weakest = plain.hessian.min() if mixed else plain.weakest
        return Program(polytope, hessian, weakest, x, slope), lengths

    def _within_curves(self, x: Array) -> bool:
        return all(curve.holds(x) for curve in self.curves)

    def _is_unique(self, memory: Memory) -> bool:
        """If a strictly convex constraint pushed on the last answer, nothing ties with it."""
        last = Workspace.of(memory, self.name, self._padded).last
        if last is None or "prices" not in memory:
            return False
        pushes = last.multipliers[len(self.polytope.rows) :] > 1e-6 * norm(last.x)
        return any(push and curve.strict for push, curve in zip(pushes, self.curves, strict=True))

    def _visible_part(self, u: Array, y: Array) -> Array | None:
        """A member comes back unmoved, and zeros that an l1 term makes are exact."""
        x = u[: len(y)]
        if norm(u) > 1e3 * max(norm(x), norm(y)):  # in other units, so the test was too lax
            return None
        noise = 2e-14 * norm(x)
        x = y if peak(x - y) <= noise else x * (abs(x) > noise)
        return clip(x, self.polytope.lower[: len(x)], self.polytope.upper[: len(x)])


def _padded(hessian: Array, size: int, weight: float) -> Array:
    padded = np.full(size, weight) if hessian.ndim == 1 else np.diag(np.full(size, weight))
    padded[(slice(len(hessian)),) * hessian.ndim] = hessian
    return padded


def _add(first: Array, second: Array) -> Array:
    """The sum of two symmetric matrices, either of which may be given by its diagonal."""
    if first.ndim == second.ndim:
        return first + second
    matrix, diagonal = (first.copy(), second) if first.ndim == 2 else (second, first)
    matrix.ravel()[:: len(diagonal) + 1] += diagonal
    return matrix
