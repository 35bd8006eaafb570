"""Streams of convex losses, one loss a round."""

from ._expression import Expression
from ._function import Function
from ._loss import Loss
from ._models import Hinge, Linear, Logistic, LogWealth, Squared
from ._softmax import Softmax

__all__ = [
    "Expression",
    "Function",
    "Hinge",
    "Linear",
    "LogWealth",
    "Logistic",
    "Loss",
    "Softmax",
    "Squared",
]
