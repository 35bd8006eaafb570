"""Online learners."""

from ._adagrad import AdaGrad
from ._baselines import OnlineGradientDescent, OnlineNewtonStep
from ._learner import Learner
from ._sparse import SparseGradient

__all__ = ["AdaGrad", "Learner", "OnlineGradientDescent", "OnlineNewtonStep", "SparseGradient"]
