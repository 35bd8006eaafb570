"""What a stream needs to know of the tree of a CVXPY expression."""

import operator
from collections.abc import Mapping
from typing import Any

import cvxpy as cp
from cvxpy.atoms.elementwise.elementwise import Elementwise

_ENTRYWISE = ("AddExpression", "NegExpression", "multiply", "DivExpression")


def parameters(node: Any) -> list[cp.Parameter]:
    """All of them, once each. CVXPY's own list leaves out those below some atoms."""
    if isinstance(node, cp.Parameter):
        return [node]
    parts = [*node.args, *_held(node)]
    return list({id(p): p for part in parts for p in parameters(part)}.values())


def settings(node: Any) -> list[cp.Parameter]:
    """The parameters that atoms hold beside their arguments, such as Huber's threshold."""
    held = [p for item in _held(node) for p in parameters(item)]
    return held + [p for arg in node.args for p in settings(arg)]


def replaced(node: Any, values: Mapping[int, cp.Expression]) -> Any:
    """The expression with leaves replaced, each found by its `id`, in `settings` as well."""
    if id(node) in values:
        return values[id(node)]
    args, data = [replaced(arg, values) for arg in node.args], _data(node)
    new = [replaced(d, values) if isinstance(d, cp.Expression) else d for d in data]
    if not all(map(operator.is_, new, data)):
        return type(node)(*args, *new)
    return node if all(map(operator.is_, args, node.args)) else node.copy(args)


def pairings(expression: cp.Expression) -> list[set[int]]:
    """Groups of leaves, by `id`, that meet entry by entry: as in ``x - p`` or ``a @ x``."""
    groups: list[set[int]] = []

    def followed(node: Any) -> set[int]:
        """The leaves whose entries correspond one to one with the node's."""
        if not node.args:
            return {id(node)}
        name, leaves = type(node).__name__, set().union(*map(followed, node.args))
        entrywise = isinstance(node, Elementwise) or name in _ENTRYWISE
        if entrywise or (name == "MulExpression" and all(arg.ndim == 1 for arg in node.args)):
            groups.append(leaves)
        return leaves if entrywise else set()

    followed(expression)
    return groups


def _held(node: Any) -> list[cp.Expression]:
    return [item for item in _data(node) if isinstance(item, cp.Expression)]


def _data(node: Any) -> list[Any]:
    return (node.get_data() or []) if node.args else []
