"""The general method: smoothing Newton, for every cone and metric."""

from ._solver import Effort, Solver

__all__ = ["Effort", "Solver"]
