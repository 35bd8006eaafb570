"""The nearest minimiser is the limit of projections as a weight on H's null space falls to 0."""

import contextlib

import numpy as np

from ..._arrays import Array, clip, peak
from ...errors import EmptySetError, ProjectionError
from ...metrics import Diagonal, Metric, Spectral
from .. import _tolerances as tol
from .._bounds import bounds_of
from .._dispatch import Dispatcher, Solution
from .._form import ConicForm
from .._objective import Answer, Objective
from ._faces import nearest_on_face


def nearest_minimiser(dispatcher: Dispatcher, form: ConicForm, y: Array, metric: Metric) -> Solution:
    """By extrapolation where the projections are smooth in that weight, and else on a face."""
    objective, before = Objective.of(form, y, metric, 0.0), dispatcher.last
    for share in tol.NULL_WEIGHTS:
        with contextlib.suppress(ProjectionError):
            if solution := _extrapolated(dispatcher, form, objective, y, metric, share):
                return solution
    dispatcher.last = before
    euclidean = Objective.of(form, y, Diagonal(np.ones(len(y))), 0.0)
    nearest = dispatcher.by_solver(form, euclidean).answer
    # A member on a curved boundary has no multiplier to expose its face.
    if not nearest.moved and (solution := dispatcher.accept(form, objective, nearest)):
        return solution
    first = dispatcher.by_solver(form, objective).answer
    bounds = bounds_of(form)[0]
    for origin in _origins(form, nearest, y):
        # Dependent equalities may not survive a shift: their rounding stays that of y.
        with contextlib.suppress(EmptySetError, ProjectionError):
            shifted = form._replace(b=form.b - form.A.dot(origin))
            centre = nearest._replace(u=nearest.u - origin)
            scaled, units = dispatcher.solver(form, False).work.normalized(shifted, centre)
            for u in nearest_on_face(scaled, (y - origin[form.at]) / units[0], metric.normalised()):
                u = origin + u * units
                u[: form.visible] = clip(u[: form.visible], bounds.lower, bounds.upper)
                for z in (first.z, 0 * first.z):
                    tied = Answer(u, z, f"{first.route}, then ties")
                    if solution := dispatcher.accept(form, objective, tied):
                        return solution
    raise ProjectionError(
        "Could not verify which minimiser is nearest y under this singular metric, as they nearly "
        "run along a curved boundary. Pass eps > 0, or a positive definite metric."
    )


def _extrapolated(
    dispatcher: Dispatcher, form: ConicForm, objective: Objective, y: Array, metric: Metric,
    share: float,
) -> Solution | None:  # fmt: skip
    """Richardson's extrapolation from three weights, confirmed under the singular metric itself."""
    metric, answers = metric.normalised(), []
    for weight in share * metric.smallest * np.array([3, 2, 1]):
        if isinstance(metric, Diagonal):
            definite: Metric = Diagonal(np.maximum(metric.weights, weight))
        elif weight >= tol.LEAST_NULL_WEIGHT:
            definite = Spectral(metric.basis, metric.spectrum, weight)
        else:
            return None
        answer = dispatcher.by_solver(form, Objective.of(form, y, definite, 0.0), False).answer
        if not answer.moved:
            return dispatcher.accept(form, objective, answer)
        answers.append(answer)
    (far, middle, near), visible = answers, slice(form.visible)
    size = peak(near.u[visible] - objective.y)
    rounding = tol.NOISE / share * max(peak(near.u[visible]), size)
    if peak((far.u - 2 * middle.u + near.u)[visible]) > tol.SMOOTH * size + rounding:
        return None
    u, z = (far[i] - 3 * middle[i] + 3 * near[i] for i in (0, 1))
    # A proximal step from there cleans it of rounding, and leaves no force along the null space.
    dispatcher.last, x = Answer(u, z, near.route), u[form.at]
    centre = x + metric.range_part(y - x)
    answer = dispatcher.by_solver(form, Objective.of(form, centre, definite, 0.0), False).answer
    if peak((answer.u - u)[visible]) > tol.CONFIRMED * size + rounding:
        return None
    return dispatcher.accept(form, objective, answer._replace(route="newton, then ties", moved=True))


def _origins(form: ConicForm, nearest: Answer, y: Array) -> list[Array]:
    """Faces are read against the size of x, so a set far from the origin is first moved to it."""
    x, origin = nearest.u[form.at], np.zeros(len(nearest.u))
    curved = peak((form.b - form.A.dot(nearest.u))[form.cones.linear :])
    if not (curved and peak(x) > tol.DRIFT * max(curved, peak(x - y))):
        return [origin]
    return [np.append(nearest.u[: form.visible], origin[form.visible :]), origin]
