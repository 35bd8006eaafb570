"""Online learners."""

from ._adagrad import AdaGrad
from ._baselines import OnlineGradientDescent, OnlineNewtonStep
from ._learner import Learner
from ._sparse import Clip, SparseGradient

__all__ = [
    "AdaGrad",
    "Clip",
    "Learner",
    "OnlineGradientDescent",
    "OnlineNewtonStep",
    "SparseGradient",
]
