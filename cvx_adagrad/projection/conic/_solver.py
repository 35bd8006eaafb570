"""Projections and support values of a conic form."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._arrays import EPS, Array, peak
from ...errors import EmptySetError, ProjectionError
from ...metrics import Diagonal, Metric
from .._form import ConicForm
from ._problem import Constraints, Problem, Residuals, Solution
from ._scaling import Scaling
from ._search import Found, Search
from ._ties import nearest_minimiser


class ConicAnswer(NamedTuple):
    """A verified solution, in the coordinates of a scaling."""

    solution: Solution
    problem: Problem
    scaling: Scaling
    route: str
    misses: int  # solves in a row that the last solution did not lead to

    @property
    def x(self) -> Array:
        return self.solution.u[self.problem.constraints.at]

    def is_unmoved(self) -> bool:
        """Whether x is y to within the accuracy of a verified point."""
        size = peak(self.problem.y)
        local = min(size, peak(self.solution.s) or size)  # less, on a set far from the origin
        return peak(self.x - self.problem.y) <= 5e-12 * local + 2e-14 * size

    def residuals(self, x: Array) -> Residuals:
        """Those of any point x, with this answer's auxiliary variables and multipliers."""
        u = self.solution.u.copy()
        u[self.problem.constraints.at] = x
        return self.problem.residuals(self.solution._replace(u=u))


class ConicSolver:
    """The general route for one form. Callers keep their own last answer, for a warm start."""

    def __init__(self, form: ConicForm, earlier: "ConicSolver | None" = None) -> None:
        self.form = form
        same_rows = earlier and earlier.form.A.equals(form.A)
        self.scaling: Scaling = earlier.scaling if earlier and same_rows else Scaling(form)
        self._usual = self.scaling.constraints.with_offsets(self.scaling.rows @ form.b)

    def holds(self, y: Array) -> bool:
        """Whether y is plainly a member. With auxiliary variables, only a solve can tell."""
        c = self._usual
        if c.A.shape[1] > self.form.visible:
            return False
        u = np.empty(self.form.visible)
        u[c.at] = y
        slack = c.b - c.A @ u
        gaps = np.append(c.cones.project(slack)[0] - slack, u[c.at] - y)
        return peak(gaps) <= 8 * EPS * peak(y)

    @np.errstate(all="ignore")  # a step that overflows fails verification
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
        if nearest.is_unmoved():
            return nearest
        if self._is_remote(nearest):
            # Dependent equalities may not survive the shift: their rounding stays that of y.
            with contextlib.suppress(EmptySetError, ProjectionError):
                return self._project_around(nearest.x, y, unit)
        first = self._solve(y, unit, None, nearest)
        tried: list[str] = []
        if (u := nearest_minimiser(first.problem, first.solution, tried)) is None:
            raise _failure("the minimiser nearest y under this singular metric", tried)
        solution = first.solution._replace(u=u)
        return first._replace(solution=solution, route=f"{first.route}, then ties")

    @np.errstate(all="ignore")
    def minimise(self, direction: Array, last: ConicAnswer, patient: bool) -> ConicAnswer:
        """A point with the least direction @ x. Raises UnboundedSetError if there is none."""
        cost = self._usual.scatter(direction / peak(direction))
        return self._solve(last.x, None, cost, last, patient)

    def _is_remote(self, nearest: ConicAnswer) -> bool:
        """Whether y and the curved part of the set lie close together, far from the origin."""
        curved = peak(nearest.solution.s[self.form.cones.linear :])
        distance = peak(nearest.x - nearest.problem.y)
        return curved > 0 and peak(nearest.x) > 30 * max(curved, distance)

    def _project_around(self, centre: Array, y: Array, unit: Metric) -> ConicAnswer:
        """Ties tell zero from non-zero against the size of x, which should be that of the set."""
        shift = np.zeros(self.form.A.shape[1])
        shift[self.form.at] = centre
        moved = replace(self.form, b=self.form.b - self.form.A.dot(shift))
        local = ConicSolver(moved).project(y - centre, unit)
        solution = local.solution._replace(u=local.solution.u + shift)
        problem = Problem(self._constraints(local.scaling), y, unit)
        return local._replace(solution=solution, problem=problem)

    def _solve(
        self,
        y: Array,
        metric: Metric | None,
        cost: Array | None,
        last: ConicAnswer | None,
        patient: bool = True,
    ) -> ConicAnswer:
        # Where the active set changes wholesale, a warm start only costs time. Try it now and then.
        misses = last.misses if last else 0
        warm = metric is not None and (misses < 2 or misses % 4 == 0)
        tried: list[str] = []
        searches: list[tuple[Search, Scaling]] = []

        def begin(scaling: Scaling) -> Search:
            scaled_cost = None if cost is None else cost * scaling.columns
            constraints = self._constraints(scaling)
            searches.append((Search(Problem(constraints, y, metric, scaled_cost), tried), scaling))
            return searches[-1][0]

        def attempts() -> Iterator[tuple[Found | None, Search, Scaling]]:
            scaling, start = self._warm_start(last)
            search = begin(scaling)
            if start is None and not y.any():  # often a member, and then maybe the apex of a cone
                start = search.origin()
            yield search.quickly(start, warm), search, scaling
            if not patient:
                return
            # The data may have misled the scaling: try it for the size that x seems to have.
            for length in (peak(search.centre[self.form.at]), peak(y)):
                if length and not any(known.suits(length) for _, known in searches):
                    yield begin(Scaling(self.form, length)).quickly(None), *searches[-1]
            for search, scaling in sorted(searches, key=lambda pair: pair[0].error):
                yield search.patiently(), search, scaling

        for found, search, scaling in attempts():
            if found:
                misses = 0 if found.route == "newton" else misses + 1
                return ConicAnswer(found.solution, search.problem, scaling, found.route, misses)
        raise _failure("a support point" if metric is None else "the projection", tried)

    def _constraints(self, scaling: Scaling) -> Constraints:
        if scaling is self.scaling:
            return self._usual
        return scaling.constraints.with_offsets(scaling.rows @ self.form.b)

    def _warm_start(self, last: ConicAnswer | None) -> tuple[Scaling, Solution | None]:
        """`last` may be for other parameter values, and then its multipliers are rough."""
        if last is None or last.scaling.entries.shape != self.form.A.shape:
            return self.scaling, None
        if last.scaling is self.scaling or last.scaling.entries.equals(self.form.A):
            return last.scaling, last.solution
        u = last.solution.u * last.scaling.columns / self.scaling.columns
        return self.scaling, last.solution._replace(u=u)


def _failure(goal: str, tried: list[str]) -> ProjectionError:
    return ProjectionError(
        f"Could not verify {goal}. Tried: {'; '.join(dict.fromkeys(tried))}. This happens where "
        "constraints only touch, as two tangent balls do, or only just fail to: write such a part "
        "as an equality, or give it some room."
    )
