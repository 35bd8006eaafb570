"""Rewrite an expression or constraint in real arithmetic, without CVXPY's approximations.

Sets, regularisers and losses all start from this form. It has the same leaves as the original.
"""

from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.wraps import nsd_wrap, psd_wrap
from cvxpy.atoms.elementwise.power import Power, PowerApprox
from cvxpy.atoms.geo_mean import GeoMean, GeoMeanApprox
from cvxpy.atoms.pnorm import PnormApprox
from cvxpy.atoms.quad_form import QuadForm
from cvxpy.constraints.exponential import RelEntrConeQuad
from cvxpy.constraints.power import PowCone3DApprox

from ._complex import complex_multiplier, in_real_numbers
from ._tree import parameters_of, transformed

_ROUNDING = 1e-14  # errors up to this are mere rounding, as between the float 1 / 3 and a third


def exact(root: Any) -> Any:
    """The expression or constraint rewritten; itself if nothing in it needs to be."""
    return transformed(in_real_numbers(root), _exact_node)


def multiplier_of(constraint: cp.Constraint, multiplier: Any) -> Any:
    """The constraint's multiplier, from that of its exact form."""
    if isinstance(constraint, RelEntrConeQuad):
        return [multiplier[1], multiplier[2], -multiplier[0]]
    return complex_multiplier(constraint, multiplier)


def without_fractions(node: Any) -> Any:
    """The atom with exact exponents and power cones, in place of a rational approximation."""
    if isinstance(node, PowerApprox):
        return cp.power(node.args[0], float(node.p.value), approx=False)
    if isinstance(node, PnormApprox):
        return cp.pnorm(node.args[0], node.original_p, node.axis, node.keepdims, approx=False)
    if isinstance(node, GeoMeanApprox):
        return GeoMean(node.args[0], *node.get_data())
    return node


def needs_nonnegative_base(node: Power) -> bool:
    """Whether the power is undefined below 0, as CVXPY compiles it.

    Its chains of second-order cones take a negative base for p = 2, 4, 8, ...; its power cones, for
    any even p.
    """
    p = float(node.p.value)
    return not (
        p in (0, 1) or _is_power_of_two(p) or (type(node) is Power and p > 0 and p % 2 == 0)
    )


def _is_power_of_two(p: float) -> bool:
    return p >= 2 and np.log2(p).is_integer()


def _even_power(base: cp.Expression, p: int) -> cp.Expression:
    """The power for an even p, in a form that is valid for a negative base.

    With `approx=False`, CVXPY treats the power as increasing, which fails for a negative base.
    """
    if _is_power_of_two(p):
        return cp.power(base, p, max_denom=p)
    return cp.power(base if base.is_affine() or base.is_nonneg() else cp.abs(base), p, approx=False)


def _with_curvature(node: QuadForm) -> QuadForm:
    """Fix the curvature by the trace: CVXPY calls a matrix of entries < 1e-10 both PSD and NSD."""
    x, P = node.args
    trace = P.value.diagonal().sum()
    return QuadForm(x, psd_wrap(P) if trace > 0 else nsd_wrap(P)) if trace else node


def _exact_node(node: Any) -> Any:
    if getattr(node, "approx_error", 0.0) > _ROUNDING:
        return without_fractions(node)
    if isinstance(node, Power) and node.p_used == 0:
        return cp.Constant(np.ones(node.shape))
    if type(node) is Power and node.p_used and node.p_used > 0 and node.p_used % 2 == 0:
        return _even_power(node.args[0], int(node.p_used))
    if isinstance(node, QuadForm) and not parameters_of(node.args[1]) and node.is_atom_affine():
        return _with_curvature(node)
    if isinstance(node, cp.lambda_sum_largest) and node.k > node.args[0].shape[-1]:
        return cp.lambda_sum_largest(node.args[0], node.args[0].shape[-1])
    if isinstance(node, cp.von_neumann_entr) and node.quad_approx:
        return cp.von_neumann_entr(node.args[0])
    if isinstance(node, RelEntrConeQuad):  # x log(x / y) <= z
        return cp.ExpCone(-node.args[2], node.args[0], node.args[1])
    if isinstance(node, PowCone3DApprox):
        return cp.PowCone3D(*node.args, node.alpha)
    if isinstance(node, cp.PowConeND) and isinstance(node.alpha, cp.Constant):
        sums = node.alpha.value.sum(node.axis, keepdims=True)  # CVXPY lets them miss 1 by 1e-6
        if abs(sums - 1).max() > _ROUNDING:
            return cp.PowConeND(*node.args, node.alpha.value / sums, node.axis)
    return node
