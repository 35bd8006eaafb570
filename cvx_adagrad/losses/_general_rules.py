"""Subgradients of the atoms that have no rule of their own."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from .._arrays import Array, Matrix, norm, peak
from ..errors import EmptySetError, ProjectionError
from ..metrics import Diagonal
from ..sets import ConvexSet

_NOISE = 1e-9  # of a multiplier, relative to the largest


class Transpose:
    """The rule for an affine atom: its Jacobian, which is found once if it cannot change."""

    def __init__(self, atom: Any) -> None:
        self._fixed = not any(arg.is_constant() and arg.parameters() for arg in atom.args)
        self._jacobians: dict[int, Matrix] = {}

    def __call__(self, atom: Any, i: int, w: Any, value: Any, args: Sequence[Any]) -> Array:
        if i not in self._jacobians or not self._fixed:
            u = cp.Variable(atom.args[i].shape, value=args[i])
            jacobian = atom.copy(
                [u if j == i else cp.Constant(a) for j, a in enumerate(args)]
            ).grad[u]
            self._jacobians[i] = sp.csr_array(jacobian if sp.issparse(jacobian) else [[jacobian]])
        return (self._jacobians[i] @ w.ravel("F")).reshape(args[i].shape, order="F")


def by_multipliers(
    atom: Any, evaluate: Callable[[list[Any]], Any], w: Any, args: Sequence[Any]
) -> dict[int, Array]:
    """A subgradient of <w, atom> in all its varying arguments at once, or NaN if there is none.

    Minimise the atom with its arguments held at their values. The force that holds them is a
    subgradient, and the projection engine verifies it. An argument that is not affine is held from
    one side only, so that the force has the sign that the chain rule needs.
    """
    varying = [i for i, arg in enumerate(atom.args) if not arg.is_constant()]
    point = np.concatenate([args[i].ravel() for i in varying])
    u, start = cp.Variable(len(point)), 0
    local, holds, signs = [cp.Constant(arg) for arg in args], [], []
    for i in varying:
        local[i] = cp.reshape(u[start : start + args[i].size], args[i].shape, order="C")
        start += args[i].size
        below = atom.args[i].is_convex() and not atom.args[i].is_affine()
        if atom.args[i].is_affine():
            holds.append(local[i] == args[i])
        else:
            holds.append(local[i] >= args[i] if below else local[i] <= args[i])
        signs.append(1.0 if below else -1.0)
        if args[i].ndim == 2 and atom.args[i].is_symmetric():  # some atoms insist on it
            local[i] = cp.symmetric_wrap((local[i] + local[i].T) / 2)
    weight, length = peak(np.ravel(w)), peak(point) or 1.0
    projector = ConvexSet(u, holds).projector(cp.sum(cp.multiply(w / weight, atom.copy(local))))
    none = {i: np.full(args[i].shape, np.nan) for i in varying}
    try:
        projector.project(point, Diagonal(np.ones(len(point))), length)
        forces = [np.asarray(force) / length for force in projector.explain().multipliers]
    except (EmptySetError, ProjectionError):
        return none
    noise = _NOISE * max(1e-2, *(peak(force.ravel()) for force in forces))
    slopes = {
        i: np.where(abs(force) > noise, sign * weight * force, 0.0)
        for i, sign, force in zip(varying, signs, forces, strict=True)
    }
    return none if _is_undercut(evaluate, w, args, slopes, length) else slopes


def _is_undercut(
    evaluate: Callable[[list[Any]], Any],
    w: Any,
    args: Sequence[Any],
    slopes: dict[int, Array],
    length: float,
) -> bool:
    """Whether the atom falls below its supposed tangent, on the way downhill.

    Where the slope is infinite, as that of a root is at 0, a huge one passes any residual test.
    """
    value, steepness = (
        np.sum(w * evaluate(list(args))),
        math.hypot(*(norm(g.ravel()) for g in slopes.values())),
    )
    for distance in length * np.logspace(-6, -24, 4) if steepness else ():
        moved = [
            a - distance / steepness * slopes[i] if i in slopes else a for i, a in enumerate(args)
        ]
        rounding = 1e-12 * (abs(value) + peak(np.ravel(w)) * length)
        if np.sum(w * evaluate(moved)) < value - 2 * distance * steepness - rounding:
            return True
    return False
