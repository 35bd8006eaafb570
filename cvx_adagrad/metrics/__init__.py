"""The metric H as a value, and the gradient histories that produce it."""

from ._histories import HISTORIES, DiagonalHistory, FullHistory, History
from ._parse import as_metric, metric_array, metric_on
from ._values import Decomposed, Diagonal, Metric, Spectral, check_dense_size, sum_of

__all__ = [
    "HISTORIES",
    "Decomposed",
    "Diagonal",
    "DiagonalHistory",
    "FullHistory",
    "History",
    "Metric",
    "Spectral",
    "as_metric",
    "check_dense_size",
    "metric_array",
    "metric_on",
    "sum_of",
]
