"""The layout of a point: from the user's arrays to one flat real vector, and back.

The *entries* of a point are those of its variables in the order of their declaration, each by rows.
Its *coordinates* are real: a complex entry has two, its real and then its imaginary part. So the
dot product of two flat vectors is Re <a, b>.
"""

import itertools
import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp
from scipy.linalg.blas import ddot

from ._arrays import Array, Indices, Mask, Matrix, brief
from ._inputs import FLOAT64, LARGEST, as_point, shape_of
from .errors import InputError, InputTypeError

Point: TypeAlias = Any  # an array, or a dict or list of arrays, as the variables were declared


class Part(NamedTuple):
    """One variable of a point."""

    key: Any  # in the dict or list
    name: str
    shape: tuple[int, ...]
    complex: bool = False

    @property
    def entries(self) -> int:
        return math.prod(self.shape)


class Space:
    """The points with these parts, held in a `container`: dict, list, or None for a bare array.

    Attributes
    ----------
    size, entries : int
        The number of coordinates, and of entries.
    plain : bool
        Whether a point is one real array.
    """

    def __init__(self, parts: Iterable[Part], container: type | None = None) -> None:
        self.parts, self.container = tuple(parts), container
        self.complex = any(part.complex for part in self.parts)
        self.plain = container is None and not self.complex
        self.shape = self.join(part.shape for part in self.parts)
        sizes = [part.entries * (1 + part.complex) for part in self.parts]
        self.size, self.entries = sum(sizes), sum(part.entries for part in self.parts)
        ends = itertools.pairwise(itertools.accumulate(sizes, initial=0))
        self.spans = [slice(*pair) for pair in ends]
        """The coordinates of each part."""
        self._slots = [
            (part.key, span if part.shape else (span.start, ...), part.shape)
            for part, span in zip(self.parts, self.spans, strict=True)
        ]
        self._real_container: Any = None if self.complex else container
        self._sliced = self._real_container if all(len(p.shape) < 2 for p in self.parts) else None

    @classmethod
    def of_shape(cls, shape: tuple[int, ...]) -> "Space":
        """The space of a single real array of this shape."""
        return cls([Part(0, "x", shape)])

    def join(self, items: Iterable[Any]) -> Any:
        """Put one item per part into the container: a dict, a list, or the bare item."""
        if self.container is dict:
            return {part.key: item for part, item in zip(self.parts, items, strict=True)}
        return list(items) if self.container else next(iter(items))

    def split(self, value: Any, name: str) -> list[Any]:
        """The inverse of `join`, with validation. A list may also come as a dict by position."""
        if self.container is None:
            return [value]
        keys = [part.key for part in self.parts]
        if isinstance(value, Mapping):
            faults = [f"lacks the key {key!r}" for key in keys if key not in value]
            faults += [f"has the unknown key {key!r}" for key in value if key not in keys]
            if faults:
                raise InputError(f"`{name}` {' and '.join(faults)}. The set's keys are {keys}.")
        elif self.container is dict:
            raise InputTypeError(
                f"`{name}` must be a dict with the keys {keys}, not {type(value).__name__}."
            )
        elif not (isinstance(value, list | tuple | np.ndarray) and shape_of(value)):
            raise InputTypeError(
                f"`{name}` must be a list with an item for each variable, not "
                f"{type(value).__name__}."
            )
        elif len(value) != len(keys):
            raise InputError(
                f"`{name}` has {len(value)} items, but needs one for each of the set's "
                f"{len(keys)} variables: {self}."
            )
        return [value[key] for key in keys]

    def named(self, name: str, part: Part) -> str:
        """The name of one part of the argument `name`, for messages."""
        return f"{name}[{part.key!r}]" if self.container else name

    def flatten(self, value: Point, name: str, limit: float = LARGEST) -> Array:
        """The checked coordinates, of norm below `limit`. They may share memory with `value`."""
        if self.plain:
            return as_point(value, self.shape, name, limit)
        if (flat := self.packed(value, limit)) is not None:
            return flat
        pairs = zip(self.parts, self.split(value, name), strict=True)
        entries = (as_point(v, p.shape, self.named(name, p), limit, p.complex) for p, v in pairs)
        return np.concatenate([part.view(FLOAT64) for part in entries])

    def packed(self, value: Any, limit: float) -> Array | None:
        """Fast path of `flatten` for a container of valid float64 arrays; otherwise None."""
        if type(value) is not self._real_container or len(value) != len(self._slots):
            return None
        flat = np.empty(self.size)
        try:
            for key, at, shape in self._slots:
                item = value[key]
                if type(item) is np.ndarray:
                    if item.dtype is not FLOAT64 or item.shape != shape:
                        return None
                    flat[at] = item if self._sliced or not shape else item.ravel()
                elif shape or not isinstance(item, float):
                    return None
                else:
                    flat[at[0]] = item  # type: ignore[index]
        except KeyError:
            return None
        return flat if ddot(flat, flat) < limit else None  # stricter than the norm, and faster

    def unflatten(self, flat: Array) -> Point:
        """A new point with these coordinates."""
        if self.plain:
            return flat.reshape(self.shape).copy()
        flat = flat.copy()
        if self._sliced is dict:
            point = {}
            for key, at, _ in self._slots:  # a comprehension would cost a call
                point[key] = flat[at]
            return point
        if self._sliced:
            return [flat[at] for _, at, _ in self._slots]
        return self.join(self.views(flat))

    def views(self, flat: Array) -> list[Any]:
        """A view of each part in contiguous `flat`. Leading axes, such as rounds, are kept."""
        return [
            flat[..., span].view(complex if p.complex else float).reshape(flat.shape[:-1] + p.shape)
            for p, span in zip(self.parts, self.spans, strict=True)
        ]

    def fits(self, value: Any) -> bool:
        """Whether the value has the container and the shapes of a point."""
        try:
            return list(map(shape_of, self.split(value, ""))) == [p.shape for p in self.parts]
        except (InputError, InputTypeError):
            return False

    def names(self) -> list[str]:
        """A name for each entry, such as ``x[0, 1]``."""
        return [
            f"{part.name}{list(at) if at else ''}"
            for part in self.parts
            for at in np.ndindex(part.shape)
        ]

    def brief(self, flat: Array) -> str:
        """A point on one line."""
        pairs = zip(self.parts, map(brief, self.views(flat)), strict=True)
        return ", ".join(
            f"{part.name} = {text}" if self.container else text for part, text in pairs
        )

    def __str__(self) -> str:
        return ", ".join(f"{part.name} of shape {part.shape}" for part in self.parts)

    @cached_property
    def real(self) -> "Space":
        """The space of weights: one real number an entry."""
        return Space((part._replace(complex=False) for part in self.parts), self.container)

    @cached_property
    def entry(self) -> Indices:
        """For each coordinate, the entry that it belongs to."""
        widths = np.repeat([1 + p.complex for p in self.parts], [p.entries for p in self.parts])
        return np.arange(self.entries).repeat(widths)

    @cached_property
    def imaginary(self) -> Mask:
        """For each coordinate, whether it is an imaginary part."""
        return np.diff(self.entry, prepend=-1) == 0

    def moduli(self, flat: Array) -> Array:
        """For each coordinate, the modulus of its entry."""
        return np.concatenate([abs(part).ravel() for part in self.views(flat)])[self.entry]

    def weights(self, diagonal: Array) -> Point:
        """A diagonal metric over the coordinates, as one weight an entry."""
        return self.real.unflatten(diagonal[~self.imaginary] if self.complex else diagonal)

    def coordinates(self, rows: Matrix) -> Matrix:
        """The coordinates of each row of entries. Real variables ignore imaginary parts."""
        if not (self.complex or np.iscomplexobj(rows)):
            return rows
        taken = rows[:, self.entry]
        if not sp.issparse(taken):
            return np.ascontiguousarray(np.where(self.imaginary, taken.imag, taken.real))
        values = np.where(self.imaginary[taken.indices], taken.data.imag, taken.data.real)
        return sp.csr_array((values, taken.indices, taken.indptr), taken.shape)

    def by_part(self, entries: Any) -> list[Any]:
        """Split a sequence with one item per entry into one slice per part."""
        ends = itertools.accumulate((part.entries for part in self.parts), initial=0)
        return [entries[start:stop] for start, stop in itertools.pairwise(ends)]
