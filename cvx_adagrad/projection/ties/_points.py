"""Solutions of the forms that facial reduction makes along the way."""

from typing import NamedTuple

from ..._arrays import Array, peak
from ...errors import EmptySetError, ProjectionError
from ...metrics import Metric
from .. import _tolerances as tol
from .._dispatch import Dispatcher
from .._form import ConicForm, add_up
from .._objective import Answer, Objective
from ..solver import Effort


class PrimalDual(NamedTuple):
    """u, with its slack in the cones and its multiplier in their duals."""

    u: Array
    s: Array
    z: Array

    def dual_residual(self, form: ConicForm, y: Array, metric: Metric) -> float:
        """The largest entry of the Lagrangian's gradient."""
        gradient = add_up(form.at, metric.apply(self.u[form.at] - y), len(self.u))
        return peak(gradient + form.A.transpose_dot(self.z))

    def is_stationary(self, form: ConicForm, y: Array, metric: Metric) -> bool:
        """Whether the dual residual is small enough, beside z, to trust the face that z exposes."""
        return self.dual_residual(form, y, metric) <= max(
            tol.SIGNIFICANT * peak(self.z), tol.ROUNDING
        )


def minimiser(
    form: ConicForm, y: Array, metric: Metric, start: PrimalDual | None = None
) -> PrimalDual:
    dispatcher, objective = Dispatcher(form), Objective.of(form, y, metric, 0.0)
    effort = Effort.CENTRAL if start is None else Effort.MODERATE
    if start is not None:
        dispatcher.last = Answer(start.u, start.z / objective.unit, "")
    try:
        u, z = dispatcher.by_solver(form, objective, effort).answer[:2]
    except EmptySetError as error:  # which says nothing about the user's set
        raise ProjectionError from error
    return PrimalDual(u, form.cones.project(form.b - form.A.dot(u)), z * objective.unit)
