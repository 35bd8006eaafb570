"""The general method: smoothing Newton, for every cone and metric, and its recoveries."""

from ._certificates import check_empty, drop_unbalanced
from ._solver import Effort, Solver, can_use_interior_point

__all__ = ["Effort", "Solver", "can_use_interior_point", "check_empty", "drop_unbalanced"]
