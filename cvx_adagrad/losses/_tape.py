"""Values and subgradients of a CVXPY expression, by one pass forward and one back.

In a DCP expression, the chain rule applied to subgradients of the atoms gives a subgradient of the
whole. Nothing is approximated on the way, so an entry that should be zero is exactly zero.
"""

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.atom import Atom

from .._arrays import Array, densified
from ..errors import InputError
from ..sets import describe
from ._general_rules import Transpose, by_multipliers
from ._rules import RULES, SMOOTH, Rule


class _Step(NamedTuple):
    atom: Any
    forward: Callable[[list[Any]], Any]
    rule: Rule | None
    inputs: list[int]
    output: int
    varying: list[tuple[int, int, tuple[int, ...]]]  # position, slot and shape of an argument


class Tape:
    """A scalar expression in one variable, laid out as steps over numbered slots.

    Slot 0 is the variable, and the `fed` parameters follow. Other parameters are read once, here.
    """

    def __init__(self, expression: cp.Expression, fed: Sequence[cp.Parameter] = ()) -> None:
        (variable,) = expression.variables()
        self._shape = variable.shape
        self._slots: list[Any] = [None] * (1 + len(fed))
        self._steps: list[_Step] = []
        self._result = self._place(expression, {id(a): i for i, a in enumerate([variable, *fed])})

    @property
    def smooth(self) -> bool:
        """Whether all the atoms are known to be differentiable."""
        atoms = (step.atom for step in self._steps if step.varying)
        return all(isinstance(a, AffAtom) or type(a).__name__ in SMOOTH for a in atoms)

    def value(self, x: Array, row: Sequence[Array] = ()) -> float:
        """At a flat x, with the fed parameters at `row`. It is not finite outside the domain."""
        with np.errstate(all="ignore"):
            return self._forward(x, row)[self._result].item()

    def value_and_gradient(self, x: Array, row: Sequence[Array]) -> tuple[float, Array]:
        """The gradient is flat, and not finite if there is none."""
        with np.errstate(all="ignore"):
            slots = self._forward(x, row)
            value = slots[self._result].item()
            return value, self._backward(slots) if math.isfinite(value) else np.full(len(x), np.nan)

    def _place(self, node: Any, placed: dict[int, int], factor: bool = False) -> int:
        """The slot that holds the node's value. A constant `factor` of a product may be sparse."""
        if id(node) in placed:
            return placed[id(node)]
        if node.variables() or any(id(p) in placed for p in node.parameters()):
            self._steps.append(self._step(node, placed))
            placed[id(node)] = len(self._slots)
            self._slots.append(None)
        elif factor and node.ndim == 2 and sp.issparse(value := node.value):
            self._slots.append(sp.csr_array(value, dtype=float, copy=True))
        else:
            self._slots.append(value_of(node))
        return len(self._slots) - 1

    def _step(self, atom: Any, placed: dict[int, int]) -> _Step:
        if not isinstance(atom, Atom) or any(arg.is_complex() for arg in atom.args):
            raise InputError(f"Cannot evaluate this part of the expression: {describe(atom)}")
        name = type(atom).__name__
        product = name in ("MulExpression", "QuadForm") and all(a.ndim <= 2 for a in atom.args)
        inputs = [self._place(arg, placed, product) for arg in atom.args]
        varying = [(i, inputs[i], a.shape) for i, a in enumerate(atom.args) if not a.is_constant()]
        rule = RULES.get(name)
        if rule is None and isinstance(atom, AffAtom):
            rule = Transpose(atom)
        return _Step(atom, _evaluator(atom, rule), rule, inputs, len(self._slots), varying)

    def _forward(self, x: Array, row: Sequence[Array]) -> list[Any]:
        slots = [x.reshape(self._shape), *row, *self._slots[1 + len(row) :]]
        for _, forward, _, inputs, output, _ in self._steps:
            slots[output] = forward([slots[i] for i in inputs])
        return slots

    def _backward(self, slots: list[Any]) -> Array:
        adjoints: dict[int, Any] = {self._result: np.ones_like(slots[self._result])[()]}
        for atom, forward, rule, inputs, output, varying in reversed(self._steps):
            w = adjoints.get(output)
            if w is None or not (np.count_nonzero(w) if w.ndim else w):
                continue
            args = [slots[i] for i in inputs]
            solved = {} if rule else by_multipliers(atom, forward, w, args)
            for i, slot, shape in varying:
                part = rule(atom, i, w, slots[output], args) if rule else solved[i]
                if part.shape != shape:
                    part = _unbroadcast(part, shape)
                adjoints[slot] = adjoints[slot] + part if slot in adjoints else part
        return adjoints[0].flatten() if 0 in adjoints else np.zeros(slots[0].size)


def value_of(node: Any) -> Array:
    """The value of a constant expression, dense."""
    for parameter in node.parameters():
        if parameter.value is None:
            raise InputError(
                f"The parameter {parameter.name()} has no value. Set its `.value`, or give it rows."
            )
    return _dense(node.value, node.shape).copy()[()]


def substitute(node: Any, leaves: Mapping[int, Any]) -> Any:
    """The expression with the leaves replaced, each found by its `id`."""
    if id(node) in leaves:
        return leaves[id(node)]
    args = [substitute(arg, leaves) for arg in node.args]
    return node if all(map(operator.is_, args, node.args)) else node.copy(args)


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
    "abs": lambda args: abs(args[0]),
    "log": lambda args: np.log(args[0]),
    "logistic": lambda args: np.logaddexp(0.0, args[0]),
    "maximum": lambda args: functools.reduce(np.maximum, args),
}


def _evaluator(atom: Any, rule: Rule | None) -> Callable[[list[Any]], Any]:
    """The atom as a function of its arguments' values, NaN outside its domain."""
    if operation := _OPERATIONS.get(type(atom).__name__):
        return operation
    shape, inside = atom.shape, _domain_test(atom, rule)

    def evaluate(args: list[Any]) -> Any:
        if inside is None or inside(args):
            return _dense(atom.numeric(args), shape)[()]
        return np.full(shape, np.nan)[()]

    return evaluate


def _domain_test(atom: Any, rule: Rule | None) -> Callable[[list[Any]], bool] | None:
    """For atoms whose formula gives a number outside their domain, as 1 / u does for u < 0."""
    name = type(atom).__name__
    if name == "quad_over_lin":
        return lambda args: bool(args[1] > 0)
    if name.startswith("Power") and atom.copy([cp.Variable(atom.shape)]).domain:
        return lambda args: bool((args[0] >= 0).all())
    if rule is not None and not name.startswith("lambda"):
        return None

    def inside(args: list[Any]) -> bool:
        if not all(np.isfinite(arg).all() for arg in args):
            return False
        rounding = 1e-12 * max(abs(arg).max() for arg in args)
        domain = atom.copy([cp.Constant(arg) for arg in args]).domain
        return all(np.max(constraint.violation()) <= rounding for constraint in domain)

    return inside
