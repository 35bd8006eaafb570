"""The ways from a form and a metric to a solution."""

from collections.abc import Sequence

import numpy as np

from .._arrays import Array, clip
from ..metrics import Diagonal, Metric, Spectral
from . import _tolerances as tol
from ._bounds import bounds_of
from ._continuation import solve_with_continuation
from ._dispatch import Dispatcher, Solution
from ._dual_newton import DualNewton
from ._form import ConicForm
from ._low_rank import is_worth_lifting, with_coordinates
from ._method import Method
from ._objective import Answer, Objective
from ._parts import Component
from ._rotation import in_eigenbasis
from ._verifier import Verdict
from .kernels import Box, Slab, recognise
from .ties import nearest_minimiser

WORTH_RECOGNISING = 200  # variables, from which recognising a kernel in each round pays off


def solve(
    dispatcher: Dispatcher, form: ConicForm, methods: Sequence[Method], y: Array, metric: Metric,
    penalty: float,
) -> Solution:  # fmt: skip
    """Project with the first method whose answer is verified, or else with the general solver."""
    if type(metric) is Spectral and is_worth_lifting(metric, len(y)):
        return _in_sketch(dispatcher, form, methods, y, metric, penalty)
    objective = Objective.of(form, y, metric, penalty)
    if solution := dispatcher.by_methods(form, objective, methods):
        return solution
    if objective.scaled_rcond < tol.STIFF and type(metric) is Spectral:
        rotated, target, weights = in_eigenbasis(form, y, metric)
        solution = solve(
            Dispatcher(rotated, dispatcher.verbose), rotated, (), target, weights, penalty
        )
        x, bounds = solution.answer.u[len(y) :][: form.visible], bounds_of(form)[0]
        x[:] = clip(x, bounds.lower, bounds.upper)
        return _without_first(len(y), solution, dispatcher, objective)
    if metric.singular:
        return nearest_minimiser(dispatcher, form, y, metric, methods)
    return solve_with_continuation(dispatcher, form, objective)


def _in_sketch(
    dispatcher: Dispatcher, form: ConicForm, methods: Sequence[Method], y: Array, metric: Spectral,
    penalty: float,
) -> Solution:  # fmt: skip
    if form.visible == len(y):
        objective = Objective.of(form, y, metric, penalty)
        if solution := dispatcher.by_methods(form, objective, methods):
            return solution
    else:  # the true objective would be dense, and only its y and unit are read
        objective = Objective.of(form, y, Diagonal(np.full(len(y), metric.largest)), penalty)
    lifted, target, weights = with_coordinates(form, y, metric)
    if (own := dispatcher.sketches.get(rank := metric.capacity)) is None:
        own = dispatcher.sketches[rank] = Dispatcher(lifted, dispatcher.verbose)
    if own.last is not None:  # update the warm start, as the sketch's basis has changed
        u, z = own.last.u.copy(), own.last.z.copy()
        u[:rank] -= lifted.A.dot(u)[:rank]
        z[:rank] = weights.weights[:rank] / weights.largest * (target[:rank] - u[:rank])
        own.last = own.last._replace(u=u, z=z, route=DualNewton.name)
    # On a box with a row or two, the new rows' multipliers are nearly all that is unknown.
    few_rows = any(isinstance(method, Box | Slab) for method in methods)
    dual = [DualNewton(lifted, *bounds_of(lifted))] if few_rows else []
    solution = solve(own, lifted, dual, target, weights, penalty)
    return _without_first(rank, solution, dispatcher, objective)


def _without_first(
    count: int, solution: Solution, dispatcher: Dispatcher, objective: Objective
) -> Solution:
    """Map a lifted form's solution back, by dropping its first `count` rows and columns."""
    u, z = (each[count:] for each in solution.answer[:2])
    dispatcher.last = solution.answer._replace(
        u=u, z=z * (solution.objective.unit / objective.unit)
    )
    return Solution(dispatcher.last, solution.verdict, objective)


def by_parts(
    dispatcher: Dispatcher, form: ConicForm, parts: list[tuple[Component, list[Method]]], y: Array,
    metric: Diagonal, penalty: float,
) -> Solution:  # fmt: skip
    """Each part is solved and verified at its own scale. The verdict is the worst of theirs."""
    dispatcher.parts = dispatcher.parts or [
        Dispatcher(p.form, dispatcher.verbose) for p, _ in parts
    ]
    objective, verdicts = Objective.of(form, y, metric, penalty), []
    routes: dict[str, None] = {}
    u, z = np.empty(len(form.cost)), np.zeros(len(form.b))
    for own, (part, methods) in zip(dispatcher.parts, parts, strict=True):
        weights = Diagonal(metric.weights[part.entries])
        tied = not weights.largest
        answer, verdict, aim = solve(
            own, part.form, methods, y[part.entries],
            Diagonal(np.ones(len(part.entries))) if tied else weights,
            penalty if penalty and part.form.cost[-1] else 0.0,
        )  # fmt: skip
        u[part.columns], routes[answer.route] = answer.u, None
        if not tied:
            z[part.rows] = answer.z * (aim.unit / objective.unit)
        verdicts.append(verdict)
    worst: Verdict = tuple(map(max, *verdicts))
    return Solution(Answer(u, z, " + ".join(routes)), worst, objective)


def methods_for(form: ConicForm) -> list[Method]:
    bounds, rows = bounds_of(form)
    method = recognise(form, bounds, rows) or DualNewton.recognise(form, bounds, rows)
    return [method] if method else []


def moved(
    part: Component, methods: list[Method], whole: ConicForm
) -> tuple[Component, list[Method]]:
    """The part and its methods at new parameter values. An unchanged part keeps its methods."""
    new = part.within(whole)
    before, after = ((each.form.A.value.tobytes(), each.form.b.tobytes()) for each in (part, new))
    if before == after:
        return part, methods
    return new, methods_for(new.form) if methods and new.form.visible >= WORTH_RECOGNISING else []
