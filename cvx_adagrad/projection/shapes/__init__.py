"""Recognise shapes in a conic form.

Every test is on the compiled rows and is exact. So it does not matter how the user spelled a set,
and one that only resembles a known shape is not taken for it.
"""

from ._entropy import entropy_part
from ._l1 import l1_part
from ._linear import Linear, linear_part
from ._squares import Squares, separable_cost, without_squares

__all__ = [
    "Linear",
    "Squares",
    "entropy_part",
    "l1_part",
    "linear_part",
    "separable_cost",
    "without_squares",
]
