"""The general route: any cones, any metric, every answer verified."""

from ._extents import Extents
from ._problem import Residuals
from ._solver import ConicAnswer, ConicSolver

__all__ = ["ConicAnswer", "ConicSolver", "Extents", "Residuals"]
