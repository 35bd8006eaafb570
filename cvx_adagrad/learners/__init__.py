"""Online learners."""

from ._adagrad import AUTO_EPS, AdaGrad
from ._baselines import OnlineGradientDescent, OnlineNewtonStep
from ._bounds import EVERYWHERE, Tally, add_gradient
from ._learner import Learner, descended
from ._sparse import Gradient, SparseGradient, as_sparse, dense
from ._stepper import Stepper, commit, load, propose, spread

__all__ = [
    "AUTO_EPS",
    "EVERYWHERE",
    "AdaGrad",
    "Gradient",
    "Learner",
    "OnlineGradientDescent",
    "OnlineNewtonStep",
    "SparseGradient",
    "Stepper",
    "Tally",
    "add_gradient",
    "as_sparse",
    "commit",
    "dense",
    "descended",
    "load",
    "propose",
    "spread",
]
