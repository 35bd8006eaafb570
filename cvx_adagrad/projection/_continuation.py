"""Continuation, for a small set far from y: project a nearby point, then move it out to y."""

import contextlib

from .._arrays import peak
from ..errors import ProjectionError
from . import _tolerances as tol
from ._dispatch import Dispatcher, Solution
from ._form import ConicForm
from ._objective import Objective
from ._sizes import equilibrating_metric, sizes_in_units
from .solver import Effort


def solve_with_continuation(
    dispatcher: Dispatcher, form: ConicForm, objective: Objective
) -> Solution:
    """Project with the general solver, and fall back on continuation if that fails.

    Raises
    ------
    ProjectionError, EmptySetError
    """
    try:
        return dispatcher.by_solver(form, objective)
    except ProjectionError:
        solver = dispatcher.solver(form, not len(objective.weights))
        x = solver.latest.u[: form.visible]
        if len(x) and peak(x) < 1 / tol.SAFE and not solver.work.is_slow:
            with contextlib.suppress(ProjectionError):
                metric = equilibrating_metric(
                    sizes_in_units(x, x, dispatcher.verifier.find_units(form))
                )
                solution = _in_stages(form, objective, Objective(x, metric), dispatcher.verbose)
                dispatcher.resume_from(solution.answer)
                return solution
        raise


def _in_stages(form: ConicForm, objective: Objective, easy: Objective, verbose: bool) -> Solution:
    """Solve `easy`, and then move the target to y in stages.

    `easy` projects the last iterate of the failed attempts, which is usually near the set.
    """
    dispatcher = Dispatcher(form, verbose, reductions=0)
    x = dispatcher.by_solver(form, easy).answer.u[: form.visible]
    for share in tol.STAGES:
        stage = Objective(x + share * (objective.y - x), objective.metric, share * objective.cost)
        with contextlib.suppress(ProjectionError):
            dispatcher.by_solver(form, stage, Effort.QUICK)
    return dispatcher.by_solver(form, objective, Effort.MODERATE)
