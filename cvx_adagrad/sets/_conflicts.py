"""Why a set is empty: an irreducible infeasible subset of its constraint groups."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cvxpy as cp

from .._arrays import brief
from ..errors import CvxAdaGradError, EmptySetError
from ._declaration import Declaration
from ._private_copy import value_of
from ._subsets import Subsets
from ._tree import describe, parameters_of, variables_of
from ._variables import attributes_of

_MAX_SHOWN = 25  # constraints, or parameters, in a message


@contextlib.contextmanager
def naming_conflicts(declaration: Declaration) -> Iterator[None]:
    """Add the conflicting constraints to any `EmptySetError` raised in this context."""
    try:
        yield
    except EmptySetError as error:
        name_conflict(error, declaration)
        raise


def name_conflict(error: EmptySetError, declaration: Declaration) -> None:
    """Add the conflict at the parameters' present values to an error that does not have it yet."""
    if error.conflict is not None:
        return
    keys = declaration.constraints.keys()
    groups, minimal = list(range(len(keys))), False
    domain = [len(keys)] * (declaration.regularizer is not None)
    with contextlib.suppress(CvxAdaGradError):  # on failure, report all groups as the conflict
        is_empty = Subsets(declaration).is_empty
        if is_empty(groups + domain) is not False:
            groups, minimal = minimal_conflict(groups, lambda some: is_empty(some + domain))
            if domain and is_empty(groups):
                domain = []
    text = _conflict_message(declaration, groups, minimal, bool(domain))
    error._with_conflict([keys[k] for k in groups], minimal, text)


def minimal_conflict(
    groups: list[int], is_empty: Callable[[list[int]], bool | None]
) -> tuple[list[int], bool]:
    """An infeasible subset of `groups`, and whether each of its members was shown to be needed.

    This is the deletion filter (Chinneck and Dravnieks, 1991) on ever shorter blocks, which takes
    O(k log(n / k)) tests for k groups out of n. A block is dropped only if the rest is proved
    infeasible; `is_empty` returns None when it cannot decide.
    """
    needed: set[int] = set()  # a group needed for a conflict is needed in its subsets too
    length = max(len(groups) // 2, 1)
    while True:
        before = groups
        for start in range(0, len(before), length):
            if needed.issuperset(block := set(before[start : start + length])):
                continue
            rest = [group for group in groups if group not in block]
            if verdict := is_empty(rest):
                groups = rest
            elif verdict is False and len(block) == 1:
                needed |= block
        if length == 1 and groups is before:
            return groups, needed.issuperset(groups)
        # Shrink the blocks faster after a pass that dropped none.
        length = max(length // (8 if groups is before else 2), 1)


def _conflict_message(
    declaration: Declaration, groups: list[int], minimal: bool, domain: bool
) -> str:
    constraints = declaration.constraints
    members, labels, flat = constraints.members(), constraints.labels(), list(constraints)
    chosen = [k for group in groups for k in members[group]]
    parts: list[Any] = [flat[k] for k in chosen]
    lines = _truncated(
        [f"{labels[k]}: {describe(flat[k])}" for k in chosen[:_MAX_SHOWN]], len(chosen)
    )
    if domain:
        parts.append(declaration.regularizer)
        lines.append(f"the domain of `regularizer`: {describe(declaration.regularizer)}")
    parts = parts or [part for _, part in declaration.parts()]
    variables = {id(v): v for part in parts for v in variables_of(part)}.values()
    with_attributes = [v for v in variables if attributes_of(v) not in ([], ["complex"])]
    given = [f"{v.name()} is declared with {', '.join(attributes_of(v))}" for v in with_attributes]
    sources = parts if chosen or domain else with_attributes
    parameters = {id(p): p for part in sources for p in parameters_of(part)}.values()
    given += map(_value, parameters)
    if not groups:
        head = "The conflict needs none of the constraints."
    elif minimal:
        head = "This cannot hold:" if len(lines) == 1 else "A minimal conflict is:"
    else:
        head = "These cannot hold together, though we could not show that each one is needed:"
    text = "\n  ".join([head, *lines])
    return text + (
        "\n  ".join(["\nHere", *_truncated(given[:_MAX_SHOWN], len(given))]) if given else ""
    )


def _value(parameter: cp.Parameter) -> str:
    return f"{parameter.name()} = {brief(value_of(parameter))}"


def _truncated(lines: Sequence[str], count: int) -> list[str]:
    return [*lines, *[f"... and {count - len(lines):,} more"] * (count > len(lines))]
