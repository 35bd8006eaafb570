"""Active-set routes: polyhedra, alone or with l1 or smooth constraints."""

from ._curves import Curve, LogSumExp, PNorm, Quadratic
from ._dual_newton import DualNewton
from ._entropy import Entropy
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
    "LogSumExp",
    "Orthants",
    "PNorm",
    "Polytope",
    "Quadratic",
    "Sequential",
]
