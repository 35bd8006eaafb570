"""The user's variables, constraints and optional regulariser, validated."""

from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import scipy.sparse as sp

from ..errors import InputError, InputTypeError
from ._constraints import as_constraints
from ._exact_atoms import exact
from ._exclusive import using_cvxpy
from ._known_atoms import check_atoms
from ._private_copy import value_of
from ._tree import describe, variables_of, walk
from ._variables import Variables


class Declaration:
    """A declaration known to be convex and continuous. Parameters may still be unset."""

    def __init__(self, variable: Any, constraints: Any, regularizer: Any = None) -> None:
        self.variables, self.constraints = Variables(variable), as_constraints(constraints)
        self.regularizer = regularizer
        if regularizer is not None:
            check_convex_scalar(regularizer, "regularizer")
        leaves = [_checked_leaves(label, part) for label, part in self.parts()]
        found = {id(leaf): leaf for held in leaves for leaf in held}
        self.parameters = [leaf for leaf in found.values() if isinstance(leaf, cp.Parameter)]
        self._check_variables([leaf for leaf in found.values() if isinstance(leaf, cp.Variable)])

    def parts(self) -> Iterator[tuple[str, Any]]:
        """Each variable, constraint and regulariser, with its label for error messages."""
        space = self.variables.space
        for part, leaf in zip(space.parts, self.variables.leaves, strict=True):
            yield f"`{space.named('variable', part)}`", leaf
        yield from zip(self.constraints.labels(), self.constraints, strict=True)
        if self.regularizer is not None:
            yield "`regularizer`", self.regularizer

    def fingerprint(self) -> list[bytes]:
        """The bytes of each parameter's value, for detecting changes, even those made in place."""
        return [value_of(parameter).tobytes() for parameter in self.parameters]

    def bad_number_error(self, is_faulty: Any, fault: str) -> InputError:
        """An error that names the first parameter or part with a number that `is_faulty`."""
        for parameter in self.parameters:
            if is_faulty(value_of(parameter)).any():
                return InputError(f"The parameter {parameter.name()} holds {fault}.")
        for label, part in self.parts():
            for constant in (node for node in walk(part) if isinstance(node, cp.Constant)):
                value = constant.value
                if is_faulty(value.data if sp.issparse(value) else value).any():
                    return InputError(f"There is {fault} in {label}: {describe(part)}")
        return InputError(f"The constraints evaluate to {fault}.")

    def _check_variables(self, variables: list[cp.Variable]) -> None:
        ours = set(map(id, self.variables.leaves))
        name = f"{'the variable' if len(ours) == 1 else 'any of the variables'} {self.variables}"
        groups = [set(map(id, variables_of(constraint))) for constraint in self.constraints]
        if groups and not any(ours & group for group in groups):
            raise InputError(
                f"None of the constraints involves {name}. Were they written for another variable?"
            )
        if self.regularizer is not None:
            own = set(map(id, variables_of(self.regularizer)))
            if own.isdisjoint(ours.union(*groups)):
                raise InputError(f"`regularizer` does not involve {name}.")
            groups.append(own)
        if len({v.id for v in variables}) < len(variables):
            _check_copies(ours, variables, groups)


def _check_copies(ours: set[int], variables: list[cp.Variable], groups: list[set[int]]) -> None:
    """Reject a stray copy of a variable, such as one that was pickled separately.

    Variables are compared by identity. A stray copy has the CVXPY id, name and shape of another
    variable, and no chain of constraints links it to the set.
    """
    linked = set(ours)
    while reached := [group for group in groups if group & linked and not group <= linked]:
        linked.update(*reached)
    names = {(v.id, v.name(), v.shape) for v in variables if id(v) in linked}
    used = set().union(*groups)
    for v in variables:
        if id(v) in used - linked and (v.id, v.name(), v.shape) in names:
            raise InputError(
                f"There are two variables {v.name()}, and the constraints on one would have no "
                "effect. If one is a copy, pickle it together with its constraints, or use "
                "`K.variable`."
            )


def check_convex_scalar(expression: Any, name: str) -> None:
    if not isinstance(expression, cp.Expression):
        raise InputTypeError(
            f"`{name}` must be a CVXPY expression, not {type(expression).__name__}."
        )
    if expression.size != 1:
        raise InputError(f"`{name}` must be a scalar, but has shape {expression.shape}.")
    check_atoms(f"`{name}`", expression)
    if expression.is_complex():
        raise InputError(f"`{name}` must be real, but is complex: {describe(expression)}")
    with using_cvxpy():
        convex = expression.is_convex() and exact(expression).is_convex()
    if not convex:
        raise InputError(
            f"`{name}` is not convex by the DCP rules: {describe(expression)}. A parameter "
            "that weighs a convex term needs `nonneg=True`."
        )


def _checked_leaves(label: str, part: Any) -> list[Any]:
    """The variables and parameters in `part`. Raises if a variable is of an unsupported kind."""
    leaves = [node for node in walk(part) if isinstance(node, cp.Variable | cp.Parameter)]
    for variable in (leaf for leaf in leaves if isinstance(leaf, cp.Variable)):
        if kinds := [name for name in ("integer", "boolean") if variable.attributes[name]]:
            raise InputError(
                f"The variable {variable.name()} in {label} is {kinds[0]}. Only continuous "
                "variables are supported."
            )
        signed = variable.bounds or variable.is_nonneg() or variable.is_nonpos()
        if signed and variable.is_complex():
            raise InputError(
                f"The variable {variable.name()} in {label} is complex, so it can have no sign or "
                "bounds. Constrain its `cp.real` and `cp.imag` parts."
            )
    return leaves
