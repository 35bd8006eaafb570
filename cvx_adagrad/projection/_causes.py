"""What to tell a user whose problem no method has solved."""

import math

import numpy as np

from . import _tolerances as tol
from ._form import ConicForm
from ._objective import Objective
from .solver import can_use_interior_point


def failure(form: ConicForm, objective: Objective, tried: list[str], margin: float) -> str:
    """The error message, with the likeliest cause. `margin` is from `slater_margin`, or NaN."""
    values, costs = (abs(each[each != 0]) for each in (form.A.value, objective.cost))
    spread = np.ptp(np.log10(values)) if len(values) else 0.0
    if abs(margin) <= tol.FACE:
        cause = (
            f"the constraints only touch, or nearly (their room is a relative {margin:.0e}). "
            "Write that part as an equality, or give it some room"
        )
    elif not can_use_interior_point(form):
        cause = (
            "a degenerate semidefinite block or matrix norm, which is too large for our slower "
            "methods. Use a smaller matrix, or a named `solver`"
        )
    elif 0 < objective.rcond < tol.GAP:
        cause = f"the metric's condition number, {1 / objective.rcond:.0e}. Use a larger eps"
    elif len(costs) and costs.min() < tol.GAP * costs.max():
        cause = f"costs that differ by a factor of {costs.max() / costs.min():.0e}"
    elif spread > -math.log10(tol.GAP):
        cause = (
            f"coefficients that span {spread:.0f} orders of magnitude. Give the entries of the "
            "variable similar units"
        )
    else:
        cause = (
            "constraints that are nearly dependent, or a solution that is far larger or smaller "
            "than the data. Remove redundant constraints, or bound the set"
        )
    goal = "a support point" if objective.metric is None else "the projection"
    methods = ", ".join(dict.fromkeys(["Newton", *tried]))
    return (
        f"Could not verify {goal}, nor prove that there is none. Tried: {methods}. The likely "
        f"cause is {cause}."
    )
