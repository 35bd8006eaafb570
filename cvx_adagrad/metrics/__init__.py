"""The metric H as a value, and the gradient histories that produce it."""

from ._histories import DiagonalHistory, FullHistory, History, accumulate
from ._parse import as_metric, metric_array, metric_on
from ._values import (
    Decomposed,
    Diagonal,
    Metric,
    Spectral,
    check_dense_size,
    descend,
    relative_sum,
    squared_distance,
    sum_of,
)

__all__ = [
    "Decomposed",
    "Diagonal",
    "DiagonalHistory",
    "FullHistory",
    "History",
    "Metric",
    "Spectral",
    "accumulate",
    "as_metric",
    "check_dense_size",
    "descend",
    "metric_array",
    "metric_on",
    "relative_sum",
    "squared_distance",
    "sum_of",
]
