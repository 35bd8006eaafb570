"""Active-set routes: polyhedra, alone or with one l1, quadratic or entropy constraint."""

from ._curves import Curve, Entropy, Quadratic
from ._dual_newton import DualNewton
from ._lifted import Lifted
from ._orthants import L1, Orthants
from ._polytope import Polytope
from ._route import ActiveSet
from ._sequential import Sequential

__all__ = [
    "L1",
    "ActiveSet",
    "Curve",
    "DualNewton",
    "Entropy",
    "Lifted",
    "Orthants",
    "Polytope",
    "Quadratic",
    "Sequential",
]
