"""AdaGrad on any CVXPY set, with exact projections in AdaGrad's own metric."""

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
from .learners import AdaGrad, OnlineGradientDescent, OnlineNewtonStep
from .projection import Residuals
from .sets import ConvexSet, Projection

__all__ = [
    "AdaGrad",
    "CheckpointError",
    "ConvexSet",
    "CvxAdaGradError",
    "EmptySetError",
    "InputError",
    "InputTypeError",
    "OnlineGradientDescent",
    "OnlineNewtonStep",
    "Projection",
    "ProjectionError",
    "Residuals",
    "SizeLimitError",
    "UnboundedSetError",
]
