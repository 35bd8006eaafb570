"""Active-set routes: polyhedra, alone or with l1, quadratic or entropy constraints."""

from ._curves import Quadratic
from ._dual_newton import DualNewton
from ._entropy import Entropy
from ._orthants import L1, Orthants
from ._polytope import Polytope
from ._route import ActiveSet
from ._sequential import Sequential

__all__ = [
    "L1",
    "ActiveSet",
    "DualNewton",
    "Entropy",
    "Orthants",
    "Polytope",
    "Quadratic",
    "Sequential",
]
