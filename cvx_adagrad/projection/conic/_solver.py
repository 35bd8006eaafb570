"""Projections and support values of a conic form."""

from typing import NamedTuple

import numpy as np

from ..._arrays import EPS, Array, peak
from ...errors import EmptySetError, ProjectionError
from ...metrics import Diagonal, Metric
from .._form import ConicForm
from ._problem import Problem, Residuals, Solution
from ._scaling import Scaling
from ._search import Search
from ._ties import minimisers

_UNMOVED = 1e-13  # a projection this near y, relative to its size, is y


class ConicAnswer(NamedTuple):
    """A verified solution, in the coordinates of a scaling."""

    solution: Solution
    problem: Problem
    scaling: Scaling
    route: str

    @property
    def x(self) -> Array:
        return self.solution.u[self.problem.constraints.at]

    def residuals(self, x: Array) -> Residuals:
        """Those of any point x, with this answer's auxiliary variables and multipliers."""
        u = self.solution.u.copy()
        u[self.problem.constraints.at] = x
        return self.problem.residuals(u, self.solution)


class ConicSolver:
    """The general route for one form. Callers keep their own last answer, for a warm start."""

    def __init__(self, form: ConicForm, earlier: "ConicSolver | None" = None) -> None:
        self.form, self._inhabited = form, False
        same_rows = earlier and earlier.form.A.equals(form.A)
        self.scaling: Scaling = earlier.scaling if earlier and same_rows else Scaling(form)
        self._constraints = self.scaling.constraints.with_offsets(self.scaling.rows @ form.b)

    def holds(self, y: Array) -> bool:
        """Whether y is plainly a member. With auxiliary variables, only a solve can tell."""
        c = self._constraints
        if c.A.shape[1] > self.form.visible:
            return False
        u = np.empty(self.form.visible)
        u[c.at] = y
        slack = c.b - c.A @ u
        gaps = np.append(c.cones.project(slack)[0] - slack, u[c.at] - y)
        return peak(gaps) <= 8 * EPS * peak(y)

    def project(
        self, y: Array, metric: Metric, penalty: float = 0.0, last: ConicAnswer | None = None
    ) -> ConicAnswer:
        """Minimise |x - y|_H^2 / 2 + penalty * cost @ u; among ties, take the x nearest y."""
        unit, cost = metric.normalised(), self.form.cost * (penalty / metric.largest)
        if not metric.singular:
            return self._solve(y, unit, cost if penalty else None, last)
        euclidean = Diagonal(np.ones(len(y)))
        # A member on a curved boundary has no multiplier to expose its face.
        nearest = self._solve(y, euclidean, None, last)
        if peak(nearest.x - y) <= _UNMOVED * peak(y):
            return nearest
        first = self._solve(y, unit, None, nearest)
        ties, start = minimisers(first.problem, first.solution)
        tried: list[str] = []
        second = self._search(Search(Problem(ties, y, euclidean), tried), start)
        if second is None:
            raise _failure("the minimiser nearest y under this singular metric", tried)
        solution = first.solution._replace(u=second[0].u)
        return first._replace(solution=solution, route=f"{first.route}, ties by {second[1]}")

    def minimise(self, direction: Array, last: ConicAnswer) -> ConicAnswer:
        """A point with the least direction @ x. Raises UnboundedSetError if there is none."""
        cost = self._constraints.scatter(direction / peak(direction))
        return self._solve(last.x, None, cost, last)

    def _solve(
        self, y: Array, metric: Metric | None, cost: Array | None, last: ConicAnswer | None
    ) -> ConicAnswer:
        scaling, constraints = self.scaling, self._constraints
        start = last.solution if last and last.scaling is scaling else None
        if last and start is None and last.problem.constraints.A.shape == constraints.A.shape:
            start = self._carried(last)
        tried: list[str] = []
        for attempt in range(3):
            scaled_cost = None if cost is None else cost * scaling.columns
            search = Search(Problem(constraints, y, metric, scaled_cost), tried)
            if found := self._search(search, start):
                self._inhabited = True
                return ConicAnswer(found[0], search.problem, scaling, found[1])
            # The data misled the scaling: try it for the size that x seems to have.
            rough = y if attempt or search.closest is None else search.closest.u[constraints.at]
            scaling = Scaling(self.form, peak(rough) or 1.0)
            constraints, start = scaling.constraints, None
        raise _failure("a support point" if metric is None else "the projection", tried)

    def _carried(self, last: ConicAnswer) -> Solution:
        """A solution for other parameter values, in this scaling. Its multipliers are rough."""
        u = last.solution.u * last.scaling.columns / self.scaling.columns
        return last.solution._replace(u=u)

    def _search(self, search: Search, start: Solution | None) -> tuple[Solution, str] | None:
        try:
            return search.solve(start)
        except EmptySetError:
            if not self._inhabited:
                raise
            return None


def _failure(goal: str, tried: list[str]) -> ProjectionError:
    return ProjectionError(
        f"Could not verify {goal}. Tried: {'; '.join(dict.fromkeys(tried))}. This happens on sets "
        "whose constraints only touch, such as two tangent balls: write such a part as an "
        "equality, or give it some room."
    )
