"""The cones of a conic form, one file a kind."""

from ._cone import Batch, Cone, Eigenbasis, Orthant, call, join
from ._exponential import Exponential
from ._matrix_norm import MatrixNorm
from ._power import Power
from ._product import Product, batch_of
from ._second_order import Rotated, SecondOrder
from ._semidefinite import EXPLICIT_SIDE, Semidefinite
from ._smoothing import smooth_parts

__all__ = [
    "EXPLICIT_SIDE",
    "Batch",
    "Cone",
    "Eigenbasis",
    "Exponential",
    "MatrixNorm",
    "Orthant",
    "Power",
    "Product",
    "Rotated",
    "SecondOrder",
    "Semidefinite",
    "batch_of",
    "call",
    "join",
    "smooth_parts",
]
