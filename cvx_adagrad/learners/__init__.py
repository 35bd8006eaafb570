"""Online learners."""

from ._adagrad import AdaGrad
from ._baselines import OnlineGradientDescent, OnlineNewtonStep
from ._bounds import EVERYWHERE, Tally, add_gradient
from ._learner import Learner
from ._sparse import Gradient, SparseGradient, as_sparse, dense
from ._stepper import Stepper, commit, load, propose, spread

__all__ = [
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
    "load",
    "propose",
    "spread",
]
