"""The rows of a form that bound one entry of x."""

import numpy as np

from .._arrays import EPS, Array, Indices, Mask, clip
from .._native import Index, Struct, index, jit
from ..errors import EmptySetError, UnboundedSetError
from ._form import ConicForm


class Bounds(Struct):
    """Per entry of x: its tightest bounds, their rows, and 1 / its coefficient in each row."""

    lower: Array
    upper: Array
    lower_row: Index
    upper_row: Index
    lower_scale: Array
    upper_scale: Array


def bounds_of(form: ConicForm) -> tuple[Bounds, Indices]:
    """The bounds on x, and the indices of the other linear rows."""
    A, cones, size = form.A, form.cones, form.visible
    rest: Mask = np.arange(cones.size) < cones.linear
    single = A.where(
        (cones.nonnegative() & (A.row_counts() == 1))[A.row] & (A.column < size) & (A.value != 0)
    )
    rest[single.row] = False
    ends, equal = form.b[single.row] / single.value + 0.0, single.row < cones.equalities
    fields: dict[str, np.ndarray] = {}
    for side, sign, tightest in (("lower", -1, np.maximum), ("upper", 1, np.minimum)):
        bound, row, scale = np.full(size, sign * np.inf), np.zeros(size, np.intp), np.zeros(size)
        chosen = equal | (sign * single.value > 0)
        tightest.at(bound, single.column[chosen], ends[chosen])
        best = single.where(chosen & (ends == bound[single.column]))
        row[best.column], scale[best.column] = best.row, 1 / best.value
        fields |= {side: bound, f"{side}_row": index(row), f"{side}_scale": scale}
    lower, upper = fields["lower"], fields["upper"]
    if np.count_nonzero(crossed := lower - upper > 8 * EPS * abs(lower)):
        raise EmptySetError.by(
            ((lower - upper)[crossed] / (abs(lower) + abs(upper))[crossed]).max()
        )
    np.maximum(lower, upper, out=upper)
    return Bounds(**fields), rest.nonzero()[0]


@jit
def add_bound_multiplier(bounds: Bounds, j: int, x: float, descent: float, z: Array) -> None:
    """Add entry j's negative gradient to the multiplier of the active bound that opposes it."""
    # Branch-free, as branches here would be mispredicted half of the time.
    up, down = (descent > 0) & (x == bounds.upper[j]), (descent < 0) & (x == bounds.lower[j])
    z[bounds.upper_row[j]] += (descent if up else 0.0) * bounds.upper_scale[j]
    z[bounds.lower_row[j]] += (descent if down else 0.0) * bounds.lower_scale[j]


def box_corner(direction: Array, lower: Array, upper: Array) -> Array:
    """The bound that the direction points to, and 0 where the direction is 0."""
    return np.where(direction > 0, upper, np.where(direction < 0, lower, 0.0))


def box_support(direction: Array, lower: Array, upper: Array) -> float:
    return float((direction * box_corner(direction, lower, upper)).sum())


def box_argmax(direction: Array, bounds: Bounds) -> Array:
    """A maximiser of direction @ x on the box. Entries with a zero direction are nearest 0."""
    x = clip(box_corner(direction, bounds.lower, bounds.upper), bounds.lower, bounds.upper)
    if np.isinf(x).any():
        raise UnboundedSetError
    return x
