"""Align pandas input by label, without importing pandas.

Two labelled objects are paired by label, as in pandas, where a default index 0, 1, ... is a set of
labels like any other. An object without labels is paired by position.
"""

import itertools
import json
import math
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from ._arrays import Array, Indices
from ._inputs import LARGEST, as_point
from .errors import InputError

_SHOWN = 5  # labels of each kind in an error


class Labels(NamedTuple):
    """Names for the entries of an array: an axis for the rows and one for the columns, or one."""

    axes: tuple[Any, ...]  # each a pandas index or a list
    source: str  # where they came from, for errors
    restored: bool = False  # from JSON, where a label such as a date is kept as its text

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes))

    def flat(self) -> list[Any]:
        """One for each entry, by rows."""
        return list(self.axes[0] if len(self.axes) == 1 else itertools.product(*self.axes))

    def positions(self, given: "Labels") -> Indices | None:
        """Where each of our entries is in the flattened `given`; None if the order is the same."""
        theirs, ours = given.axes, self.axes
        if len(theirs) != len(ours):
            theirs, ours = (given.flat(),), (self.flat(),)
        if self.restored:
            theirs = tuple([_plain(label) for label in axis] for axis in theirs)
        if all(map(_same, theirs, ours)):
            return None
        mismatch = f"The labels of {given.source} do not match those of {self.source}"
        orders = [_order(a, b, mismatch) for a, b in zip(theirs, ours, strict=True)]
        return np.ravel_multi_index(np.ix_(*orders), tuple(map(len, theirs))).ravel()

    def overlaps(self, given: "Labels") -> bool:
        """Whether both name as many entries, and some entry alike."""
        theirs = map(_plain, given.flat()) if self.restored else given.flat()
        same_size = math.prod(self.shape) == math.prod(given.shape)
        return same_size and not set(self.flat()).isdisjoint(theirs)

    def to_json(self) -> str:
        return json.dumps([[_plain(label) for label in axis] for axis in self.axes])

    @classmethod
    def from_json(cls, text: str, source: str) -> "Labels":
        return cls(tuple(list(map(_plain, axis)) for axis in json.loads(text)), source, True)


class Coordinates:
    """The order of a point's entries, which the first labels that are met fix for good."""

    def __init__(self, shape: tuple[int, ...], labels: Labels | None = None) -> None:
        self.shape, self.labels = shape, labels

    def meet(self, given: Labels | None) -> Labels | None:
        """The labels to align with, which are the given ones if they are the first."""
        self.labels = self.labels or given
        return self.labels

    def point(self, value: Any, name: str, limit: float = LARGEST) -> Array:
        """`as_point`, in our order. It may share memory with `value`."""
        if type(value) is np.ndarray or (given := labels_of(value, f"`{name}`")) is None:
            return as_point(value, self.shape, name, limit)
        if self.labels is None:
            point, self.labels = as_point(value, self.shape, name, limit), given
            return point
        order = self.labels.positions(given)
        # A Series may name each entry of a matrix.
        flat = value.ndim == 1 and value.size == math.prod(self.shape)
        return reordered(as_point(value, value.shape if flat else self.shape, name, limit), order)


def is_labelled(value: Any) -> bool:
    """Whether it is a Series or a DataFrame."""
    return hasattr(value, "iloc")


def labels_of(value: Any, source: str) -> Labels | None:
    return Labels(tuple(value.axes), source) if is_labelled(value) else None


def row_labels(value: Any, source: str) -> Labels | None:
    return Labels((value.index,), f"the rows of {source}") if is_labelled(value) else None


def positions(wanted: Labels | None, given: Labels | None) -> Indices | None:
    """`Labels.positions`; None also if either side has no labels."""
    return None if wanted is None or given is None or given is wanted else wanted.positions(given)


def reordered(values: Array, order: Indices | None) -> Array:
    return values if order is None else values[order]


def _same(a: Any, b: Any) -> bool:
    return a.equals(b) if hasattr(a, "equals") and hasattr(b, "equals") else list(a) == list(b)


def _order(given: Any, wanted: Any, mismatch: str) -> Indices:
    if _same(given, wanted):  # then even repeated labels are paired in one way only
        return np.arange(len(given))
    given, wanted = (axis.tolist() if hasattr(axis, "tolist") else axis for axis in (given, wanted))
    places, known = {label: k for k, label in enumerate(given)}, Counter(wanted)
    faults = {
        "missing": [label for label in known if label not in places],
        "extra": [label for label in places if label not in known],
        "repeated": [label for label, count in (known | Counter(given)).items() if count > 1],
    }
    if found := [f"{kind} {_listed(labels)}" for kind, labels in faults.items() if labels]:
        raise InputError(
            f"{mismatch}: {'; '.join(found)}. Make them agree, or pass `.to_numpy()` to pair the "
            "entries by position."
        )
    return np.array([places[label] for label in wanted], np.intp)


def _listed(labels: list[Any]) -> str:
    more = f" and {len(labels) - _SHOWN:,} more" if len(labels) > _SHOWN else ""
    return ", ".join(map(repr, labels[:_SHOWN])) + more


def _plain(label: Any) -> Any:
    """A label as it comes back from JSON."""
    if isinstance(label, tuple | list):
        return tuple(map(_plain, label))
    label = label.item() if isinstance(label, np.number | np.bool_) else label
    return label if isinstance(label, str | int | float) and label == label else str(label)
