"""Recognise shapes in a conic form.

Every test is on the compiled rows and is exact. So it does not matter how the user spelled a set,
and one that only resembles a known shape is not taken for it.
"""

from ._l1 import l1_part
from ._linear import Linear, linear_part
from ._squares import Squares, separable_cost, without_squares
from ._sums import smooth_sum

__all__ = [
    "Linear",
    "Squares",
    "l1_part",
    "linear_part",
    "separable_cost",
    "smooth_sum",
    "without_squares",
]
