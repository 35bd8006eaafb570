"""CVXPY expressions and constraints as trees, including the children that `args` leaves out.

Leaves are compared by identity. CVXPY compares its own ids, which restart in each process, so it
can confuse an unpickled leaf with another.
"""

import operator
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import cvxpy as cp
from cvxpy.atoms.elementwise.power import Power, PowerApprox
from cvxpy.atoms.suppfunc import SuppFuncAtom
from cvxpy.expressions.leaf import Leaf
from cvxpy.transforms.partial_optimize import PartialProblem

PRODUCTS = ("MulExpression", "multiply", "kron", "conv", "convolve")  # linear in each argument
# For each class, the attribute that holds a child which is not in `args`.
_EXTRA_PART = {
    "HuberAtom": "M",
    "HuberPerspectiveAtom": "M",
    "Power": "p",
    "PowerApprox": "p",
    "PowCone3D": "alpha",
    "PowCone3DApprox": "alpha",
    "PowConeND": "alpha",
}


def kind(node: Any) -> str:
    """The name of the node's class."""
    return type(node).__name__


def describe(node: Any) -> str:
    """A constraint or expression on one short line."""
    # CVXPY spells out each broadcast number, even the 0 that it subtracts in X >> 0.
    text = re.sub(r"Promote\(([-+.\de]+), \([\d, ]*\)\)", r"\1", " ".join(str(node).split()))
    text = text.replace(" + -0.0 >> 0", " >> 0")
    return text if len(text) <= 100 else f"{text[:60]} ... {text[-35:]}"


def parts(node: Any) -> list[Any]:
    """The arguments, then any exponent or threshold. A perspective's are its scale and function."""
    name = kind(node)
    if name in _EXTRA_PART:
        return [*node.args, getattr(node, _EXTRA_PART[name])]
    if name == "PerspectiveAtom":
        inputs = zip(map(id, node.f.variables()), node.args[1:], strict=True)
        return [node.args[0], substitute(node.f, dict(inputs))]
    if name == "PartialProblem":
        return [node.args[0].objective.expr, *node.args[0].constraints]
    return node.args


def rebuilt(node: Any, new: list[Any]) -> Any:
    """A node like this one with `new` as its `parts`. A constraint gets a new CVXPY id."""
    if isinstance(node, cp.Constraint):
        return type(node)(*new, *node.get_data()[len(new) - len(node.args) : -1])
    if isinstance(node, Power) and new[1] is not node.p:
        return _power(node, *new)
    if isinstance(node, PartialProblem):
        return node.copy([cp.Problem(type(node.args[0].objective)(new[0]), new[1:])])
    if kind(node) == "PerspectiveAtom":
        return cp.perspective(new[1], new[0])
    return type(node)(*new) if kind(node).startswith("Huber") else node.copy(new[: len(node.args)])


def updated(node: Any, old: list[Any], new: list[Any]) -> Any:
    """As `rebuilt`, but the node itself if its parts are the same."""
    return node if all(map(operator.is_, old, new)) else rebuilt(node, new)


def transformed(root: Any, change: Callable[[Any], Any]) -> Any:
    """The tree with `change` applied to each node after its parts, once however often it occurs."""
    done: dict[int, tuple[Any, Any]] = {}  # holds each node, so that its `id` is not used again

    def visit(node: Any) -> Any:
        if id(node) not in done:
            old = parts(node)
            done[id(node)] = node, change(updated(node, old, list(map(visit, old))))
        return done[id(node)][1]

    return visit(root)


def substitute(root: Any, leaves: Mapping[int, Any]) -> Any:
    """The tree with the leaves replaced, each found by its `id`."""
    return transformed(root, lambda node: leaves.get(id(node), node))


def walk(root: Any, inner_sets: bool = True) -> Iterator[Any]:
    """Each node once, in reading order, with variables' bounds and support functions' own sets."""
    seen, stack = {}, [root]
    while stack:
        node = stack.pop()
        if id(node) in seen:
            continue
        seen[id(node)] = node
        yield node
        if isinstance(node, cp.Variable):
            stack += [bound for bound in node.bounds or () if isinstance(bound, cp.Expression)]
        elif not isinstance(node, Leaf):
            stack += parts(node)[::-1]
            if inner_sets and isinstance(node, SuppFuncAtom):
                stack += [node._parent.x, *node._parent.constraints]


def variables_of(root: Any) -> list[cp.Variable]:
    return [node for node in walk(root, inner_sets=False) if isinstance(node, cp.Variable)]


def parameters_of(root: Any) -> list[cp.Parameter]:
    return [node for node in walk(root) if isinstance(node, cp.Parameter)]


def _power(node: Power, base: cp.Expression, exponent: cp.Expression) -> cp.Expression:
    """Rebuild a power. An integer exponent gives the atom that the literal number would."""
    if parameters_of(exponent):
        return type(node)(base, exponent)
    p = float(exponent.value)
    whole = p.is_integer() and abs(p) < node.max_denom and isinstance(node, PowerApprox)
    return cp.power(base, int(p) if whole else p, node.max_denom, approx=whole)
