"""Convert between the checkers' flat values and the structured ones that the user sees.

Internally, a point is the vector of its real coordinates. H is None, a vector with a weight for
each entry, or a matrix with a row for each entry, which is Hermitian if any variable is complex.
"""

import dataclasses
from typing import Any

from .._arrays import Array
from .._labels import Coordinates
from .._space import Point, Space
from ..metrics import Metric, as_metric, metric_on
from ._faults import Counterexample, Fault


def metric_of(space: Space, H: Array | None) -> Metric:
    """H as a metric over the coordinates."""
    if H is None or not space.complex:
        return as_metric(H, (space.size,))
    if H.ndim == 1:
        return as_metric(H[space.entry], (space.size,))
    return metric_on(Coordinates(space), H)


def users_metric(space: Space, H: Array | None) -> Any:
    """H in the form that the function under test receives."""
    if H is None:
        return None
    if H.ndim == 1:
        return space.real.unflatten(H)
    return H.astype(complex if space.complex else float)


def users_point(space: Space, flat: Array | None, fault: Fault | None = None) -> Point:
    """A flat point in the declaration's structure. A result of the wrong shape is unchanged."""
    return flat if flat is None or fault is Fault.WRONG_SHAPE else space.unflatten(flat)


def users_example(space: Space, example: Counterexample) -> Counterexample:
    return dataclasses.replace(
        example,
        y=users_point(space, example.y),
        H=users_metric(space, example.H),
        got=users_point(space, example.got, example.fault),
        expected=users_point(space, example.expected),
    )
