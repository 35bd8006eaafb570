"""The tie-breaker: of all minimisers under a singular metric, the one nearest y."""

from ._limit import nearest_minimiser

__all__ = ["nearest_minimiser"]
