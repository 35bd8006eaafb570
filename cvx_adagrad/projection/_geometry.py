"""One set of parameter values, analysed once and shared by all who project onto it."""

from functools import cached_property

import numpy as np

from .._arrays import Array, clip, peak
from ..errors import UnboundedSetError
from ..metrics import Diagonal, Metric, check_dense_size
from ._choice import specialised_routes
from ._form import ConicForm
from ._presolve import Presolved
from ._route import Memory
from .conic import ConicAnswer, ConicSolver, Extents
from .kernels import Ball, Box, Kernel
from .shapes import linear_part


class Geometry:
    """Projections, support values and extents of a conic form.

    `before` is the same set under earlier parameter values, whose scaling may still serve.
    """

    def __init__(self, form: ConicForm, before: "Geometry | None" = None) -> None:
        self.presolved = Presolved(form)
        self.form = self.presolved.form
        self.size = len(form.at)
        linear = linear_part(self.form)
        self.routes = specialised_routes(self.form, linear)
        self._lower, self._upper = linear.lower[form.at], linear.upper[form.at]
        self._earlier_solver: ConicSolver | None = None
        if before is not None:
            self._earlier_solver = vars(before).get("solver") or before._earlier_solver

    @cached_property
    def solver(self) -> ConicSolver:
        earlier, self._earlier_solver = self._earlier_solver, None
        return ConicSolver(self.form, earlier)

    @property
    def kernel(self) -> Kernel | None:
        """The closed form of the set, if it has one."""
        return self.routes[0] if self.routes and isinstance(self.routes[0], Kernel) else None

    @property
    def box(self) -> tuple[Array, Array] | None:
        """The bounds, if they are all there is to the set."""
        return self.kernel.bounding_box() if isinstance(self.kernel, Box) else None

    def project(
        self, y: Array, metric: Metric, memory: Memory, penalty: float = 0.0
    ) -> tuple[Array, str]:
        """The verified minimiser of |x - y|_H^2 / 2 + penalty * regulariser, and its route."""
        if metric.singular and metric.largest:
            self.check_singular_metric()
        for route in self.routes:
            x = route.project(y, metric, penalty, memory)
            if x is not None:
                memory["x"] = x
                return x, route.name
        return self.project_generally(y, metric, memory, penalty)

    def project_generally(
        self, y: Array, metric: Metric, memory: Memory, penalty: float = 0.0
    ) -> tuple[Array, str]:
        """The same by the general route, which shares no code with the specialised ones."""
        if not penalty and self.solver.holds(y):
            return clip(y, self._lower, self._upper), "member"
        answer = memory["conic"] = self.solve(y, metric, penalty, memory.get("conic"))
        x = answer.x
        if answer.is_unmoved():
            x = y
        else:  # zeros that an l1 term or a bound makes should be exact
            x[abs(x) <= 1e-14 * (max(peak(x), peak(y)) if penalty else peak(x))] = 0
        x = memory["x"] = clip(x, self._lower, self._upper)
        return x, answer.route

    def solve(
        self, y: Array, metric: Metric, penalty: float = 0.0, last: ConicAnswer | None = None
    ) -> ConicAnswer:
        """The general route's whole answer, with multipliers."""
        return self.solver.project(y, self.solvable(metric), penalty, last)

    def solvable(self, metric: Metric) -> Metric:
        """The metric to hand a solver. Under H = 0 every point ties, so it is the Euclidean one."""
        if metric.largest == 0:
            return Diagonal(np.ones(self.size))
        if metric.singular:
            self.check_singular_metric()
        return metric

    def check_singular_metric(self) -> None:
        if self.form.cones.curved and not self.bounded:
            raise UnboundedSetError(
                "A singular metric needs a set that is bounded or polyhedral, and this one is "
                "unbounded and curved, so a minimiser may not exist. Pass eps > 0 or a positive "
                "definite metric, or bound the set."
            )

    def check_full_metric(self) -> None:
        """Only a round ball and the whole space take a full metric in low-rank form."""
        whole_space = not self.form.cones.size and self.form.visible == self.size
        if not (whole_space or (isinstance(self.kernel, Ball) and self.kernel.round)):
            check_dense_size(self.size)

    def multipliers(self, answer: ConicAnswer, metric: Metric) -> Array:
        """Those of the rows as they were compiled, for the objective |x - y|_H^2 / 2."""
        z = answer.solution.z @ answer.scaling.rows * metric.largest
        return self.presolved.original_multipliers(z)

    @cached_property
    def nearest_origin(self) -> Array:
        return self.project(np.zeros(self.size), Diagonal(np.ones(self.size)), {})[0]

    @cached_property
    def least_length(self) -> float:
        """The smallest length that the constraints state; infinite for a cone."""
        cones = self.form.cones
        offsets, slopes = cones.block_peaks(self.form.b), cones.block_peaks(self.form.A.row_peaks())
        stated = (offsets > 0) & (slopes > 0)
        return float((offsets[stated] / slopes[stated]).min(initial=np.inf))

    def support(self, direction: Array) -> float:
        """The supremum of direction @ x."""
        return (self.kernel or self._extents).support(direction)

    @cached_property
    def bounded(self) -> bool:
        if self.kernel:
            return bool(np.isfinite(self.bounding_box).all())
        return bool(np.isfinite([self._lower, self._upper]).all()) or self._extents.bounded

    @cached_property
    def bounding_box(self) -> tuple[Array, Array]:
        ends = (self.kernel or self._extents).bounding_box()
        lower, upper = (clip(end, self._lower, self._upper) for end in ends)
        return lower, upper

    @cached_property
    def _extents(self) -> Extents:
        return Extents(self.form)
