"""A strictly convex quadratic program, and the test of its optimality conditions."""

from typing import NamedTuple

import numpy as np

from ..._arrays import EPS, Array, clip, norm
from ._polytope import Polytope


class Iterate(NamedTuple):
    """A point, and multipliers of the rows: positive at an upper bound, negative at a lower one."""

    x: Array
    multipliers: Array


class Program:
    """Minimise (x - origin)' W (x - origin) / 2 + slope @ (x - origin) over a polytope.

    W is `hessian`, a vector if it is diagonal. Its eigenvalues are at least `weakest`, and but for
    steep diagonal entries at most about 1.
    """

    __slots__ = ("diagonal", "hessian", "origin", "polytope", "slope", "weakest")

    def __init__(
        self, polytope: Polytope, hessian: Array, weakest: float, origin: Array, slope: Array | None
    ) -> None:
        self.polytope, self.hessian, self.weakest = polytope, hessian, weakest
        self.origin, self.slope = origin, slope
        self.diagonal = hessian if hessian.ndim == 1 else hessian.diagonal()

    def times(self, v: Array) -> Array:
        return self.hessian * v if self.hessian.ndim == 1 else self.hessian.dot(v)

    def force(self, x: Array, multipliers: Array) -> Array:
        """The gradient of the Lagrangian, without the bounds on x."""
        force = self.times(x - self.origin)
        if self.slope is not None:
            force += self.slope
        if len(multipliers):
            force += multipliers @ self.polytope.rows
        return force


class Certificate:
    """The natural residual at an iterate: zero exactly where it is optimal.

    Push x down the Lagrangian and each row's value along its multiplier, then clip both to their
    bounds. That gives `wanted`, and optimality means that nothing has moved.
    """

    __slots__ = ("force", "iterate", "program", "pushed", "residual", "values", "wanted")

    def __init__(self, program: Program, iterate: Iterate) -> None:
        x, multipliers = iterate
        polytope = program.polytope
        self.program, self.iterate = program, iterate
        self.force, self.values = program.force(x, multipliers), polytope.values(x)
        self.pushed = self.values - np.concatenate((self.force / program.diagonal, -multipliers))
        self.wanted = clip(self.pushed, polytope.lower, polytope.upper)
        self.residual = self.wanted - self.values

    def proven(self) -> Iterate | None:
        """The solution, if the residual is so small that cond(W) times it is too."""
        x, multipliers = self.iterate
        if norm(self.residual) <= min(2e-13, 1e-10 * self.program.weakest) * norm(x):
            return Iterate(self.wanted[: len(x)], multipliers)
        return None

    def at_rounding(self) -> Iterate | None:
        """The solution, if x is feasible and the residual is what evaluating it leaves anyway."""
        program, (x, multipliers) = self.program, self.iterate
        polytope, size = program.polytope, len(x)
        reach = max(norm(x), norm(program.origin))
        if not norm(self.residual) <= 1e-7 * reach:
            return None
        terms = abs(multipliers) @ abs(polytope.rows)
        if program.slope is not None:
            terms = terms + abs(program.slope)
        own = reach / np.sqrt(program.diagonal) if program.hessian.ndim == 2 else reach
        noise = np.minimum(16 * EPS * (own + terms / program.diagonal), 1e-8 * reach)
        inside = clip(x, *polytope.box)
        misses = np.concatenate((inside - x, self.residual[size:]))
        feasible = norm(misses) <= 1e-13 * max(norm(x), 1e-3 * reach)
        if feasible and not np.count_nonzero(~(abs(self.residual[:size]) <= noise)):
            bound = (self.pushed != self.wanted)[:size] & (abs(self.residual[:size]) <= EPS * reach)
            return Iterate(np.where(bound, self.wanted[:size], inside), multipliers)
        return None
