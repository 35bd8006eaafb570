"""Closed forms for simple sets, exact up to rounding.

Each is recognised by exact tests on the compiled rows. So it does not matter how the user spelled a
set, and one that only resembles a known shape is not taken for it.
"""

from ..._arrays import Indices
from .._bounds import Bounds
from .._form import ConicForm
from ._ball import Ball
from ._box import Box
from ._kernel import Kernel, Problem
from ._l1 import L1
from ._slab import Slab

__all__ = ["Ball", "Box", "Kernel", "Problem", "Slab", "recognise"]


def recognise(form: ConicForm, bounds: Bounds, rows: Indices) -> Kernel | None:
    """`rows` are the linear ones that are not among the bounds."""
    if form.visible != len(form.at) or not form.A.value.all():
        return None
    if form.lifted:
        return None if form.cones.curved else L1.recognise(form, bounds, rows)
    if form.cones.curved:
        return None if len(rows) else Ball.recognise(form, bounds)
    return Slab.recognise(form, bounds, rows) if len(rows) else Box(bounds)
