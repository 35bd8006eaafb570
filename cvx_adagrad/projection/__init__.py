"""Projections, with plain arrays in and out."""

from ._form import ConicForm, Entries
from ._geometry import Geometry
from ._route import Memory
from .conic import Residuals
from .shapes import separable_cost

__all__ = ["ConicForm", "Entries", "Geometry", "Memory", "Residuals", "separable_cost"]
