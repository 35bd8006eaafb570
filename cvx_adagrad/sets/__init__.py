"""Convex sets declared in CVXPY."""

from ._compiled import CompiledSet
from ._compiler import Compiler
from ._convex_set import ConvexSet, as_set
from ._declaration import check_convex_scalar
from ._duals import flat_size, multipliers_by_round
from ._exact_atoms import exact, needs_nonnegative_base
from ._exclusive import using_cvxpy
from ._private_copy import like
from ._projection import Projection
from ._projector import Projector
from ._soft import soft
from ._tree import describe, kind, parameters_of, parts, substitute, variables_of, walk
from ._variables import Variables

__all__ = [
    "CompiledSet",
    "Compiler",
    "ConvexSet",
    "Projection",
    "Projector",
    "Variables",
    "as_set",
    "check_convex_scalar",
    "describe",
    "exact",
    "flat_size",
    "kind",
    "like",
    "multipliers_by_round",
    "needs_nonnegative_base",
    "parameters_of",
    "parts",
    "soft",
    "substitute",
    "using_cvxpy",
    "variables_of",
    "walk",
]
