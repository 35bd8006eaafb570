"""Which leaves of a CVXPY expression are paired entry by entry, for aligning their labels."""

from typing import Any

import cvxpy as cp
from cvxpy.atoms.elementwise.elementwise import Elementwise

_ENTRYWISE = ("AddExpression", "NegExpression", "multiply", "DivExpression", "conj", "real", "imag")


def pairings(expression: cp.Expression) -> list[set[int]]:
    """Groups of leaves, by `id`, whose entries are paired, as in ``x - p`` or ``a @ x``."""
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
