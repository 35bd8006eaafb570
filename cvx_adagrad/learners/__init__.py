"""Online learners."""

from ._adagrad import AdaGrad
from ._learner import Learner

__all__ = ["AdaGrad", "Learner"]
