"""Rewrite the atoms that CVXPY would compile to another set, or to a needlessly degenerate one."""

from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.elementwise.power import Power, PowerApprox
from cvxpy.atoms.geo_mean import GeoMeanApprox
from cvxpy.atoms.pnorm import Pnorm, PnormApprox
from cvxpy.atoms.quad_form import QuadForm

from .. import _limits
from .._arrays import EPS, Matrix, densified
from ..projection.cones import EXPLICIT_SIDE, MatrixNorm

_ROUNDING = 1e-14  # as between 1 / 3 and the fraction that it stands for
_DROPPED = 1e-8  # CVXPY drops the pivots of a quadratic form below 2e-10 of the largest


class ExactAtoms:
    """Undoes the rounding of exponents and weights and the loss of small pivots; keeps norms whole.

    The norm of a large matrix becomes a second-order cone that only stands for the norm's own.
    """

    def __init__(self) -> None:
        self.further: list[cp.Constraint] = []  # what the rewritten atoms need beside them
        self.norms: list[tuple[cp.SOC, MatrixNorm]] = []

    def __call__(self, node: Any) -> Any:
        """The expression or constraint rewritten; itself if nothing in it needs to be."""
        if not isinstance(node, cp.Expression | cp.Constraint):
            return node
        args = [self(arg) for arg in node.args]
        if (replacement := self._replace(node, args)) is not None:
            return replacement
        unchanged = all(new is old for new, old in zip(args, node.args, strict=True))
        return node if unchanged else node.copy(args)

    def _replace(self, node: Any, args: list[Any]) -> Any:
        if getattr(node, "approx_error", 0.0) > _ROUNDING:
            return _with_power_cones(node, args[0])
        if isinstance(node, cp.normNuc | cp.sigma_max) and not node.is_constant():
            return self._matrix_norm(args[0], isinstance(node, cp.normNuc))
        fixed = isinstance(node, QuadForm) and not args[1].parameters()
        return _with_small_pivots(node, args) if fixed else None

    def _matrix_norm(self, X: cp.Expression, nuclear: bool) -> Any:
        if X.ndim != 2 or X.is_complex() or sum(X.shape) <= EXPLICIT_SIDE:
            return None
        bound, (rows, columns) = cp.Variable(), X.shape
        block = cp.SOC(bound, cp.vec(X, order="C" if rows <= columns else "F"))
        self.norms.append((block, MatrixNorm(1, (min(X.shape), max(X.shape)), nuclear)))
        return bound


class RegularAtoms(ExactAtoms):
    """Also avoids the forms on which Newton's method is singular. Not every solver takes these.

    The result may hold the current values of parameters, but only where the original is not DPP.
    """

    def _replace(self, node: Any, args: list[Any]) -> Any:
        if isinstance(node, cp.Constraint) or node.is_constant():
            return None
        if isinstance(node, Sum) and node.shape == () and _is_square(args[0]):
            return cp.sum_squares(args[0].args[0])  # one block, rather than one for each term
        # A chain of second-order cones is degenerate wherever its argument is 0.
        if isinstance(node, Pnorm) and node.p != 2:
            direct = node.p > 1 and node.shape == () and args[0].is_affine() and args[0].is_real()
            return (
                self._p_norm(args[0], node.original_p)
                if direct
                else _with_power_cones(node, args[0])
            )
        if isinstance(node, Power) and (node.p_used or 0) > 1 and node.p_used != 2:
            if node.p_used % 2 == 0 and args[0].is_affine():
                # Such as x >= 0 for x**6, which the exact form lacks.
                self.further += node._domain()
            return _with_power_cones(node, args[0])
        if isinstance(node, cp.rel_entr | cp.kl_div):
            return self._divergence(node, *args)
        if isinstance(node, QuadForm):
            return _with_small_pivots(node, args)
        return super()._replace(node, args)

    def _p_norm(self, argument: cp.Expression, p: Any) -> cp.Expression:
        """As CVXPY's form, without absolute values: the power cone takes those itself."""
        bound, shares = cp.Variable(nonneg=True), cp.Variable(argument.size)
        cone = cp.PowCone3D(
            shares, bound * np.ones(argument.size), cp.vec(argument, order="F"), 1 / float(p)
        )
        self.further += [cone, cp.sum(shares) <= bound]
        return bound

    def _divergence(self, node: Any, x: cp.Expression, prior: cp.Expression) -> Any:
        """A zero in the prior forces a zero in x, through a cone that has no interior."""
        if prior.variables() or prior.parameters() or x.shape != node.shape:
            return None
        zeros = np.broadcast_to(densified(prior.value) == 0, node.shape).astype(float)
        if not zeros.any():
            return None
        self.further.append(cp.multiply(zeros, x) == 0)
        return type(node)(x + zeros, prior + zeros)  # both divergences are 0 at (1, 1)


def _is_square(node: Any) -> bool:
    return isinstance(node, Power) and node.p_used == 2 and not node.args[0].is_complex()


def _with_power_cones(node: Any, argument: cp.Expression) -> Any:
    if isinstance(node, PowerApprox):
        return cp.power(argument, node.get_data()[0], approx=False)
    if isinstance(node, PnormApprox):
        return cp.pnorm(argument, node.original_p, node.axis, node.keepdims, approx=False)
    return cp.atoms.GeoMean(argument, *node.get_data()) if isinstance(node, GeoMeanApprox) else None


def _with_small_pivots(node: QuadForm, args: list[Any]) -> Any:
    x, P = args
    if P.variables() or P.is_complex() or x.is_complex():
        return None
    sign = 1 if node.is_atom_convex() else -1
    root = _root_if_graded(sign * P.value)
    return None if root is None else sign * cp.sum_squares(root @ cp.vec(x, order="F"))


def _root_if_graded(P: Matrix) -> Matrix:
    """R with R'R = P, if P has eigenvalues that are tiny but more than rounding; else None."""
    diagonal = P.diagonal()
    if sp.issparse(P) and P.count_nonzero() == np.count_nonzero(diagonal):
        return (
            sp.diags_array(np.sqrt(diagonal.clip(0))).tocsr()[diagonal > 0]
            if diagonal.any()
            else None
        )
    if len(diagonal) > _limits.DENSE_METRIC // 2 or not np.isfinite(P := densified(P)).all():
        return None
    scales = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    values, vectors = np.linalg.eigh(P / np.outer(scales, scales))
    kept = values > max(8 * len(P) * EPS * values[-1], -4 * values[0])
    own = np.linalg.eigvalsh(P)
    if np.count_nonzero(own > _DROPPED * own[-1]) >= np.count_nonzero(kept):
        return None
    return (vectors[:, kept] * np.sqrt(values[kept])).T * scales
