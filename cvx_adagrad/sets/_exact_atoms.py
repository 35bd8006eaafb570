"""Rewrite the atoms that CVXPY would compile to another set than the one declared.

It rounds exponents and weights to fractions, and drops the small pivots of a quadratic form.
"""

from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.elementwise.power import PowerApprox
from cvxpy.atoms.geo_mean import GeoMeanApprox
from cvxpy.atoms.pnorm import PnormApprox
from cvxpy.atoms.quad_form import QuadForm

from .._arrays import EPS, Array

_DROPPED = 1e-8  # CVXPY drops pivots below 2e-10 of the largest
_ROUNDING = 1e-14  # as between 1 / 3 and the fraction that it stands for


def with_exact_atoms(node: Any, prefer_power_cones: bool = False) -> Any:
    """The expression or constraint with such atoms replaced; itself if it has none.

    `prefer_power_cones` also replaces exact powers that need a chain of second-order cones. A chain
    is degenerate wherever its argument is 0, but more solvers accept it.
    """
    if not isinstance(node, cp.Expression | cp.Constraint):
        return node
    args = [with_exact_atoms(arg, prefer_power_cones) for arg in node.args]
    if getattr(node, "approx_error", 0.0) > _ROUNDING or (prefer_power_cones and _is_chain(node)):
        if isinstance(node, PowerApprox):
            return cp.power(args[0], node.get_data()[0], approx=False)
        if isinstance(node, PnormApprox):
            return cp.pnorm(args[0], node.original_p, node.axis, node.keepdims, approx=False)
        if isinstance(node, GeoMeanApprox):
            return cp.atoms.GeoMean(args[0], *node.get_data())
    if isinstance(node, QuadForm) and _is_fixed(args[1]):
        sign = 1 if node.is_atom_convex() else -1
        if (root := _root_if_graded(sign * args[1].value)) is not None:
            return sign * cp.sum_squares(root @ cp.vec(args[0], order="F"))
    unchanged = all(new is old for new, old in zip(args, node.args, strict=True))
    return node if unchanged else node.copy(args)


def _is_chain(node: Any) -> bool:
    if isinstance(node, PnormApprox):
        return node.p != 2
    if not isinstance(node, PowerApprox) or node.p_used is None:
        return False
    # For even powers such as 6 the two forms differ in their domain, so they stay as declared.
    return node.p_used > 1 and (node.p_used % 2 != 0 or node.p_used in (4, 8, 16))


def _is_fixed(matrix: cp.Expression) -> bool:
    return matrix.is_constant() and not (matrix.parameters() or matrix.is_complex())


def _root_if_graded(P: Any) -> Array | None:
    """R with R'R = P, if P has eigenvalues that are tiny but more than rounding."""
    if sp.issparse(P) or not np.isfinite(P).all():  # CVXPY factors a sparse matrix in full
        return None
    scales = np.sqrt(np.where(P.diagonal() > 0, P.diagonal(), 1.0))
    values, vectors = np.linalg.eigh(P / np.outer(scales, scales))
    kept = values > max(8 * len(P) * EPS * values[-1], -4 * values[0])
    own = np.linalg.eigvalsh(P)
    if np.count_nonzero(own > _DROPPED * own[-1]) >= np.count_nonzero(kept):
        return None
    return (vectors[:, kept] * np.sqrt(values[kept])).T * scales
