"""Closed forms for simple sets, exact up to rounding."""

from ._ball import Ball
from ._base import Kernel, Partial
from ._box import Box, SoftThreshold
from ._l1_ball import BoxedL1Ball, L1Ball
from ._slab import Slab

__all__ = ["Ball", "Box", "BoxedL1Ball", "Kernel", "L1Ball", "Partial", "Slab", "SoftThreshold"]
