"""A last way to a small set from far off: start beside it, and move the target out in stages."""

import contextlib

from .._arrays import peak
from ..errors import ProjectionError
from . import _tolerances as tol
from ._dispatch import Dispatcher, Solution
from ._form import ConicForm
from ._objective import Objective
from ._sizes import evening_metric, sizes_in_units
from .solver import Effort


def persevere(dispatcher: Dispatcher, form: ConicForm, objective: Objective) -> Solution:
    """The general method's projection, by continuation if it fails outright.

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
                metric = evening_metric(sizes_in_units(x, x, dispatcher.verifier.find_units(form)))
                solution = _in_stages(form, objective, Objective(x, metric), dispatcher.verbose)
                dispatcher.resume_from(solution.answer)
                return solution
        raise


def _in_stages(form: ConicForm, objective: Objective, easy: Objective, verbose: bool) -> Solution:
    """`easy` projects the end of the failed attempts, which is most often near the set."""
    dispatcher = Dispatcher(form, verbose, reductions=0)
    x = dispatcher.by_solver(form, easy).answer.u[: form.visible]
    for share in tol.STAGES:
        stage = Objective(x + share * (objective.y - x), objective.metric, share * objective.cost)
        with contextlib.suppress(ProjectionError):
            dispatcher.by_solver(form, stage, Effort.QUICK)
    return dispatcher.by_solver(form, objective, Effort.MODERATE)
