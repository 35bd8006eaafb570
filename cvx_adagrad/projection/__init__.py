"""Projections, with plain arrays in and out."""

from ._dispatch import Dispatcher, Solution
from ._form import ConicForm, Entries, Varying, add_up, runs, starts_of
from ._geometry import Geometry, Pattern
from ._objective import Answer, Objective
from ._prepared import Prepared, project_partial, project_whole
from ._separable import separable_cost
from ._verifier import Residuals
from .kernels import Box

__all__ = [
    "Answer",
    "Box",
    "ConicForm",
    "Dispatcher",
    "Entries",
    "Geometry",
    "Objective",
    "Pattern",
    "Prepared",
    "Residuals",
    "Solution",
    "Varying",
    "add_up",
    "project_partial",
    "project_whole",
    "runs",
    "separable_cost",
    "starts_of",
]
