"""Values and subgradients of a CVXPY expression, by reverse-mode differentiation.

In a DCP expression, the chain rule applied to subgradients of the atoms gives a subgradient of the
whole. Nothing is approximated on the way, so an entry that should be zero is exactly zero.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
import scipy.special
from cvxpy.atoms.affine.affine_atom import AffAtom

from .._arrays import Array, densified
from ..errors import InputError
from ..sets import (
    Variables,
    describe,
    exact,
    kind,
    needs_nonnegative_base,
    parameters_of,
    parts,
    using_cvxpy,
    walk,
)
from . import _matrix_functions as matrix
from ._general_rules import Support, Transpose
from ._rules import RULES, SMOOTH, Rule

_WITHOUT_FORMULA = {
    "indicator": "indicator",
    "PartialProblem": "partial_optimize",
    "PerspectiveAtom": "perspective",
}


class _Instruction(NamedTuple):
    atom: Any
    forward: Callable[[list[Any]], Any]
    rule: Rule
    inputs: list[int]
    output: int
    varying: list[tuple[int, int, tuple[int, ...]]]  # position, slot and shape of an argument


class Tape:
    """A scalar expression in any of the variables, laid out as steps over numbered slots.

    The first slots are the variables, and the `fed` parameters follow. Other parameters are read
    once, here.
    """

    def __init__(
        self, expression: cp.Expression, variables: Variables, fed: Sequence[cp.Parameter] = ()
    ) -> None:
        check_formulas(expression)
        self._space, leaves = variables.space, [*variables.leaves, *fed]
        self._shape = self._space.shape if self._space.plain else None
        self._slots: list[Any] = [None] * len(leaves)
        self._steps: list[_Instruction] = []
        placed = {id(leaf): i for i, leaf in enumerate(leaves)}
        with using_cvxpy():
            expression, live = exact(expression), dict.fromkeys(placed, True)
            _mark(expression, live)
            self._result = self._place(expression, placed, live)

    @property
    def smooth(self) -> bool:
        """Whether all the atoms are known to be differentiable."""
        atoms = (step.atom for step in self._steps if step.varying)
        return all(isinstance(a, AffAtom) or kind(a) in SMOOTH for a in atoms)

    def value(self, x: Array, row: Sequence[Array] = ()) -> float:
        """At a flat x, with the fed parameters at `row`. It is not finite outside the domain."""
        with np.errstate(all="ignore"):
            return self._forward(x, row)[self._result].item()

    def value_and_gradient(self, x: Array, row: Sequence[Array]) -> tuple[float, Array]:
        """The value and a flat subgradient, which is not finite if there is none."""
        with np.errstate(all="ignore"):
            slots = self._forward(x, row)
            value = slots[self._result].item()
            return value, self._backward(slots) if math.isfinite(value) else np.full(len(x), np.nan)

    def _place(
        self, node: Any, placed: dict[int, int], live: dict[int, bool], factor: bool = False
    ) -> int:
        """The slot that holds the node's value. A constant `factor` of a product may be sparse."""
        if id(node) in placed:
            return placed[id(node)]
        if live[id(node)]:
            product = kind(node) in ("MulExpression", "QuadForm")
            product = product and all(arg.ndim <= 2 for arg in node.args)
            inputs = [self._place(part, placed, live, product) for part in parts(node)]
            varying = [
                (i, inputs[i], a.shape) for i, a in enumerate(node.args) if not a.is_constant()
            ]
            placed[id(node)] = len(self._slots)
            self._steps.append(
                _Instruction(node, *_formulas(node), inputs, len(self._slots), varying)
            )
            self._slots.append(None)
        elif factor and node.ndim == 2 and sp.issparse(value := node.value):
            self._slots.append(sp.csr_array(value, dtype=float, copy=True))
        else:
            self._slots.append(value_of(node))
        return len(self._slots) - 1

    def _forward(self, x: Array, row: Sequence[Array]) -> list[Any]:
        shape = self._shape
        point = self._space.views(np.ascontiguousarray(x)) if shape is None else [x.reshape(shape)]
        slots = [*point, *row, *self._slots[len(point) + len(row) :]]
        for _, forward, _, inputs, output, _ in self._steps:
            slots[output] = forward([slots[i] for i in inputs])
        return slots

    def _backward(self, slots: list[Any]) -> Array:
        adjoints: dict[int, Any] = {self._result: np.ones_like(slots[self._result])[()]}
        for atom, _, rule, inputs, output, varying in reversed(self._steps):
            w = adjoints.get(output)
            if w is None or not (np.count_nonzero(w) if w.ndim else w):
                continue
            args = [slots[i] for i in inputs]
            for i, slot, shape in varying:
                part = rule(atom, i, w, slots[output], args)
                if part.shape != shape:
                    part = _unbroadcast(part, shape)
                adjoints[slot] = adjoints[slot] + part if slot in adjoints else part
        if self._shape is not None and 0 in adjoints:
            return adjoints[0].flatten()
        g = np.zeros(self._space.size)
        for slot, entries in enumerate(self._space.views(g)):
            entries[...] = adjoints.get(slot, 0.0)
        return g


def check_formulas(expression: cp.Expression) -> None:
    """Refuse the atoms that only a solver could evaluate."""
    for node in walk(expression, inner_sets=False):
        if name := _WITHOUT_FORMULA.get(kind(node)):
            raise InputError(
                f"{name} has no formula to evaluate: {describe(node)}. Write it in the set, or in "
                "a learner's regulariser."
            )


def value_of(node: Any) -> Array:
    """The value of a constant expression, dense."""
    if isinstance(node, cp.Parameter):
        value = node.value_sparse if node.attributes["sparsity"] else node.value
    else:
        value = node.value
    if value is None:
        unset = next(p for p in parameters_of(node) if p is node or p.value is None)
        raise InputError(
            f"The parameter {unset.name()} has no value. Set its `.value`, or give it rows."
        )
    dtype = complex if node.is_complex() else float
    return np.array(densified(value), dtype).reshape(node.shape)[()]


def _mark(node: Any, live: dict[int, bool]) -> bool:
    """Whether the node is evaluated on each pass. Fills in `live` for it and its descendants."""
    if id(node) not in live:
        below = [_mark(part, live) for part in parts(node)]
        live[id(node)] = any(below) or kind(node) == "SuppFuncAtom"
    return live[id(node)]


def _dense(value: Any, shape: tuple[int, ...]) -> Array:
    return np.asarray(densified(value), float).reshape(shape)


def _unbroadcast(part: Array, shape: tuple[int, ...]) -> Array:
    """Sum over the axes along which an argument was broadcast."""
    if part.size == math.prod(shape):
        return part.reshape(shape)
    part = part.sum(axis=tuple(range(part.ndim - len(shape))))
    return part.sum(axis=tuple(k for k, n in enumerate(shape) if n == 1), keepdims=True)


# CVXPY's own `numeric` converts every argument, at many times the cost of these.
_OPERATIONS: dict[str, Callable[[list[Any]], Any]] = {
    "AddExpression": lambda args: functools.reduce(operator.add, args),
    "NegExpression": lambda args: -args[0],
    "MulExpression": lambda args: (
        args[0] @ args[1] if args[0].ndim * args[1].ndim else args[0] * args[1]
    ),
    "multiply": lambda args: args[0] * args[1],
    "DivExpression": lambda args: args[0] / args[1],
    "real": lambda args: args[0].real,
    "imag": lambda args: args[0].imag,
    "abs": lambda args: abs(args[0]),
    "log": lambda args: np.log(args[0]),
    "logistic": lambda args: np.logaddexp(0.0, args[0]),
    "maximum": lambda args: functools.reduce(np.maximum, args),
    "HuberAtom": lambda args: 2 * scipy.special.huber(args[1], args[0]),
    "Power": lambda args: args[0] ** args[1],
    "PowerApprox": lambda args: args[0] ** args[1],
    # CVXPY's formulas for these misjudge the edge of the domain, or read a parameter directly.
    "HuberPerspectiveAtom": lambda args: _huber_perspective(*args),
    "MatrixFrac": lambda args: matrix.matrix_fraction(*args),
    "quantum_rel_entr": lambda args: matrix.relative_entropy(*args),
    "tr_inv": lambda args: matrix.trace_inverse(*args),
    "von_neumann_entr": lambda args: matrix.entropy(*args),
}


def _huber_perspective(u: Any, t: Any, M: Any) -> Any:
    inside = 2 * t * scipy.special.huber(M, u / t)
    return np.where(t > 0, inside, np.where(t == 0, 2 * M * abs(u), np.nan))[()]


def _formulas(atom: Any) -> tuple[Callable[[list[Any]], Any], Rule]:
    """The atom as a function of its parts' values, NaN outside its domain; and its rule."""
    name, shape = kind(atom), atom.shape
    if name == "SuppFuncAtom":
        support = Support(atom)
        return support.value, support
    rule, inside = RULES.get(name) or Transpose(atom), _domain_test(atom)
    formula = _OPERATIONS.get(name) or (lambda args: _dense(atom.numeric(args), shape)[()])
    if inside is None:
        return formula, rule
    return lambda args: formula(args) if inside(args) else np.full(shape, np.nan)[()], rule


def _domain_test(atom: Any) -> Callable[[list[Any]], bool] | None:
    """For atoms whose formula gives a number outside their domain, as 1 / u does for u < 0."""
    name = kind(atom)
    if atom.is_constant():
        return None
    if name == "quad_over_lin":
        return lambda args: bool(args[1] > 0)
    if name.startswith("Power") and needs_nonnegative_base(atom):
        return lambda args: bool((args[0] >= 0).all())
    if name.startswith("lambda"):
        return lambda args: abs(args[0] - args[0].mT).max() <= matrix.ROUNDING * abs(args[0]).max()
    return None
