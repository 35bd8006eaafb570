"""The nearest minimiser is the limit of projections as a weight on H's null space falls to 0."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import numpy as np

from ..._arrays import EPS, Array, clip, norm, peak
from ...errors import EmptySetError, ProjectionError
from ...metrics import Diagonal, Metric, Spectral
from .. import _tolerances as tol
from .._bounds import bounds_of
from .._dispatch import Dispatcher, Solution
from .._form import ConicForm
from .._method import Method
from .._objective import Answer, Objective
from ..solver import Effort
from ._faces import nearest_on_face


def nearest_minimiser(
    dispatcher: Dispatcher, form: ConicForm, y: Array, metric: Metric, methods: Sequence[Method]
) -> Solution:
    objective = Objective.of(form, y, metric, 0.0)
    # The slowest solvers come last, so that a stage that struggles gives way to the next.
    efforts = (Effort.MODERATE, Effort.FULL)
    for effort, origin in itertools.product(efforts, _origins(form, objective.y)):
        shifted, moved = form, y
        if origin is not None:
            shifted, moved = form._replace(b=form.b - form.A.dot(origin)), y - origin[form.at]
            dispatcher.last = None
        tie = _Tie(dispatcher, shifted, moved, metric, methods if origin is None else (), effort)
        roughly = partial(tie.by_extrapolation, tol.ROUGH)
        ways = tie.by_extrapolation, tie.by_multipliers, tie.on_face, tie.in_natural_units, roughly
        for find in ways:
            # Dependent equalities may not survive a shift: their rounding stays that of y.
            with contextlib.suppress(ProjectionError, *[EmptySetError] * (origin is not None)):
                for answer in find():
                    if origin is not None:
                        answer = answer._replace(u=answer.u + origin)
                    if solution := dispatcher.accept(form, objective, answer):
                        return solution
    raise ProjectionError(
        "Could not verify which minimiser is nearest y under this singular metric. The usual cause "
        "is that they nearly run along a curved boundary. Pass eps > 0, or a definite metric."
    )


class _Tie:
    """Ways to take the limit, from the quickest to the most general. Each yields candidates."""

    def __init__(
        self,
        dispatcher: Dispatcher,
        form: ConicForm,
        y: Array,
        metric: Metric,
        methods: Sequence[Method],
        effort: Effort,
    ) -> None:
        self._effort = effort
        self._methods = methods
        self._dispatcher = dispatcher
        self._form = form
        self._y = y
        self._metric = metric.normalised()
        self._objective = Objective.of(form, y, metric, 0.0)
        smallest, units = self._metric.smallest, dispatcher.verifier.find_units(form)
        if isinstance(self._metric, Diagonal) and units is not None:
            # The null weight must be small in the set's own units too.
            weights, units = self._metric.weights, units[form.at]
            weights = weights * (units / units[weights == 0].max()) ** 2
            smallest = min(smallest, weights[weights > 0].min())
        self._least_weight = tol.LEAST_NULL_WEIGHT * (
            smallest if isinstance(metric, Diagonal) else 1
        )
        self._weight = max(tol.NULL_WEIGHT * smallest, min(self._least_weight, smallest))

    def by_extrapolation(self, error: float = tol.SMOOTH) -> Iterator[Answer]:
        """Richardson extrapolation from three null weights, if the projection is smooth in them."""
        y, at, weight = self._y, self._form.at, self._weight
        for _ in range(2):
            answers = []
            for multiple in (3, 2, 1):
                answers.append(answer := self._project(y, multiple * weight))
                if not answer.moved:
                    yield answer
            far, middle, near = answers
            size, first = peak(near.u[at] - y), peak((middle.u - near.u)[at])
            second = peak((far.u - 2 * middle.u + near.u)[at])
            rounding = tol.NOISE * peak(near.u[at])
            # The error is the third difference, estimated as second^2 / first.
            excess = second * second / (first + tol.TINY) / (error * size + rounding + tol.TINY)
            if excess <= 1 or second <= error * size + rounding:
                break
            weight /= 2 * excess ** (1 / 3)
            if weight < tol.FLOOR * self._weight or not isinstance(self._metric, Diagonal):
                return
        else:
            return
        # The quadratic through the projections at 3, 2 and 1 times the weight, evaluated at 0.
        u, z = far.u - 3 * middle.u + 3 * near.u, far.z - 3 * middle.z + 3 * near.z
        # A proximal step from the extrapolated point removes its rounding errors.
        self._dispatcher.last = Answer(u, z, near.route)
        answer = self._proximal_step(u[at], self._weight, Effort.QUICK)
        if peak((answer.u - u)[at]) <= max(tol.CONFIRMED, error) * size + rounding / tol.FLOOR:
            yield _after_ties(answer)

    def by_multipliers(self) -> Iterator[Answer]:
        """The method of multipliers, if the minimisers' slice crosses the set, as on a polyhedron.

        With any null weight, a projection is the nearest point of its own slice {H x = constant}.
        So move y within H's range until its projection is in the minimisers' slice.
        """
        at, before, weight = self._form.at, np.inf, self._weight
        weighted, first = self._dispatcher.last, self._any_minimiser
        self._dispatcher.last = weighted
        tolerance = tol.CONVERGED * max(norm(first.u[at]), norm(self._y))
        centre = target = self._y + self._metric.range_part(first.u[at] - self._y)
        for _ in range(tol.TIE_PASSES):
            answer = self._project(centre, weight, self._effort)
            miss = self._metric.range_part((first.u - answer.u)[at])
            if norm(miss) <= tolerance:
                yield from self._with_multipliers(answer.u, first)
                return
            centre, slow, before = centre + miss, norm(miss) > before / 2, norm(miss)
            if slow:  # on a polyhedron, a smaller weight is faster
                if self._form.cones.curved or weight < 10 * self._least_weight:
                    return
                weight, centre, before = weight / 10, target + (centre - target) / 10, np.inf

    def on_face(self, shape: Array | None = None) -> Iterator[Answer]:
        """Facial reduction, for when the minimisers' slice only touches the set.

        Ties are broken by the distance between shape * x and shape * y.
        """
        shape = np.ones(len(self._y)) if shape is None else shape
        form, y, dispatcher, first = self._form, self._y, self._dispatcher, self._any_minimiser
        nearest = dispatcher.by_solver(
            form, Objective.of(form, y, Diagonal(np.ones(len(y))), 0.0)
        ).answer
        if not nearest.moved:  # a member on a curved boundary has no multiplier to expose its face
            yield nearest
        bounds, visible = bounds_of(form)[0], slice(form.visible)
        scaled, units, _ = dispatcher.solver(form, False).work.normalized(form, nearest, True)
        for w in nearest_on_face(scaled, y / units[0], self._metric, shape):
            u = w * units
            u[visible] = clip(u[visible], bounds.lower, bounds.upper)
            # A face that was misread leaves out minimisers.
            if not form.cones.curved or norm(shape * (u[form.at] - y)) <= (1 + tol.NEAR) * norm(
                shape * (first.u[form.at] - y)
            ):
                yield from self._with_multipliers(u, first)

    def in_natural_units(self) -> Iterator[Answer]:
        """If the set's units are uneven, no one null weight is both small and above rounding."""
        form, dispatcher = self._form, self._dispatcher
        if (units := dispatcher.verifier.find_units(form)) is None:
            return
        even, shape = form.in_units(units), units[form.at]
        metric, own = self._metric.in_units(shape), Dispatcher(even, dispatcher.verbose)
        tie = _Tie(own, even, self._y / shape, metric, (), self._effort)
        for answer in tie.on_face(shape / shape.max()):
            u = np.append(answer.u[: form.visible] * units, answer.u[form.visible :])
            yield answer._replace(u=u, z=answer.z * metric.largest)

    @cached_property
    def _any_minimiser(self) -> Answer:
        """Some minimiser: solved for directly if the set is curved, and so bounded.

        Otherwise the minimisers may be unbounded, and the proximal point method finds one.
        """
        form, before = self._form, np.inf
        with contextlib.suppress(ProjectionError):
            if form.cones.curved:
                return self._dispatcher.by_solver(form, self._objective, self._effort).answer
        x, weight = self._y, self._weight
        for _ in range(tol.TIE_PASSES):
            answer = self._proximal_step(x, weight, self._effort)
            drift, x = norm(answer.u[form.at] - x), answer.u[form.at]
            if weight * before <= max(tol.CONVERGED * self._metric.smallest, EPS) * norm(x):
                break
            if drift > before / 10 and drift > tol.SETTLED * norm(x):
                weight = max(weight / 10, self._least_weight)
            before = drift
        return answer

    def _with_multipliers(self, u: Array, first: Answer) -> Iterator[Answer]:
        """Candidates for u, with `first`'s multipliers, with none, and after a proximal step.

        All minimisers share their multipliers, but errors in those may fail verification.
        """
        yield (answer := _after_ties(first._replace(u=u, step=0.0)))
        yield answer._replace(z=np.zeros(len(first.z)))
        self._dispatcher.last, x = answer, u[self._form.at]
        polished = self._proximal_step(x, self._weight, Effort.QUICK)
        if peak(polished.u[self._form.at] - x) <= tol.SIGNIFICANT * peak(x):
            yield _after_ties(polished)

    def _proximal_step(self, x: Array, weight: float, effort: Effort) -> Answer:
        """Project with a proximal term at x on H's null space. A minimiser is a fixed point."""
        return self._project(x + self._metric.range_part(self._y - x), weight, effort)

    def _project(self, y: Array, null_weight: float, effort: Effort = Effort.QUICK) -> Answer:
        metric = self._metric
        if isinstance(metric, Diagonal):
            metric = Diagonal(np.maximum(metric.weights, null_weight))
        else:
            metric = Spectral(metric.basis, metric.spectrum, min(null_weight, metric.smallest))
        objective = Objective.of(self._form, y, metric, 0.0)
        solution = self._dispatcher.by_methods(self._form, objective, self._methods)
        return (solution or self._dispatcher.by_solver(self._form, objective, effort)).answer


def _after_ties(answer: Answer) -> Answer:
    return answer._replace(route=f"{answer.route}, then ties", moved=True)


def _origins(form: ConicForm, y: Array) -> list[Array | None]:
    """The origins to try, with None for no shift.

    Ties are resolved relative to the size of x, so a distant curved set is shifted first.
    """
    cones = form.cones
    if not cones.curved:
        return [None]
    origin = np.append(y, np.zeros(len(form.cost) - len(y)))
    slack = form.b - form.A.dot(origin)
    local = max(peak(slack[: cones.equalities]), peak(slack[cones.linear :]))
    if not 0 < tol.DRIFT * local < peak(y):
        return [None]
    origin[: len(y)] -= local
    return [origin, None]
