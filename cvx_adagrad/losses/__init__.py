"""Streams of convex losses, one loss a round.

The first seven names are for users. The others are for `run`.
"""

from ._expression import Expression
from ._function import Function
from ._loss import Gradient, Loss
from ._models import Hinge, Linear, Logistic, LogWealth, Squared
from ._regularizer import Regularizer
from ._rows import as_count
from ._stream import Stream, as_stream

__all__ = [
    "Expression",
    "Function",
    "Gradient",
    "Hinge",
    "Linear",
    "LogWealth",
    "Logistic",
    "Loss",
    "Regularizer",
    "Squared",
    "Stream",
    "as_count",
    "as_stream",
]  # fmt: skip
