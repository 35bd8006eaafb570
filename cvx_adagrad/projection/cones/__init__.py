"""The cones of a conic form, each a batch of equal blocks."""

from ._base import Cone, CurvedCone, Directions, Nonnegative, Zero
from ._exponential import Exponential
from ._power import Power
from ._product import Jacobian, Product
from ._second_order import Rotated, SecondOrder
from ._semidefinite import Semidefinite

__all__ = [
    "Cone",
    "CurvedCone",
    "Directions",
    "Exponential",
    "Jacobian",
    "Nonnegative",
    "Power",
    "Product",
    "Rotated",
    "SecondOrder",
    "Semidefinite",
    "Zero",
]
