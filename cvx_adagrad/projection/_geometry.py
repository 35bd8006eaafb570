"""One set of parameter values, analysed once and shared by all who project onto it."""

import math
from functools import cached_property

import numpy as np

from .._arrays import Array, clip, peak
from ..errors import ProjectionError, UnboundedSetError
from ..metrics import Diagonal, Metric, check_dense_size
from ._choice import specialised_routes
from ._form import ConicForm
from ._presolve import Presolved
from ._route import Memory
from ._structure import linear_part
from .conic import ConicAnswer, ConicSolver
from .kernels import Ball, Box, Kernel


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
        x, size = answer.x, max(peak(answer.x), peak(y))
        if answer.is_unmoved():
            x = y
        else:  # zeros that an l1 term or a bound makes should be exact
            x[abs(x) <= 1e-14 * peak(x) + 1e-17 * size] = 0
        x = memory["x"] = clip(x, self._lower, self._upper)
        return x, answer.route

    def solve(
        self, y: Array, metric: Metric, penalty: float = 0.0, last: ConicAnswer | None = None
    ) -> ConicAnswer:
        """The general route's whole answer, with multipliers."""
        if metric.largest == 0:  # every point is a minimiser
            metric = Diagonal(np.ones(self.size))
        if metric.singular:
            self.check_singular_metric()
        return self.solver.project(y, metric, penalty, last)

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

    def support(self, direction: Array) -> float:
        """The supremum of direction @ x."""
        if self.kernel:
            return self.kernel.support(direction)
        if not direction.any():
            return 0.0
        try:
            return float(direction @ self.solver.minimise(-direction, self._anchor).x)
        except UnboundedSetError:
            return math.inf
        except ProjectionError:
            if (limit := self._limit_along(direction)) is None:
                raise
            return limit

    def _limit_along(self, direction: Array) -> float | None:
        """A supremum that no point attains and no ray shows infinite, as across a parabola.

        The projections of ever farther points approach it. Their gains either die out or keep up.
        """
        start, euclidean = self._anchor.x, Diagonal(np.ones(self.size))
        memory: Memory = {}
        unit = peak(self._anchor.solution.s) or peak(start) or 1.0
        values = []
        for reach in unit * np.logspace(2, 8, 7) / peak(direction):
            try:
                values.append(
                    direction @ self.project(start + reach * direction, euclidean, memory)[0]
                )
            except ProjectionError:
                break
        gains = np.diff(values)
        if len(gains) < 3:
            return None
        if gains[-1] > max(0.9 * gains[-2], 1e-6 * unit * peak(direction)):
            return math.inf
        ratios = gains[-2:] / np.maximum(gains[-3:-1], 1e-300)
        rest = gains[-1] * ratios / (1 - np.minimum(ratios, 0.9))  # of a geometric series
        settled = abs(rest[1] - rest[0]) <= 1e-6 * unit * peak(direction)
        return float(values[-1] + rest[1]) if settled else None

    @cached_property
    def bounding_box(self) -> tuple[Array, Array]:
        if self.kernel:
            return self.kernel.bounding_box()
        _, first, copies = np.unique(self.form.at, return_index=True, return_inverse=True)
        lower, upper = np.empty((2, len(first)))
        for k, entry in enumerate(first):
            axis = np.eye(1, self.size, entry)[0]
            lower[k], upper[k] = -self.support(-axis), self.support(axis)
        return clip(lower[copies], self._lower, self._upper), clip(
            upper[copies], self._lower, self._upper
        )

    @cached_property
    def bounded(self) -> bool:
        if np.isfinite(self._lower).all() and np.isfinite(self._upper).all():
            return True
        # Almost surely, a random direction or its opposite gains along any ray in the set.
        direction = np.random.default_rng(0).standard_normal(self.size)
        return all(math.isfinite(self.support(sign * direction)) for sign in (1, -1))

    @cached_property
    def _anchor(self) -> ConicAnswer:
        return self.solve(np.zeros(self.size), Diagonal(np.ones(self.size)))
