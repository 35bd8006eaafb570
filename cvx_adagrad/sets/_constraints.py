"""The constraints of a set: a list of them, or a dict by name."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.elementwise.power import Power

from ..errors import EmptySetError, InputError, InputTypeError
from ._known_atoms import check_atoms
from ._tree import describe, walk


class Constraints(tuple[cp.Constraint, ...]):
    """A tuple of all the constraints. Those declared in a dict can also be indexed by name.

    A *group* is one item of the declaration, and its key is its name or its position. A named group
    may hold several constraints.
    """

    _places: dict[Any, int | range] | None = None

    @property
    def named(self) -> bool:
        """Whether the constraints were declared in a dict."""
        return self._places is not None

    def keys(self) -> list[Any]:
        """The names, or else the positions."""
        return list(range(len(self)) if self._places is None else self._places)

    def values(self) -> list[Any]:
        """The constraint, or list of them, for each key."""
        declared = self.arrange(list(self))
        return list(declared.values()) if self.named else declared

    def items(self) -> list[tuple[Any, Any]]:
        """The pairs of `keys` and `values`."""
        return list(zip(self.keys(), self.values(), strict=True))

    def __contains__(self, item: Any) -> bool:
        return self._is_name(item) or super().__contains__(item)

    def _is_name(self, key: Any) -> bool:
        return isinstance(key, Hashable) and key in (self._places or ())

    def __getitem__(self, key: Any) -> Any:
        if self._places and self._is_name(key):
            return _taken(list(self), self._places[key])
        if isinstance(key, str):
            names = f"The names are {self.keys()}" if self.named else "They came in a list"
            raise KeyError(f"No constraint has the name {key!r}. {names}.")
        return super().__getitem__(key)

    def members(self) -> list[Sequence[int]]:
        """For each group, the positions of its constraints."""
        places = range(len(self)) if self._places is None else self._places.values()
        return [[place] if isinstance(place, int) else place for place in places]

    def labels(self) -> list[str]:
        """For each constraint, the words that name it in a message."""
        if self._places is None:
            return [f"constraint {index}" for index in range(len(self))]
        return [label for name, place in self._places.items() for label in _labels(name, place)]

    def arrange(self, items: list[Any]) -> Any:
        """Arrange one item per constraint in a list or dict, like the declaration."""
        if self._places is None:
            return items
        return {name: _taken(items, place) for name, place in self._places.items()}

    def by_key(self, items: Iterable[Any]) -> Any:
        """Arrange one item per group in a list or, if the groups have names, a dict."""
        return list(items) if self._places is None else dict(zip(self._places, items, strict=True))


def as_constraints(declared: Any) -> Constraints:
    """Validate declared constraints, including their convexity, and return them flattened."""
    if isinstance(declared, Constraints):
        return declared
    places: dict[Any, int | range] | None = None
    if isinstance(declared, Mapping):
        items: list[Any] = []
        places = {}
        for name, value in declared.items():
            start, several = len(items), _is_collection(value)
            items += value if several else [value]
            places[name] = range(start, len(items)) if several else start
    elif isinstance(declared, cp.Constraint):
        items = [declared]
    elif _is_collection(declared) or isinstance(declared, np.ndarray):
        items = list(declared)
    else:
        raise InputTypeError(
            "`constraints` must be a list of CVXPY constraints, or a dict of them by name, not "
            f"{type(declared).__name__}."
        )
    unchecked = Constraints(items)
    unchecked._places = places
    checked = Constraints(_checked(unchecked))
    checked._places = places
    return checked


def not_convex(label: str, constraint: cp.Constraint) -> InputError:
    return InputError(
        f"The set must be convex, but {label} is not convex by the DCP rules: "
        f"{describe(constraint)}"
    )


def _checked(constraints: Constraints) -> Iterator[cp.Constraint]:
    groups = zip(constraints.keys(), constraints.members(), strict=True)
    keys = [key for key, members in groups for _ in members]
    for key, label, constraint in zip(keys, constraints.labels(), constraints, strict=True):
        if isinstance(constraint, bool | np.bool_):
            if not constraint:
                raise EmptySetError(f"The set is empty: {label} is False.")._with_conflict(
                    [key], True
                )
            constraint = cp.Constant(0) <= 0
        if not isinstance(constraint, cp.Constraint):
            raise InputTypeError(
                f"Item {label.removeprefix('constraint ')} of `constraints` must be a CVXPY "
                f"constraint such as `x >= 0`, not {type(constraint).__name__}."
            )
        if isinstance(constraint, cp.FiniteSet):
            raise InputError(f"The set must be convex, but {label} is a FiniteSet.")
        check_atoms(label, constraint)
        if not constraint.is_dcp() and not any(map(_has_varying_exponent, walk(constraint))):
            raise not_convex(label, constraint)
        yield constraint


def _is_collection(value: Any) -> bool:
    single = str | cp.Expression | cp.Constraint | Mapping | np.ndarray
    return isinstance(value, Iterable) and not isinstance(value, single)


def _has_varying_exponent(node: Any) -> bool:
    """Whether this is a power with a parameter as exponent, so that its curvature is unknown."""
    return isinstance(node, Power) and node.p_used is None


def _taken(items: list[Any], place: int | range) -> Any:
    return items[place] if isinstance(place, int) else items[place.start : place.stop]


def _labels(name: Any, place: int | range) -> list[str]:
    label = f"constraint {str(name) if isinstance(name, str) else name!r}"
    return [label] if isinstance(place, int) else [f"{label}[{k}]" for k in range(len(place))]
