"""A polyhedron with one smooth constraint, by sequential quadratic programming."""

import numpy as np

from ..._arrays import EPS, Array, norm
from ...metrics import Metric
from .._route import Memory
from ._curves import Curve
from ._pivoting import pivot
from ._polytope import Polytope
from ._program import Certificate, Iterate, Program
from ._route import unit_hessian
from ._ties import nearest_minimiser
from ._workspace import Workspace


class Sequential:
    """Replace the curve by its tangent, add its curvature to the metric, solve and repeat.

    From the last round's solution this is Newton's method. A point that solves the program built at
    that very point meets the optimality conditions of the true problem, so the test is the same.
    """

    def __init__(self, polytope: Polytope, curve: Curve) -> None:
        self.name = f"active set, {curve.name}"
        self.polytope, self.curve = polytope, curve
        self._padded = polytope.with_spare_row()

    def project(self, y: Array, metric: Metric, penalty: float, memory: Memory) -> Array | None:
        if self.polytope.holds(y) and self._holds(y):
            return y
        if metric.singular:
            return nearest_minimiser(self, y, metric, memory, self._is_unique)
        with np.errstate(all="ignore"):  # a step that overflows fails verification
            plain = Program(self.polytope, *unit_hessian(metric), y, None)
            return self._solve(plain, memory)

    def _solve(self, plain: Program, memory: Memory) -> Array | None:
        workspace = Workspace.of(memory, self.name, self._padded)
        # The price is the curve's multiplier. While it is 0, the curve may not bind at all.
        price, binds, moved = memory.pop("price", 0.0), False, np.inf
        if workspace.last is None:
            price = 0.0
        else:
            x, multipliers = workspace.last.x, workspace.last.multipliers[:-1]
        former, before = price, None
        for _ in range(30):
            if price <= 0 and not binds:
                relaxed = Workspace.of(memory, "relaxed", self.polytope).solve(plain)
                if relaxed is None or self._holds(relaxed.x):
                    return None if relaxed is None else relaxed.x
                (x, multipliers), binds = relaxed, True
            if price <= 0:
                price = former / 10 or self._first_price(plain, x)
            if self.curve.positive:
                if before is None or former / 3 < price < 3 * former:
                    x = self.curve.settle(x, plain.force(x, multipliers), plain.diagonal, price)
                else:  # the multipliers are still too rough for that
                    x = np.maximum(x, before / 10)
            value, gradient, curvature = self.curve.model(x)
            length = norm(gradient)
            if not 0 < length < np.inf:
                break
            tangent = self._tangent(x, value / length, gradient / length)
            program = _bent(plain, tangent, x, price * curvature)
            step, size = None, norm(x)
            if moved <= 1e-6 * size:
                here = Iterate(x, np.append(multipliers, price * length))
                certificate, stuck = Certificate(program, here), moved <= 1e-10 * size
                if solution := certificate.proven() or (stuck and certificate.at_rounding()):
                    memory["price"] = price
                    return solution.x
                if stuck:  # DAQP has no more digits to give
                    step = pivot(program, here, 3)
            if (step := step or workspace.estimate(program)) is None:
                break
            moved, before, x, multipliers = norm(step.x - x), x, step.x, step.multipliers[:-1]
            former, price = price, step.multipliers.item(-1) / length
        return None

    def _is_unique(self, memory: Memory) -> bool:
        """If a strictly convex constraint pushed on the last answer, nothing ties with it."""
        last = Workspace.of(memory, self.name, self._padded).last
        if last is None or "price" not in memory:
            return False
        return last.multipliers.item(-1) > 1e-6 * norm(last.x) and self.curve.strict

    def _holds(self, x: Array) -> bool:
        return self.curve.value(x) <= 4 * EPS * abs(self.curve.bound)

    def _first_price(self, plain: Program, x: Array) -> float:
        """A multiplier at which the curve bends a tenth as much as the objective."""
        curvature = self.curve.model(np.full(len(x), abs(x).mean()))[2]
        bend = curvature.sum() if curvature.ndim == 1 else curvature.trace()
        return 0.1 * float(plain.diagonal.sum() / bend)

    def _tangent(self, x: Array, excess: float, normal: Array) -> Polytope:
        rows, upper = self._padded.rows.copy(), self._padded.upper.copy()
        rows[-1], upper[-1] = normal, normal.dot(x) - excess
        return Polytope(rows, self._padded.lower, upper)


def _bent(plain: Program, tangent: Polytope, x: Array, curvature: Array) -> Program:
    """The plain objective on the tangent polytope, with more curvature about x."""
    hessian = _add(plain.hessian, curvature)
    weakest = plain.weakest if hessian.ndim == plain.hessian.ndim else plain.hessian.min()
    return Program(tangent, hessian, weakest, x, plain.times(x - plain.origin))


def _add(first: Array, second: Array) -> Array:
    """The sum of two symmetric matrices, either of which may be given by its diagonal."""
    if first.ndim == second.ndim:
        return first + second
    matrix, diagonal = (first.copy(), second) if first.ndim == 2 else (second, first)
    matrix.ravel()[:: len(diagonal) + 1] += diagonal
    return matrix
