"""Perspectives and support functions, from our own conic form of the problem inside them.

CVXPY would compile that problem separately, with approximate atoms and frozen parameter values.
"""

from collections.abc import Callable
from typing import Any, Protocol

import cvxpy as cp
import numpy as np

from .._arrays import densified
from ..errors import InputError
from ..projection import ConicForm, Geometry
from ._declaration import Declaration
from ._membership import dual_membership, membership
from ._private_copy import like, require_values, scatter
from ._tree import describe, kind, substitute, variables_of, walk

Rewritten = tuple[cp.Expression, list[cp.Constraint]]  # a value and its auxiliary constraints


class _InnerCompiler(Protocol):
    def form(self) -> ConicForm: ...
    def current(self) -> Geometry: ...


Compile = Callable[[Declaration], _InnerCompiler]


def perspective(s: cp.Variable, f: cp.Expression, compile: Compile) -> Rewritten:
    """s f(x / s). If f(x) = min {c'u: b - A u in cones}, the perspective replaces b with s b."""
    require_values(f)
    inside = set(map(kind, walk(f, inner_sets=False)))
    if "PartialProblem" in inside or ("PerspectiveAtom" in inside and f.is_affine()):
        raise InputError(
            "perspective is not supported of partial_optimize, or of an affine perspective: "
            f"{describe(f)}"
        )
    inputs, s = variables_of(f), cp.reshape(s, (), order="F")
    if f.is_affine():
        origin = {id(x): like(x, cp.Constant(np.zeros(x.shape))) for x in inputs}
        return f + (s - 1) * substitute(f, origin), []
    # Bounds hold for x, and not for x / s.
    free = {id(x): cp.Variable(x.shape, **x.attributes | {"bounds": None}) for x in inputs}
    stacked, sign = cp.Variable(sum(x.size for x in inputs)), 1 if f.is_convex() else -1
    link = stacked == _stacked(list(free.values()))
    form = compile(Declaration(stacked, [link], sign * substitute(f, free))).form()
    u, (equalities, bounds) = cp.Variable(form.A.shape[1]), _linear_rows(form)
    A = form.A.sparse()

    def slack(rows: np.ndarray) -> cp.Expression:
        return cp.reshape(s * form.b[rows.ravel()] - A[rows.ravel()] @ u, rows.shape, order="C")

    constraints = [u[form.at] == _stacked(inputs)]
    constraints += [slack(equalities) == 0] if len(equalities) else []
    constraints += [slack(bounds) >= 0] if len(bounds) else []
    for cone, rows in form.cones.curved_rows():
        constraints += membership(cone, slack(rows))
    return like(f, cp.reshape(sign * form.cost @ u, f.shape, order="F")), constraints


def support(node: Any, compile: Compile) -> Rewritten:
    """max {y'x: b - A u in cones} = min {b'z: A'z = y, z in the dual cones}."""
    x, constraints = node._parent.x, node._parent.constraints
    if x.is_complex():
        raise InputError(f"suppfunc is not supported of a set in the complex variable {x.name()}.")
    if node.args[0].size != x.size:
        raise InputError(
            f"suppfunc of a set with {x.size} entries is applied to {describe(node.args[0])}, "
            f"which has {node.args[0].size}."
        )
    inner = compile(Declaration(x, constraints))
    y = cp.vec(cp.reshape(node.args[0], x.shape, order="F"), order="C")
    if y.is_constant():
        require_values(y)
        return cp.Constant(inner.current().support(densified(y.value).astype(float))), []
    form = inner.form()
    (m, n), (_, bounds) = form.A.shape, _linear_rows(form)
    finite = np.isfinite(form.b).nonzero()[0]
    if not len(finite):
        return cp.Constant(0.0), [y == 0]
    kept = cp.Variable(len(finite))
    z = scatter(finite, m) @ kept
    needs = [form.A.sparse()[finite].T @ kept == scatter(form.at, n) @ y]
    needs += [z[bounds] >= 0] if len(bounds) else []
    for cone, rows in form.cones.curved_rows():
        needs += dual_membership(cone, cp.reshape(z[rows.ravel()], rows.shape, order="C"))
    return form.b[finite] @ kept, needs


def _stacked(variables: list[cp.Variable]) -> cp.Expression:
    return cp.hstack([cp.vec(x, order="F") for x in variables])


def _linear_rows(form: ConicForm) -> tuple[np.ndarray, np.ndarray]:
    """The equalities, and the inequalities whose bound is finite."""
    bounds = np.arange(form.cones.equalities, form.cones.linear)
    return np.arange(form.cones.equalities), bounds[np.isfinite(form.b[bounds])]
