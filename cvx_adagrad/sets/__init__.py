"""Convex sets declared in CVXPY."""

from ._convex_set import ConvexSet, as_set
from ._declaration import describe
from ._projection import Projection
from ._projector import Projector

__all__ = ["ConvexSet", "Projection", "Projector", "as_set", "describe"]
