"""Cross-checks of other people's projections and AdaGrad implementations."""

from ._adagrad import check_adagrad
from ._adagrad_report import AdaGradReport
from ._faults import Counterexample, Fault
from ._projection import assert_projection, check_projection
from ._projection_report import ProjectionReport
from ._variants import Cause

__all__ = [
    "AdaGradReport",
    "Cause",
    "Counterexample",
    "Fault",
    "ProjectionReport",
    "assert_projection",
    "check_adagrad",
    "check_projection",
]
