"""The general route: any cones, any metric, every answer verified."""

from ._problem import Residuals
from ._solver import ConicAnswer, ConicSolver

__all__ = ["ConicAnswer", "ConicSolver", "Residuals"]
