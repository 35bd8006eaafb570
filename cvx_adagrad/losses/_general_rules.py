"""Subgradients of the atoms that have no rule of their own."""

import contextlib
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
    """A subgradient of <w, atom> in all its varying arguments at once, or NaN if there is none."""
    at = {i: args[i] for i, arg in enumerate(atom.args) if not arg.is_constant()}

    def f(moves: dict[int, Any]) -> float:
        return np.sum(w * evaluate([arg + moves.get(i, 0.0) for i, arg in enumerate(args)]))

    # Lengths and slopes are measured against those that are usual near here.
    value, length = f({}), max(peak(arg.ravel()) for arg in at.values()) or 1.0
    nearby = f({i: arg / 2 for i, arg in at.items()}), f(dict.fromkeys(at, length / 2))
    rise = max((abs(v - value) for v in nearby if math.isfinite(v)), default=0.0)
    unit = rise / length if rise > _NOISE * abs(value) else peak(np.ravel(w))
    with contextlib.suppress(EmptySetError, ProjectionError):
        slopes = {i: unit * g for i, g in _holding_forces(atom, w / unit, args, at, length).items()}
        # Where the slope is infinite, as that of a root is at 0, a huge one passes any residual
        # test. But then the atom falls below that tangent, a very short way downhill.
        steepness = math.hypot(*(norm(g.ravel()) for g in slopes.values())) or unit
        floor = value - 1e-12 * (abs(value) + unit * length)
        if not any(
            f({i: -way / steepness * g for i, g in slopes.items()}) < floor - 2 * way * steepness
            for way in length * np.logspace(-6, -24, 4)
        ):
            return slopes
    return {i: np.full(arg.shape, np.nan) for i, arg in at.items()}


def _holding_forces(
    atom: Any, w: Any, args: Sequence[Any], at: dict[int, Array], length: float
) -> dict[int, Array]:
    """Minimise <w, atom> with its arguments held at their values, on the projection engine.

    The multipliers that hold them are a subgradient. An argument that is not affine is held from
    one side only, so that its multiplier has the sign that the chain rule needs.
    """
    point = np.concatenate([arg.ravel() for arg in at.values()])
    u, start = cp.Variable(len(point)), 0
    local, holds, signs = [cp.Constant(arg) for arg in args], [], []
    for i, arg in at.items():
        local[i] = cp.reshape(u[start : start + arg.size], arg.shape, order="C")
        start += arg.size
        affine, convex = atom.args[i].is_affine(), atom.args[i].is_convex()
        holds.append(local[i] == arg if affine else local[i] >= arg if convex else local[i] <= arg)
        signs.append(1.0 if convex and not affine else -1.0)
        if arg.ndim == 2 and atom.args[i].is_symmetric():  # some atoms insist on it
            local[i] = cp.symmetric_wrap((local[i] + local[i].T) / 2)
    projector = ConvexSet(u, holds).projector(cp.sum(cp.multiply(w, atom.copy(local))))
    projector.project(point, Diagonal(np.ones(len(point))), length)
    forces = [np.asarray(force) / length for force in projector.explain().multipliers]
    noise = _NOISE * max(1e-2, *(peak(force.ravel()) for force in forces))
    return {
        i: np.where(abs(force) > noise, sign * force, 0.0)
        for i, sign, force in zip(at, signs, forces, strict=True)
    }
