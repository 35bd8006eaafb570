"""Constraints as penalties."""

from collections.abc import Iterable, Mapping
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality

from .._inputs import as_number
from ..errors import InputError, InputTypeError
from ._tree import describe, kind, parameters_of, variables_of


def soft(
    constraint: cp.Constraint | Iterable[cp.Constraint] | Mapping[Any, Any],
    price: float | cp.Expression,
) -> cp.Expression:
    """Turn a constraint into a penalty: `price` times its summed violation.

    The penalty is exact: if the price exceeds the multipliers that the hard constraint would have,
    the constraint still holds. The domains of its atoms, such as x >= 0 for ``log(x)``, stay hard.

    Parameters
    ----------
    constraint : cvxpy.Constraint, or a list or dict of them
        DCP constraints of the kinds listed under Notes.
    price : float or cvxpy.Parameter
        The loss per unit of violation, at least 0. A parameter needs ``nonneg=True``. A parameter
        as the price of a constraint that itself has parameters is not DPP, so each change then
        compiles the set again.

    Returns
    -------
    cvxpy.Expression
        A convex scalar, to pass as ``regularizer=``.

    Notes
    -----
    ============================  ========================================================
    Constraint                    Violation
    ============================  ========================================================
    ``a <= b``                    ``pos(a - b)``
    ``a == b``                    ``abs(a - b)``
    ``X >> 0``                    How far the least eigenvalue is below 0
    ``SOC(t, X)``                 ``pos(norm(X) - t)``
    ``RSOC(t, u, X)``             ``pos(quad_over_lin(X, 2 * u) - t)``
    ``ExpCone(x, y, z)``          ``pos(x + rel_entr(y, z))``
    ``PowCone3D``, ``PowConeND``  How far ``abs(z)`` is above the weighted geometric mean
    ============================  ========================================================
    Examples
    --------
    >>> import cvx_adagrad as ca
    >>> x = cp.Variable(2)
    >>> ca.ConvexSet(x).project([1.25, 3], regularizer=soft(x <= 1, 0.5)).round(9)
    array([1. , 2.5])
    """
    price, violations = _as_price(price), _violations(constraint, "constraint")
    if not violations:
        raise InputError("`constraint` holds no constraints.")
    return price * cp.sum(violations)


def _as_price(price: Any) -> float | cp.Expression:
    if not isinstance(price, cp.Expression):
        return as_number(price, "price", zero_ok=True)
    if variables_of(price) or price.size != 1:
        raise InputError(f"`price` must be one number or scalar parameter, not {describe(price)}.")
    if not price.is_nonneg():
        raise InputError(
            f"`price` must be known to be >= 0, but {describe(price)} is not. Declare a parameter "
            "with `nonneg=True`."
        )
    return cp.reshape(price, (), order="F") if price.shape else price


def _violations(item: Any, name: str) -> list[cp.Expression]:
    if isinstance(item, cp.Constraint):
        violation = _violation(item, name)
        if not item.is_dcp():
            raise InputError(f"`{name}` is not convex by the DCP rules: {describe(item)}")
        return [cp.sum(violation) if violation.shape else violation]
    if not isinstance(item, Iterable) or isinstance(item, str | cp.Expression | np.ndarray):
        raise InputTypeError(
            f"`{name}` must be a CVXPY constraint such as `x <= 1`, or a list of them, not "
            f"{type(item).__name__}."
        )
    pairs = item.items() if isinstance(item, Mapping) else enumerate(item)
    return [each for key, inner in pairs for each in _violations(inner, f"{name}[{key!r}]")]


def _violation(c: Any, name: str) -> cp.Expression:
    if isinstance(c, Inequality | cp.NonPos):
        return cp.pos(c.expr)
    if isinstance(c, cp.NonNeg):
        return cp.pos(-c.expr)
    if isinstance(c, Equality | cp.Zero):
        return cp.abs(c.expr)
    if isinstance(c, cp.PSD):
        X, side = c.expr, c.expr.shape[-1]
        stack = X if X.ndim == 2 else cp.reshape(X, (-1, side, side), order="C")
        blocks = [X] if X.ndim == 2 else [stack[k] for k in range(stack.shape[0])]
        return cp.sum([cp.pos(cp.lambda_max(-(B + B.H) / 2)) for B in blocks])
    if isinstance(c, cp.SOC):
        t, X = c.args
        return cp.pos((cp.norm(X, 2, axis=c.axis) if X.ndim == 2 else cp.norm(_flat(X))) - t)
    if isinstance(c, cp.RSOC):
        t, u, X = c.args
        X = cp.reshape(X.T if c.axis == 1 else X, (-1, t.size), order="F")
        squares = [cp.quad_over_lin(X[:, k], 2 * _flat(u)[k]) for k in range(t.size)]
        return cp.pos(cp.hstack(squares) - _flat(t))
    if isinstance(c, cp.ExpCone):
        return cp.pos(c.x + cp.rel_entr(c.y, c.z))
    if isinstance(c, cp.PowCone3D | cp.PowConeND) and not parameters_of(c.alpha):
        return cp.pos(cp.abs(_flat(c.z)) - _means(c))
    raise InputError(
        f"`{name}` is a {kind(c)} constraint that has no soft form. Write it as an inequality "
        "between atoms."
    )


def _means(c: Any) -> cp.Expression:
    """The weighted geometric mean of each power cone."""
    alpha = np.asarray(c.alpha.value, float)
    if isinstance(c, cp.PowCone3D):
        alpha = np.broadcast_to(alpha.ravel("F"), c.z.size)
        bases, weights = cp.vstack([_flat(c.x), _flat(c.y)]), np.array([alpha, 1 - alpha])
    else:
        bases, weights = (c.W.T, alpha.T) if c.axis == 1 else (c.W, alpha)
        bases = cp.reshape(bases, (-1, c.z.size), order="F")
        weights = weights.reshape(bases.shape, order="F")
    return cp.hstack(
        [cp.geo_mean(bases[:, k], list(p), approx=False) for k, p in enumerate(weights.T)]
    )


def _flat(expression: cp.Expression) -> cp.Expression:
    return cp.vec(expression, order="F")
