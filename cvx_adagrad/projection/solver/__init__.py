"""The general method: smoothing Newton, for every cone and metric, and its recoveries."""

from ._certificates import balanced, check_empty
from ._solver import Effort, Solver, has_last_resort

__all__ = ["Effort", "Solver", "balanced", "check_empty", "has_last_resort"]
