"""Convex sets declared in CVXPY."""

from ._convex_set import ConvexSet, as_set
from ._declaration import check_convex_scalar, describe
from ._projection import Projection
from ._projector import Projector

__all__ = ["ConvexSet", "Projection", "Projector", "as_set", "check_convex_scalar", "describe"]
