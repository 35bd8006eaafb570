"""What the user declared: a variable, constraints and perhaps a regulariser, checked."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.lin_ops.lin_utils import ID_COUNTER

from .._arrays import densified
from ..errors import EmptySetError, InputError, InputTypeError
from ._exact_atoms import ExactAtoms


class Declaration:
    """A declaration known to be convex, real and continuous. Parameters may still be unset."""

    def __init__(self, variable: Any, constraints: Any, regularizer: Any = None) -> None:
        if not isinstance(variable, cp.Variable):
            raise InputTypeError(
                f"`variable` must be a cvxpy.Variable, not {type(variable).__name__}. To constrain "
                "an expression, make a variable and set it equal to the expression."
            )
        if variable.size == 0:
            raise InputError("`variable` has no entries.")
        self.variable, self.constraints = variable, _as_constraints(constraints)
        self.regularizer = regularizer
        if regularizer is not None:
            check_convex_scalar(regularizer, "regularizer")
        parts = list(self.parts())
        for label, part in parts:
            _check_leaves(label, part)
            _check_parameters(label, part)
        if self.constraints and not any(_involves(c, variable) for c in self.constraints):
            raise InputError(
                f"None of the constraints involves the variable {variable.name()}. Were they "
                "written for another variable?"
            )
        known = (v for _, part in parts[:-1] for v in part.variables())
        if regularizer is not None and not any(_involves(regularizer, v) for v in known):
            raise InputError(f"`regularizer` does not involve the variable {variable.name()}.")
        found = {id(p): p for _, part in parts for p in part.parameters()}
        self.parameters: list[cp.Parameter] = list(found.values())

    def __getstate__(self) -> tuple[dict[str, Any], int]:
        return vars(self), ID_COUNTER.count

    def __setstate__(self, state: tuple[dict[str, Any], int]) -> None:
        # CVXPY tells objects apart by a count. In a new process it would hand out the unpickled
        # objects' numbers again, and silently take a new variable for one of them.
        vars(self).update(state[0])
        ID_COUNTER.count = max(ID_COUNTER.count, state[1])

    def __deepcopy__(self, memo: dict[int, Any]) -> "Declaration":
        twin = object.__new__(Declaration)
        vars(twin).update(copy.deepcopy(vars(self), memo))
        # The copies get new numbers, but keep compiled fragments that hold the old ones.
        for node in memo.values():
            if isinstance(node, cp.Expression):
                vars(node).pop("_lazy_canonical_form", None)
        return twin

    def parts(self) -> Iterator[tuple[str, Any]]:
        """Each piece, with the words that name it in an error."""
        yield "`variable`", self.variable
        for index, constraint in enumerate(self.constraints):
            yield f"constraint {index}", constraint
        if self.regularizer is not None:
            yield "`regularizer`", self.regularizer

    def rewritten(self, rewrite: ExactAtoms, level: cp.Expression) -> list[cp.Constraint]:
        """The constraints in order, then regulariser <= level, then what the rewriting adds."""
        constraints = [rewrite(constraint) for constraint in self.constraints]
        if self.regularizer is not None:
            constraints.append(rewrite(self.regularizer) <= level)
        return constraints + rewrite.further

    def fingerprint(self) -> list[bytes]:
        """Changes when the value of a parameter does, even in place."""
        return [value_of(parameter).tobytes() for parameter in self.parameters]

    def blame(self, is_faulty: Any, fault: str) -> InputError:
        """An error that names the first parameter or piece that holds a faulty number."""
        for parameter in self.parameters:
            if is_faulty(value_of(parameter)).any():
                return InputError(f"The parameter {parameter.name()} holds {fault}.")
        for label, part in self.parts():
            for constant in part.constants():
                value = constant.value
                if is_faulty(value.data if sp.issparse(value) else value).any():
                    return InputError(f"There is {fault} in {label}: {describe(part)}")
        return InputError(f"The constraints evaluate to {fault}.")


def describe(part: Any) -> str:
    """A constraint or expression on one short line."""
    text = " ".join(str(part).split())
    return text if len(text) <= 100 else f"{text[:60]} ... {text[-35:]}"


def value_of(parameter: cp.Parameter) -> np.ndarray:
    value = parameter.value_sparse if parameter.attributes["sparsity"] else parameter.value
    if value is None:
        raise InputError(f"The parameter {parameter.name()} has no value. Set its `.value` first.")
    return value if type(value) is np.ndarray else densified(value)


def _as_constraints(constraints: Any) -> tuple[cp.Constraint, ...]:
    if isinstance(constraints, cp.Constraint):
        constraints = [constraints]
    if not isinstance(constraints, Iterable) or isinstance(constraints, str | cp.Expression):
        raise InputTypeError(
            f"`constraints` must be a list of CVXPY constraints, not {type(constraints).__name__}."
        )
    checked = []
    for index, constraint in enumerate(constraints):
        if isinstance(constraint, bool | np.bool_):
            if not constraint:
                raise EmptySetError(f"The set is empty: constraint {index} is False.")
            constraint = cp.Constant(0) <= 0
        if not isinstance(constraint, cp.Constraint):
            raise InputTypeError(
                f"Item {index} of `constraints` must be a CVXPY constraint such as `x >= 0`, not "
                f"{type(constraint).__name__}."
            )
        if isinstance(constraint, cp.FiniteSet):
            raise InputError(f"The set must be convex, but constraint {index} is a FiniteSet.")
        if not constraint.is_dcp():
            raise InputError(
                f"The set must be convex, but constraint {index} is not convex by the DCP rules: "
                f"{describe(constraint)}"
            )
        checked.append(constraint)
    return tuple(checked)


def check_convex_scalar(expression: Any, name: str) -> None:
    if not isinstance(expression, cp.Expression):
        raise InputTypeError(
            f"`{name}` must be a CVXPY expression, not {type(expression).__name__}."
        )
    if expression.size != 1:
        raise InputError(f"`{name}` must be a scalar, but has shape {expression.shape}.")
    if not expression.is_convex():
        raise InputError(
            f"`{name}` is not convex by the DCP rules: {describe(expression)}. A parameter "
            "that weighs a convex term needs `nonneg=True`."
        )


def _check_leaves(label: str, part: Any) -> None:
    for variable in part.variables():
        kinds = [kind for kind in ("integer", "boolean") if variable.attributes[kind]]
        if kinds or variable.is_complex():
            raise InputError(
                f"The variable {variable.name()} in {label} is {(kinds or ['complex'])[0]}. Only "
                "real, continuous variables are supported."
            )


def _check_parameters(label: str, part: Any) -> None:
    """CVXPY does not list the parameters inside a perspective or a power cone's exponent."""
    listed, nodes = {id(parameter) for parameter in part.parameters()}, [part]
    while nodes:
        node = nodes.pop()
        nodes += [arg for arg in node.args if isinstance(arg, cp.Expression)]
        held = [item for item in vars(node).values() if isinstance(item, cp.Expression)]
        for parameter in (p for item in held for p in item.parameters() if id(p) not in listed):
            raise InputError(
                f"CVXPY would freeze the parameter {parameter.name()} in {label}, inside "
                f"{type(node).__name__}. Write its value there, and make a new set for a new value."
            )


def _involves(part: Any, variable: cp.Variable) -> bool:
    return any(other is variable for other in part.variables())
