"""One caller's solver for a sequence of similar quadratic programs."""

import math

import daqp
import numpy as np

from ..._arrays import Array, norm
from ...metrics import Diagonal
from .._route import Memory
from ._dual_newton import DualNewton
from ._pivoting import pivot
from ._polytope import Polytope
from ._program import Iterate, Program

_INFINITY = 1e30  # DAQP's
_SETTINGS = {
    "primal_tol": 1e-14,
    "dual_tol": 1e-16,
    "zero_tol": 1e-30,  # or rows that are small beside H are dropped in silence
    "sing_tol": 1e-14,
    "progress_tol": 1e-30,
    "eps_prox": 0.0,
    "eq_reduction": -1,
    "iter_limit": 100_000,
}


class Workspace:
    """Warm DAQP, a dual active-set method that always ends, and block pivoting, which is quicker.

    DAQP's tolerances are absolute, so it sees x in a unit of about its own size.
    """

    def __init__(self, polytope: Polytope) -> None:
        self.shape = polytope.rows.shape
        self.last: Iterate | None = None
        self._model: daqp.Model | None = None
        self._loaded: Polytope | None = None
        self._hessian: Array | None = None
        self._long_steps = 0  # solves for which pivoting from the last solution is not tried
        self._unit = 1.0
        self._matrix = np.empty((0, 0))

    @classmethod
    def of(cls, memory: Memory, key: str, polytope: Polytope) -> "Workspace":
        workspace = memory.get(key)
        if workspace is None or workspace.shape != polytope.rows.shape:
            workspace = memory[key] = cls(polytope)
        return workspace

    def solve(self, program: Program) -> Iterate | None:
        """A verified solution, or None."""
        solution = self._by_pivoting(program)
        if solution is None and (rough := self._by_daqp(program)):
            solution = pivot(program, rough, 4)
            if solution is None:  # DAQP's state may stem from other parameter values
                self._model = None
        self.last = solution or self.last
        return solution

    def estimate(self, program: Program) -> Iterate | None:
        """A solution that the caller will verify, or None."""
        solution = self._by_pivoting(program) or self._by_daqp(program)
        self.last = solution or self.last
        return solution

    def _by_pivoting(self, program: Program) -> Iterate | None:
        # Only on larger problems do a few block pivots beat DAQP's one-at-a-time updates. With
        # nearly as many rows as variables, they would cycle.
        count, size = self.shape
        large = size > 70 if program.hessian.ndim == 2 else size * (count + 6) > 3_000
        if not large or size <= 2.5 * count:
            return None
        with np.errstate(all="ignore"):
            start = self.last or Iterate(program.origin, np.zeros(count))
            solution = None if self._long_steps else pivot(program, start, 12)
            if solution is None and count > 1 and program.hessian.ndim == 2:
                solution = pivot(program, _nearer(program, start), 8)
                self._long_steps = self._long_steps - 1 if self._long_steps else 8
            return solution

    def _by_daqp(self, program: Program) -> Iterate | None:
        size = norm(program.origin) or (0.0 if self.last is None else norm(self.last.x))
        if not size:
            size = norm(np.clip(0.0, program.polytope.lower, program.polytope.upper)) or 1.0
        if not 0.125 < size / self._unit < 8:
            self._unit, self._loaded = math.ldexp(1.0, math.frexp(size)[1]), None
        linear = program.times(program.origin)
        if program.slope is not None:
            linear -= program.slope
        linear *= -1 / self._unit
        warm = self._model is not None
        if self._load(program, linear) >= 0:
            assert self._model is not None
            x, _, status, info = self._model.solve()
            if status > 0 and math.isfinite(norm(x)):
                return Iterate(x * self._unit, info["lam"][len(x) :] * self._unit)
        self._model = None
        return self._by_daqp(program) if warm else None

    def _load(self, program: Program, linear: Array) -> int:
        polytope, known = program.polytope, program.hessian is self._hessian
        hessian = program.hessian if program.hessian.ndim == 2 else self._square(program.hessian)
        self._hessian = program.hessian
        if self._model is not None and polytope is self._loaded:
            return self._model.update(H=None if known else hessian, f=linear)
        upper = np.minimum(polytope.upper / self._unit, _INFINITY)
        lower = np.maximum(polytope.lower / self._unit, -_INFINITY)
        self._loaded = polytope
        if self._model is not None:
            rows = polytope.rows if len(polytope.rows) else None
            return self._model.update(hessian, linear, rows, upper, lower)
        self._model = daqp.Model()
        self._model.settings = _SETTINGS
        equalities = (5 * (lower == upper)).astype(np.intc)
        return self._model.setup(hessian, linear, polytope.rows, upper, lower, equalities)[0]

    def _square(self, diagonal: Array) -> Array:
        if not self._matrix.size:
            self._matrix = np.zeros((len(diagonal), len(diagonal)))
        self._matrix.ravel()[:: len(diagonal) + 1] = diagonal
        return self._matrix


def _nearer(program: Program, start: Iterate) -> Iterate:
    """Projected gradient steps in the Hessian's diagonal, which find most of the active set."""
    route, metric = DualNewton(program.polytope), Diagonal(program.diagonal)
    memory: Memory = {}
    for _ in range(2):
        gradient = program.force(start.x, start.multipliers[:0])
        x = route.project(start.x - gradient / program.diagonal, metric, 0.0, memory)
        if x is None or route.name not in memory:
            break
        start = Iterate(x, memory[route.name] * metric.largest)
    return start
