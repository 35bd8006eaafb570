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
from ._inputs import FLOAT64, LARGEST, as_point
from ._space import Part, Space
from .errors import InputError

_MAX_SHOWN = 5  # labels of each kind in an error


class Labels(NamedTuple):
    """Labels for the entries of an array: one axis, or a row axis and a column axis."""

    axes: tuple[Any, ...]  # each a pandas index or a list
    source: str  # where they came from, for errors
    restored: bool = False  # from JSON, where a label such as a date is kept as its text
    parts: "tuple[Labels | None, ...]" = ()  # with several variables, the labels of each

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes))

    def flat(self) -> list[Any]:
        """One label for each entry, in row-major order."""
        return list(self.axes[0] if len(self.axes) == 1 else itertools.product(*self.axes))

    def positions(self, given: "Labels") -> Indices | None:
        """Where each of our entries is in the flattened `given`; None if the order is the same."""
        theirs, ours = given.axes, self.axes
        if len(theirs) != len(ours):
            theirs, ours = (given.flat(),), (self.flat(),)
        if self.restored:
            theirs = tuple([_as_in_json(label) for label in axis] for axis in theirs)
        if all(map(_same, theirs, ours)):
            return None
        mismatch = f"The labels of {given.source} do not match those of {self.source}"
        orders = [_order(a, b, mismatch) for a, b in zip(theirs, ours, strict=True)]
        return np.ravel_multi_index(np.ix_(*orders), tuple(map(len, theirs))).ravel()

    def overlaps(self, given: "Labels") -> bool:
        """Whether both label the same number of entries, and have a label in common."""
        theirs = map(_as_in_json, given.flat()) if self.restored else given.flat()
        same_size = math.prod(self.shape) == math.prod(given.shape)
        return same_size and not set(self.flat()).isdisjoint(theirs)

    def to_json(self) -> str:
        return json.dumps([[_as_in_json(label) for label in axis] for axis in self.axes])

    @classmethod
    def from_json(cls, text: str, source: str) -> "Labels":
        return cls(tuple(list(map(_as_in_json, axis)) for axis in json.loads(text)), source, True)


class Coordinates:
    """The order of a point's entries. The first labelled input fixes it permanently.

    Each of several variables has labels of its own, and `labels` then runs over all their entries.
    """

    def __init__(self, space: Space | tuple[int, ...], labels: Labels | None = None) -> None:
        self.space = space if isinstance(space, Space) else Space.of_shape(space)
        self.shape, self.labels = self.space.shape, labels

    @property
    def parts(self) -> list[Labels | None]:
        """The labels of each variable."""
        if self.labels and self.space.container:
            return list(self.labels.parts)
        return [self.labels] * len(self.space.parts)

    def meet_part(self, k: int, given: Labels | None) -> Labels | None:
        """The labels to align variable k with. If it has none yet, it adopts the `given` ones."""
        parts = self.parts
        if parts[k] is None and given is not None:
            parts[k] = given
            self.labels = joined(self.space, parts) if self.space.container else given
        return parts[k]

    def meet(self, given: Labels | None) -> Labels | None:
        """Like `meet_part`, for `given` labels that cover the entries of all the variables."""
        if not self.space.container:
            return self.meet_part(0, given)
        if given is None:
            return self.labels
        wanted, theirs = self._all_labels(), given.flat()
        seen = list(map(_as_in_json, theirs)) if wanted.restored else theirs
        if set(seen) == set(wanted.flat()):
            return wanted
        # The variables that have no labels yet take, in order, those that are left over.
        known = set(self._own_labels())
        spare = [label for label, plain in zip(theirs, seen, strict=True) if plain not in known]
        needs = {k: p.entries for k, p in enumerate(self.space.parts) if not self.parts[k]}
        if len(spare) == sum(needs.values()):
            for k, count in needs.items():
                self.meet_part(k, Labels((spare[:count],), given.source))
                del spare[:count]
        # If the order is the same, labels that two variables share are not ambiguous.
        return given if all(self.parts) and self._own_labels() == seen else self._all_labels()

    def point(self, value: Any, name: str, limit: float = LARGEST) -> Array:
        """Like `Space.flatten`, but aligned by label. It may share memory with `value`."""
        space = self.space
        if type(value) is np.ndarray and space.plain:
            return as_point(value, self.shape, name, limit)
        if not space.container:
            return self._part(0, value, name, limit)
        if (flat := space.packed(value, limit)) is not None:
            return flat
        if is_labelled(value) and value.ndim == 1:  # it names each entry
            order = self._all_labels().positions(Labels((value.index,), f"`{name}`"))
            runs = space.by_part(reordered(value.to_numpy(), order))
            value = space.join(map(_shaped, runs, space.parts))
        items = enumerate(space.split(value, name))
        return np.concatenate([self._part(k, item, name, limit) for k, item in items])

    def _part(self, k: int, value: Any, name: str, limit: float) -> Array:
        part, labels = self.space.parts[k], self.parts[k]
        name, shape, order = self.space.named(name, part), part.shape, None
        if (given := labels_of(value, f"`{name}`")) and labels:
            order = labels.positions(given)
            if value.shape == (part.entries,):  # a Series may name each entry of a matrix
                shape = value.shape
        entries = reordered(as_point(value, shape, name, limit, part.complex), order)
        self.meet_part(k, given)
        return entries.view(FLOAT64)

    def _own_labels(self) -> list[Any]:
        """The variables' own labels, end to end."""
        labels = [label for own in self.parts if own for label in own.flat()]
        return list(map(_as_in_json, labels)) if self.labels and self.labels.restored else labels

    def _all_labels(self) -> Labels:
        return self.labels or joined(self.space, self.parts)


def joined(space: Space, parts: list[Labels | None]) -> Labels:
    """Labels for all entries. If two variables share a label, labels become ``name[label]``."""
    defaults = space.by_part(space.names())
    runs = [own.flat() if own else run for own, run in zip(parts, defaults, strict=True)]
    if len(set().union(*runs)) < sum(len(set(run)) for run in runs):
        for k, part in enumerate(space.parts):
            runs[k] = [f"{part.name}[{label}]" for label in runs[k]] if parts[k] else runs[k]
    source = " and ".join(dict.fromkeys(own.source for own in parts if own)) or "the set's entries"
    restored = any(own.restored for own in parts if own)
    flat = [_as_in_json(label) if restored else label for run in runs for label in run]
    return Labels((flat,), source, restored, tuple(parts))


def _shaped(entries: Array, part: Part) -> Array:
    """Reshape one variable's slice of a Series. It is made real if its imaginary part is 0."""
    real = np.iscomplexobj(entries) and not entries.imag.any()
    return (entries.real if real else entries).reshape(part.shape)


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
    """The position in `given` of each `wanted` label. Raises unless they match one to one."""
    if _same(given, wanted):  # then even repeated labels are not ambiguous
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
    more = f" and {len(labels) - _MAX_SHOWN:,} more" if len(labels) > _MAX_SHOWN else ""
    return ", ".join(map(repr, labels[:_MAX_SHOWN])) + more


def _as_in_json(label: Any) -> Any:
    """A label as it comes back from JSON."""
    if isinstance(label, tuple | list):
        return tuple(map(_as_in_json, label))
    label = label.item() if isinstance(label, np.number | np.bool_) else label
    return label if isinstance(label, str | int | float) and label == label else str(label)
