"""A copy of a declaration that shares no variable, parameter or constraint with the user's.

CVXPY tells these apart by numbers that start again in each process, so an unpickled one can pass
for another. All those in the copy are new, and none carries a value or a cache from elsewhere.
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
from ._complex import real_halves
from ._known_atoms import is_known
from ._tree import PRODUCTS, describe, kind, parameters_of, parts, rebuilt, walk

_SOLVED = ("PartialProblem", "SuppFuncAtom", "indicator")  # CVXPY's values for these are inexact

Reader = Callable[[], Array]


class NeedsValues(Exception):
    """A parameter stands where only numbers can be compiled."""


def require_values(*roots: Any) -> None:
    nodes = (node for root in roots for node in walk(root, inner_sets=False))
    if any(isinstance(node, cp.Parameter) for node in nodes):
        raise NeedsValues


class PrivateCopy:
    """Copies trees. With `follow`, parameters become stand-ins; otherwise, their present values.

    A nonlinear function of parameters gets one stand-in for its value, so it needs no cone.
    """

    def __init__(self, follow: bool) -> None:
        self.stand_ins: list[tuple[cp.Parameter, Reader]] = []
        self.bounds: list[cp.Constraint] = []  # the attributes that the twins cannot carry
        self._follow = follow
        self._done: dict[int, tuple[Any, Any]] = {}
        self._halves: dict[int, dict[str, cp.Expression]] = {}  # of each complex variable

    def __call__(self, node: Any) -> Any:
        if isinstance(node, cp.Constant):
            return node
        if isinstance(node, cp.Constraint):  # one that is listed twice gets two multipliers
            return self._branch(node)
        if id(node) not in self._done:
            self._done[id(node)] = node, self._expression(node)
        return self._done[id(node)][1]

    def _expression(self, node: Any) -> cp.Expression:
        if isinstance(node, cp.Variable):
            return self._variable(node)
        if isinstance(node, cp.real | cp.imag) and isinstance(leaf := node.args[0], cp.Variable):
            if id(leaf) not in self._halves:
                self._halves[id(leaf)], implied = real_halves(leaf)
                self.bounds += implied
            return self._halves[id(leaf)][kind(node)]
        if isinstance(node, cp.Parameter):
            return like(node, self._parameter(node))
        if node.size and node.is_constant() and not _is_linear(node) and _has_formula(node):
            return like(node, self._known(partial(_evaluated, node), bool(parameters_of(node))))
        return self._branch(node)

    def _branch(self, node: Any) -> Any:
        old = parts(node)
        inner = node._parent.constraints if kind(node) == "SuppFuncAtom" else ()
        if self._follow and any(map(parameters_of, inner)):
            raise NeedsValues
        if not isinstance(node, Power | cp.PowCone3D | cp.PowConeND):
            return rebuilt(node, list(map(self, old)))
        *args, exponent = old
        if self._follow:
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
        twin = cp.Variable(
            variable.shape, variable.name(), **variable.attributes | {"bounds": None}
        )
        lower, upper = (self(b) if isinstance(b, cp.Expression) else b for b in bounds)
        self.bounds += [twin >= lower, twin <= upper]
        return twin

    def _parameter(self, parameter: cp.Parameter) -> cp.Expression:
        """Entries that are zero by declaration stay out of the compiled pattern."""
        if parameter.attributes["diag"]:
            return cp.diag(self._known(lambda: value_of(parameter).diagonal()))
        if not parameter.attributes["sparsity"]:
            return self._known(partial(value_of, parameter))
        places = np.ravel_multi_index(parameter.sparse_idx, parameter.shape, order="F")
        stored = self._known(lambda: value_of(parameter)[parameter.sparse_idx])
        return cp.reshape(scatter(places, parameter.size) @ stored, parameter.shape, order="F")

    def _known(self, read: Reader, varies: bool = True) -> cp.Expression:
        value = read()
        if not (varies and self._follow):
            return cp.Constant(value)
        stand_in = cp.Parameter(value.shape)
        stand_in.save_value(value)
        self.stand_ins.append((stand_in, read))
        return stand_in


def value_of(parameter: cp.Parameter) -> np.ndarray:
    value = parameter.value_sparse if parameter.attributes["sparsity"] else parameter.value
    if value is None:
        raise InputError(f"The parameter {parameter.name()} has no value. Set its `.value` first.")
    return value if type(value) is np.ndarray else densified(value)


def like(original: cp.Expression, twin: cp.Expression) -> cp.Expression:
    """The twin, with the sign and the symmetry that the DCP rules know of the original."""
    if original.is_complex():
        return twin
    if original.is_nonneg():
        twin = wraps.nonneg_wrap(twin)
    elif original.is_nonpos():
        twin = wraps.nonpos_wrap(twin)
    if original.ndim != 2 or original.shape[0] != original.shape[1]:
        return twin
    if original.is_psd() or original.is_nsd():
        return (wraps.psd_wrap if original.is_psd() else wraps.nsd_wrap)(twin)
    return wraps.symmetric_wrap(twin) if original.is_symmetric() else twin


def scatter(places: Indices, size: int) -> sp.csr_array:
    """The matrix that adds a vector's entries into these places of another."""
    count = len(places)
    return sp.csr_array((np.ones(count), (places, np.arange(count))), (size, count))


def _evaluated(node: cp.Expression) -> Array:
    return np.asarray(densified(node.value), float).reshape(node.shape)


def _has_formula(node: cp.Expression) -> bool:
    return not any(kind(part) in _SOLVED for part in walk(node))


def _is_linear(node: Any) -> bool:
    """Whether this atom of constants is linear in those that hold parameters."""
    if not (is_known(node) and isinstance(node, AffAtom)) or isinstance(node, cp.real | cp.imag):
        return False
    if kind(node) in PRODUCTS:
        return not all(map(parameters_of, node.args))
    return kind(node) != "DivExpression" or not parameters_of(node.args[1])
