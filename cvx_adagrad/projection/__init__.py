"""Projections, with plain arrays in and out."""

from ._dispatch import Dispatcher, Solution
from ._form import ConicForm, Entries, Varying
from ._geometry import Geometry, Pattern
from ._objective import Answer, Objective
from ._separable import separable_cost
from ._verifier import Residuals

__all__ = [
    "Answer",
    "ConicForm",
    "Dispatcher",
    "Entries",
    "Geometry",
    "Objective",
    "Pattern",
    "Residuals",
    "Solution",
    "Varying",
    "separable_cost",
]
