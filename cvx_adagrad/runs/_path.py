"""The comparator of the dynamic regret: a path with one point for each round."""

from collections.abc import Mapping
from typing import Any

from .._arrays import Array, densified
from .._inputs import has_shape, shape_of
from .._labels import Coordinates, Labels, is_labelled
from ..errors import InputError
from ..learners import Learner
from ..losses._table import as_table


def as_path(comparator: Any, learner: Learner, index: Any, rounds: int) -> Array | None:
    """The comparator as one flat row a round, or None if it is a single point.

    `index` labels the run's rounds.
    """
    space = learner._space
    if not space.container:
        shape = shape_of(comparator)
        is_path = len(shape) > min(len(space.shape), 1) and not has_shape(comparator, space.shape)
        is_path = is_path and (shape[0] == rounds or shape[1:] == space.shape)
    elif isinstance(comparator, Mapping | list | tuple) and not space.fits(comparator):
        items = comparator.values() if isinstance(comparator, Mapping) else comparator
        is_path = len(comparator) == rounds != len(space.parts)
        is_path = is_path or any(shape_of(item)[:1] == (rounds,) for item in items)
    else:
        is_path = is_labelled(comparator) and comparator.ndim == 2
    if not is_path:
        return None
    table = as_table(comparator, "comparator")
    table.check(space)
    if table.lead.rounds != rounds:
        raise InputError(
            f"`comparator` has {table.lead.rounds:,} rows, but a path needs one for each of the "
            f"{rounds:,} rounds played."
        )
    if index is not None and table.lead.labels:
        order = Labels((index[:rounds],), "the run's rounds").positions(table.lead.labels)
        table = table if order is None else table.take(order)
    return densified(table.matrix(Coordinates(space, learner._coordinates.labels)))
