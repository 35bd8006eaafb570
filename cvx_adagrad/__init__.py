"""AdaGrad on any CVXPY set, with exact projections in AdaGrad's own metric."""

from .errors import (
    CvxAdaGradError,
    EmptySetError,
    InputError,
    InputTypeError,
    ProjectionError,
    SizeLimitError,
    UnboundedSetError,
)
from .learners import AdaGrad
from .projection import Residuals
from .sets import ConvexSet, Projection

__all__ = [
    "AdaGrad",
    "ConvexSet",
    "CvxAdaGradError",
    "EmptySetError",
    "InputError",
    "InputTypeError",
    "Projection",
    "ProjectionError",
    "Residuals",
    "SizeLimitError",
    "UnboundedSetError",
]
