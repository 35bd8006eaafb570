"""The general method: smoothing Newton, for every cone and metric."""

from ._solver import Solver

__all__ = ["Solver"]
