"""Projections, with plain arrays in and out."""

from ._form import ConicForm, Entries
from ._geometry import Geometry
from ._route import Memory
from ._structure import separable_cost
from .conic import Residuals

__all__ = ["ConicForm", "Entries", "Geometry", "Memory", "Residuals", "separable_cost"]
