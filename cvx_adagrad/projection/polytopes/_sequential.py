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
        if curve.positive:
            lower = self._padded.box[0]
            lower[lower <= 0] = -np.inf

    def project(self, y: Array, metric: Metric, penalty: float, memory: Memory) -> Array | None:
        if self.polytope.holds(y) and self._holds(y):
            return y
        if metric.singular:
            return None
        with np.errstate(all="ignore"):  # a step that overflows fails verification
            plain = Program(self.polytope, *unit_hessian(metric), y, None)
            return self._solve(plain, memory)

    def _solve(self, plain: Program, memory: Memory) -> Array | None:
        workspace = Workspace.of(memory, self.name, self._padded)
        price, binds = memory.pop("price", 0.0), False
        if workspace.last is None:
            price = 0.0
        else:
            x, multipliers = workspace.last.x, workspace.last.multipliers[:-1]
        former, moved = 0.0, np.inf
        for _ in range(30):
            if price <= 0 and not binds:
                relaxed = Workspace.of(memory, "relaxed", self.polytope).solve(plain)
                if relaxed is None or self._holds(relaxed.x):
                    return None if relaxed is None else relaxed.x
                (x, multipliers), binds = relaxed, True
            if price <= 0:
                price = former / 10 or self._first_price(plain, x)
            if self.curve.positive:
                x = self.curve.settle(x, plain.force(x, multipliers), plain.diagonal, price)
            program, length = self._tangent_program(plain, x, price)
            if not 0 < length < np.inf:
                break
            if moved <= 1e-6 * norm(x):
                here = Iterate(x, np.append(multipliers, price * length))
                certificate = Certificate(program, here)
                solution = certificate.proven()
                if solution is None and moved <= 1e-10 * norm(x):
                    solution = certificate.at_rounding()
                if solution:
                    memory["price"] = price
                    return solution.x
                step = pivot(program, here, 3) if moved <= 1e-10 * norm(x) else None
                step = step or workspace.estimate(program)
            else:
                step = workspace.estimate(program)
            if step is None:
                break
            moved, x, multipliers = norm(step.x - x), step.x, step.multipliers[:-1]
            former, price = price, step.multipliers.item(-1) / length
        return None

    def _holds(self, x: Array) -> bool:
        return self.curve.value(x) <= 4 * EPS * abs(self.curve.bound)

    def _first_price(self, plain: Program, x: Array) -> float:
        """A multiplier at which the curve bends a tenth as much as the objective."""
        curvature = self.curve.model(np.full(len(x), abs(x).mean()))[2]
        bend = curvature.sum() if curvature.ndim == 1 else curvature.trace()
        return 0.1 * float(plain.diagonal.sum() / bend)

    def _tangent_program(self, plain: Program, x: Array, price: float) -> tuple[Program, float]:
        """The program at x, and the length of the curve's gradient there."""
        value, gradient, curvature = self.curve.model(x)
        length = np.float64(norm(gradient))
        rows, upper = self._padded.rows.copy(), self._padded.upper.copy()
        rows[-1] = gradient / length
        upper[-1] = (gradient.dot(x) - value) / length
        tangent = Polytope(rows, self._padded.lower, upper)
        hessian = _add(plain.hessian, price * curvature)
        weakest = plain.weakest if hessian.ndim == plain.hessian.ndim else plain.hessian.min()
        return Program(tangent, hessian, weakest, x, plain.times(x - plain.origin)), length


def _add(first: Array, second: Array) -> Array:
    """The sum of two symmetric matrices, either of which may be given by its diagonal."""
    if first.ndim == second.ndim:
        return first + second
    matrix, diagonal = (first.copy(), second) if first.ndim == 2 else (second, first)
    matrix.ravel()[:: len(diagonal) + 1] += diagonal
    return matrix
