"""The general method: smoothing Newton, for every cone and metric, and its recoveries."""

from ._certificates import check_empty
from ._solver import Effort, Solver, cold_start, has_last_resort

__all__ = ["Effort", "Solver", "check_empty", "cold_start", "has_last_resort"]
