"""Why a set is empty: a minimal subset of its limits that cannot hold together."""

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

_SHOWN = 25  # constraints, or parameters, in a message


@contextlib.contextmanager
def naming_conflicts(declaration: Declaration) -> Iterator[None]:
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
    limits, minimal = list(range(len(keys))), False
    domain = [len(keys)] * (declaration.regularizer is not None)
    with contextlib.suppress(CvxAdaGradError):  # the error's own proof covers all the limits
        is_empty = Subsets(declaration).is_empty
        if is_empty(limits + domain) is not False:
            limits, minimal = minimal_conflict(limits, lambda some: is_empty(some + domain))
            if domain and is_empty(limits):
                domain = []
    text = _account(declaration, limits, minimal, bool(domain))
    error._among([keys[k] for k in limits], minimal, text)


def minimal_conflict(
    limits: list[int], is_empty: Callable[[list[int]], bool | None]
) -> tuple[list[int], bool]:
    """A subset of limits that conflict, and whether each of its members was shown to be needed.

    This is the deletion filter (Chinneck and Dravnieks, 1991) on ever shorter runs, which takes
    O(k log(n / k)) tests for k limits out of n. A run is dropped only on a proof.
    """
    needed: set[int] = set()  # what is needed in a set is needed in its subsets
    length = max(len(limits) // 2, 1)
    while True:
        before = limits
        for start in range(0, len(before), length):
            if needed.issuperset(run := set(before[start : start + length])):
                continue
            rest = [limit for limit in limits if limit not in run]
            if verdict := is_empty(rest):
                limits = rest
            elif verdict is False and len(run) == 1:
                needed |= run
        if length == 1 and limits is before:
            return limits, needed.issuperset(limits)
        length = max(length // (8 if limits is before else 2), 1)


def _account(declaration: Declaration, limits: list[int], minimal: bool, domain: bool) -> str:
    constraints = declaration.constraints
    members, labels, flat = constraints.members(), constraints.labels(), list(constraints)
    chosen = [k for limit in limits for k in members[limit]]
    parts: list[Any] = [flat[k] for k in chosen]
    lines = _cut([f"{labels[k]}: {describe(flat[k])}" for k in chosen[:_SHOWN]], len(chosen))
    if domain:
        parts.append(declaration.regularizer)
        lines.append(f"the domain of `regularizer`: {describe(declaration.regularizer)}")
    parts = parts or [part for _, part in declaration.parts()]
    variables = {id(v): v for part in parts for v in variables_of(part)}.values()
    limited = [v for v in variables if attributes_of(v)]
    given = [f"{v.name()} is declared with {', '.join(attributes_of(v))}" for v in limited]
    holders = parts if chosen or domain else limited
    parameters = {id(p): p for part in holders for p in parameters_of(part)}.values()
    given += map(_value, parameters)
    if not limits:
        head = "The conflict needs none of the constraints."
    elif minimal:
        head = "This cannot hold:" if len(lines) == 1 else "A minimal conflict is:"
    else:
        head = "These cannot hold together, though we could not show that each one is needed:"
    text = "\n  ".join([head, *lines])
    return text + ("\n  ".join(["\nHere", *_cut(given[:_SHOWN], len(given))]) if given else "")


def _value(parameter: cp.Parameter) -> str:
    return f"{parameter.name()} = {brief(value_of(parameter))}"


def _cut(lines: Sequence[str], count: int) -> list[str]:
    return [*lines, *[f"... and {count - len(lines):,} more"] * (count > len(lines))]
