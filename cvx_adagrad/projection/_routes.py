"""The ways from a form and a metric to a solution."""

from collections.abc import Sequence

import numpy as np

from .._arrays import Array, clip
from ..metrics import Diagonal, Metric, Spectral
from . import _tolerances as tol
from ._bounds import bounds_of
from ._continuation import persevere
from ._dispatch import Dispatcher, Solution
from ._dual_newton import DualNewton
from ._form import ConicForm
from ._method import Method
from ._objective import Answer, Objective
from ._parts import Part
from ._rotation import in_eigenbasis
from ._verifier import Verdict
from .kernels import recognise
from .ties import nearest_minimiser

WORTH_RECOGNISING = 200  # variables, from which a kernel repays finding it anew in each round


def solve(
    dispatcher: Dispatcher, form: ConicForm, methods: Sequence[Method], y: Array, metric: Metric,
    penalty: float,
) -> Solution:  # fmt: skip
    """By the first method that gives a verified answer, and else by the general one."""
    objective = Objective.of(form, y, metric, penalty)
    if solution := dispatcher.by_methods(form, objective, methods):
        return solution
    if objective.evenness < tol.STIFF and type(metric) is Spectral:
        rotated, target, weights = in_eigenbasis(form, y, metric)
        solution = solve(
            Dispatcher(rotated, dispatcher.verbose), rotated, (), target, weights, penalty
        )
        (u, z), bounds = (each[len(y) :] for each in solution.answer[:2]), bounds_of(form)[0]
        u[: form.visible] = clip(u[: form.visible], bounds.lower, bounds.upper)
        z = z * (solution.objective.unit / objective.unit)
        dispatcher.last = solution.answer._replace(u=u, z=z)
        return Solution(dispatcher.last, solution.verdict, objective)
    if metric.singular:
        return nearest_minimiser(dispatcher, form, y, metric, methods)
    return persevere(dispatcher, form, objective)


def by_parts(
    dispatcher: Dispatcher, form: ConicForm, parts: list[tuple[Part, list[Method]]], y: Array,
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


def moved(part: Part, methods: list[Method], whole: ConicForm) -> tuple[Part, list[Method]]:
    """The part at other values of the parameters. If they do not reach it, it keeps its methods."""
    new = part.within(whole)
    before, after = ((each.form.A.value.tobytes(), each.form.b.tobytes()) for each in (part, new))
    if before == after:
        return part, methods
    return new, methods_for(new.form) if methods and new.form.visible >= WORTH_RECOGNISING else []
