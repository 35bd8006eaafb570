"""A copy of a declaration that shares no variable, parameter or constraint with the user's.

CVXPY identifies these by ids that restart in each process, so an unpickled object can collide with
another. Every object in the copy has a new id, and carries no outside value or cache.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine import wraps
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.elementwise.power import Power

from .._arrays import Array, Indices, densified
from ..errors import InputError
from ._complex import real_and_imaginary_parts
from ._known_atoms import is_known
from ._tree import PRODUCTS, describe, kind, parameters_of, parts, rebuilt, walk

# CVXPY evaluates these with a solver, so its values for them are inexact.
_EVALUATED_BY_SOLVER = ("PartialProblem", "SuppFuncAtom", "indicator")

Reader = Callable[[], Array]


class NeedsValues(Exception):
    """A parameter appears where only a constant can be compiled."""


def require_values(*roots: Any) -> None:
    """Raise `NeedsValues` if any of the trees holds a parameter."""
    nodes = (node for root in roots for node in walk(root, inner_sets=False))
    if any(isinstance(node, cp.Parameter) for node in nodes):
        raise NeedsValues


class PrivateCopy:
    """Copies expression trees.

    With `keep_parameters`, each parameter becomes a placeholder: a new parameter, paired with a
    function that reads its value. Otherwise it becomes a constant with its present value. A
    nonlinear function of parameters gets one placeholder for its value, so it needs no cone.
    """

    def __init__(self, keep_parameters: bool) -> None:
        self.placeholders: list[tuple[cp.Parameter, Reader]] = []
        self.bounds: list[cp.Constraint] = []  # for attributes that the copies cannot carry
        self._keep_parameters = keep_parameters
        self._done: dict[int, tuple[Any, Any]] = {}
        self._complex_parts: dict[int, dict[str, cp.Expression]] = {}  # by variable

    def __call__(self, node: Any) -> Any:
        if isinstance(node, cp.Constant):
            return node
        if isinstance(node, cp.Constraint):  # one that is listed twice gets two multipliers
            return self._rebuild(node)
        if id(node) not in self._done:
            self._done[id(node)] = node, self._expression(node)
        return self._done[id(node)][1]

    def _expression(self, node: Any) -> cp.Expression:
        if isinstance(node, cp.Variable):
            return self._variable(node)
        if isinstance(node, cp.real | cp.imag) and isinstance(leaf := node.args[0], cp.Variable):
            if id(leaf) not in self._complex_parts:
                self._complex_parts[id(leaf)], implied = real_and_imaginary_parts(leaf)
                self.bounds += implied
            return self._complex_parts[id(leaf)][kind(node)]
        if isinstance(node, cp.Parameter):
            return like(node, self._parameter(node))
        if node.size and node.is_constant() and not _is_linear(node) and _has_formula(node):
            return like(
                node,
                self._constant_or_placeholder(partial(_evaluated, node), bool(parameters_of(node))),
            )
        return self._rebuild(node)

    def _rebuild(self, node: Any) -> Any:
        old = parts(node)
        inner = node._parent.constraints if kind(node) == "SuppFuncAtom" else ()
        if self._keep_parameters and any(map(parameters_of, inner)):
            raise NeedsValues
        if not isinstance(node, Power | cp.PowCone3D | cp.PowConeND):
            return rebuilt(node, list(map(self, old)))
        *args, exponent = old
        if self._keep_parameters:
            require_values(exponent)
        if not isinstance(exponent, cp.Constant):
            exponent = cp.Constant(_evaluated(exponent))
        try:
            return rebuilt(node, [*map(self, args), exponent])
        except ValueError as error:
            raise InputError(f"CVXPY refuses the exponent of {describe(node)}: {error}") from error

    def _variable(self, variable: cp.Variable) -> cp.Variable:
        bounds = variable.bounds or ()
        if not any(isinstance(bound, cp.Expression) for bound in bounds):
            return cp.Variable(variable.shape, variable.name(), **variable.attributes)
        replacement = cp.Variable(
            variable.shape, variable.name(), **variable.attributes | {"bounds": None}
        )
        lower, upper = (self(b) if isinstance(b, cp.Expression) else b for b in bounds)
        self.bounds += [replacement >= lower, replacement <= upper]
        return replacement

    def _parameter(self, parameter: cp.Parameter) -> cp.Expression:
        """Copy a parameter, keeping its structural zeros out of the sparsity pattern."""
        if parameter.attributes["diag"]:
            return cp.diag(self._constant_or_placeholder(lambda: value_of(parameter).diagonal()))
        if not parameter.attributes["sparsity"]:
            return self._constant_or_placeholder(partial(value_of, parameter))
        places = np.ravel_multi_index(parameter.sparse_idx, parameter.shape, order="F")
        stored = self._constant_or_placeholder(lambda: value_of(parameter)[parameter.sparse_idx])
        return cp.reshape(scatter(places, parameter.size) @ stored, parameter.shape, order="F")

    def _constant_or_placeholder(self, read: Reader, varies: bool = True) -> cp.Expression:
        value = read()
        if not (varies and self._keep_parameters):
            return cp.Constant(value)
        placeholder = cp.Parameter(value.shape)
        placeholder.save_value(value)
        self.placeholders.append((placeholder, read))
        return placeholder


def value_of(parameter: cp.Parameter) -> np.ndarray:
    value = parameter.value_sparse if parameter.attributes["sparsity"] else parameter.value
    if value is None:
        raise InputError(f"The parameter {parameter.name()} has no value. Set its `.value` first.")
    return value if type(value) is np.ndarray else densified(value)


def like(original: cp.Expression, replacement: cp.Expression) -> cp.Expression:
    """Wrap `replacement` so that DCP analysis gives it the sign and symmetry of `original`."""
    if original.is_complex():
        return replacement
    if original.is_nonneg():
        replacement = wraps.nonneg_wrap(replacement)
    elif original.is_nonpos():
        replacement = wraps.nonpos_wrap(replacement)
    if original.ndim != 2 or original.shape[0] != original.shape[1]:
        return replacement
    if original.is_psd() or original.is_nsd():
        return (wraps.psd_wrap if original.is_psd() else wraps.nsd_wrap)(replacement)
    return wraps.symmetric_wrap(replacement) if original.is_symmetric() else replacement


def scatter(places: Indices, size: int) -> sp.csr_array:
    """The matrix that adds a vector's entries into these places of another."""
    count = len(places)
    return sp.csr_array((np.ones(count), (places, np.arange(count))), (size, count))


def _evaluated(node: cp.Expression) -> Array:
    return np.asarray(densified(node.value), float).reshape(node.shape)


def _has_formula(node: cp.Expression) -> bool:
    return not any(kind(part) in _EVALUATED_BY_SOLVER for part in walk(node))


def _is_linear(node: Any) -> bool:
    """Whether this constant atom is linear in those of its arguments that hold parameters."""
    if not (is_known(node) and isinstance(node, AffAtom)) or isinstance(node, cp.real | cp.imag):
        return False
    if kind(node) in PRODUCTS:
        return not all(map(parameters_of, node.args))
    return kind(node) != "DivExpression" or not parameters_of(node.args[1])
