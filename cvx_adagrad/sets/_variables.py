"""The variables of a set: one, or a dict or list of them."""

from collections.abc import Iterable, Mapping
from typing import Any

import cvxpy as cp

from .._space import Part, Space
from ..errors import InputError, InputTypeError
from ._tree import substitute


class Variables:
    """The CVXPY `leaves` in the order of their declaration, and the `space` of their values."""

    def __init__(self, declared: Any) -> None:
        container: type | None = None
        items: dict[Any, Any] = {0: declared}
        if isinstance(declared, Mapping):
            container, items = dict, dict(declared)
        elif isinstance(declared, list | tuple):
            container, items = list, dict(enumerate(declared))
        _check(items, container)
        self.leaves: tuple[cp.Variable, ...] = tuple(items.values())
        parts = (
            Part(key, str(key) if container is dict else v.name(), v.shape, bool(v.is_complex()))
            for key, v in items.items()
        )
        self.space = Space(parts, container)

    @property
    def declared(self) -> Any:
        return self.space.join(self.leaves)

    def __str__(self) -> str:
        return ", ".join(part.name for part in self.space.parts)

    def holds(self, variables: Iterable[cp.Variable]) -> bool:
        """Whether all the given variables are among the set's own, so none is auxiliary."""
        return set(map(id, variables)) <= set(map(id, self.leaves))

    def vector(self) -> cp.Expression:
        """The coordinates, as a real expression."""
        pieces = []
        for leaf in self.leaves:
            if leaf.is_complex():
                halves = [cp.vec(half(leaf), order="C") for half in (cp.real, cp.imag)]
                pieces.append(cp.vec(cp.vstack(halves), order="F"))
            else:
                pieces.append(cp.vec(leaf, order="C"))
        return cp.hstack(pieces) if len(pieces) > 1 else pieces[0]

    def replacing(self, expression: cp.Expression, old: "Variables") -> cp.Expression:
        """The expression with our variables in the places of the `old` ones."""
        return substitute(expression, dict(zip(map(id, old.leaves), self.leaves, strict=True)))


def attributes_of(variable: cp.Variable) -> list[str]:
    """The names of the attributes, such as "nonneg", with which the variable was declared."""
    return [name for name, a in variable.attributes.items() if a is not False and a is not None]


def _check(items: dict[Any, Any], container: type | None) -> None:
    if not items:
        raise InputError("`variable` holds no variables.")
    seen: dict[int, str] = {}
    others = "" if container else ", or a dict or list of them"
    for key, variable in items.items():
        name = f"`variable[{key!r}]`" if container else "`variable`"
        if not isinstance(variable, cp.Variable):
            raise InputTypeError(
                f"{name} must be a cvxpy.Variable{others}, "
                f"not {type(variable).__name__}. To constrain an expression, make a variable and "
                "set it equal to the expression."
            )
        if variable.size == 0:
            raise InputError(f"{name} has no entries.")
        if seen.setdefault(id(variable), name) != name:
            raise InputError(f"{seen[id(variable)]} and {name} are one variable. List it once.")
    if len(set(map(str, items))) < len(items):
        raise InputError(f"The keys of `variable` must differ as text, but are {list(items)}.")
