"""AdaGrad on any CVXPY set, with exact projections in AdaGrad's own metric."""

from . import losses, plots
from .checks import assert_projection, check_adagrad, check_projection
from .errors import (
    CheckpointError,
    CvxAdaGradError,
    EmptySetError,
    InputError,
    InputTypeError,
    ProjectionError,
    SizeLimitError,
    UnboundedSetError,
)
from .learners import AdaGrad, Learner, OnlineGradientDescent, OnlineNewtonStep
from .projection import Residuals
from .runs import Hindsight, Sweep, Trace, run, sweep
from .sets import ConvexSet, Projection, soft

__version__ = "0.1.0"

__all__ = [
    "AdaGrad",
    "CheckpointError",
    "ConvexSet",
    "CvxAdaGradError",
    "EmptySetError",
    "Hindsight",
    "InputError",
    "InputTypeError",
    "Learner",
    "OnlineGradientDescent",
    "OnlineNewtonStep",
    "Projection",
    "ProjectionError",
    "Residuals",
    "SizeLimitError",
    "Sweep",
    "Trace",
    "UnboundedSetError",
    "assert_projection",
    "check_adagrad",
    "check_projection",
    "losses",
    "plots",
    "run",
    "soft",
    "sweep",
]
