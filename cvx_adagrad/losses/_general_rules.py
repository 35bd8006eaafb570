"""Subgradients of the atoms that have no formula: affine ones, and support functions."""

from collections.abc import Sequence
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from .._arrays import Array, Matrix, peak
from ..errors import EmptySetError, InputError
from ..metrics import Diagonal
from ..sets import ConvexSet, describe, using_cvxpy


class Transpose:
    """The rule for an affine atom: multiply by its transposed Jacobian, cached if constant."""

    def __init__(self, atom: Any) -> None:
        self._fixed = not any(arg.is_constant() and arg.parameters() for arg in atom.args)
        self._jacobians: dict[int, Matrix] = {}

    def __call__(self, atom: Any, i: int, w: Any, value: Any, args: Sequence[Any]) -> Array:
        if i not in self._jacobians or not self._fixed:
            with using_cvxpy():
                u = cp.Variable(atom.args[i].shape, value=args[i])
                held = [u if j == i else cp.Constant(arg) for j, arg in enumerate(args)]
                jacobian = atom.copy(held).grad[u]
            self._jacobians[i] = sp.csr_array(jacobian if sp.issparse(jacobian) else [[jacobian]])
        return (self._jacobians[i] @ w.ravel("F")).reshape(args[i].shape, order="F")


class Support:
    """The value and the subgradient rule of ``suppfunc``, computed with a `ConvexSet`."""

    def __init__(self, atom: Any) -> None:
        self._function = atom._parent
        try:
            self._set = ConvexSet(self._function.x, self._function.constraints)
        except EmptySetError as error:
            raise InputError(f"The set inside suppfunc is empty: {describe(atom)}") from error

    def value(self, args: Sequence[Any]) -> Any:
        y = np.reshape(args[0], self._set.shape, order="F")
        return np.float64(self._set.support(y) if np.isfinite(y).all() else np.nan)

    def __call__(self, atom: Any, i: int, w: Any, value: Any, args: Sequence[Any]) -> Array:
        """w times a maximiser, which is minus the multiplier of u == y in min suppfunc(u)."""
        y = np.ravel(args[0], order="F")
        if not y.any():
            maximiser = self._set.project(np.zeros(self._set.shape))
        else:
            u, y = cp.Variable(len(y)), y / peak(y)
            projector = ConvexSet(u, [u == y])._projector(self._function(u))
            projector.project(y, Diagonal(np.ones(len(y))), 1.0)
            maximiser = -projector.explain().multipliers[0]
        return w * np.reshape(maximiser, np.shape(args[0]), order="F")
