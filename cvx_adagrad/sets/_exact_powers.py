"""Undo CVXPY's rounding of exponents and weights to fractions, where it changes the set."""

from typing import Any

import cvxpy as cp
from cvxpy.atoms.elementwise.power import PowerApprox
from cvxpy.atoms.geo_mean import GeoMeanApprox
from cvxpy.atoms.pnorm import PnormApprox

_ROUNDING = 1e-14  # as between 1 / 3 and the fraction that it stands for


def with_exact_powers(node: Any) -> Any:
    """The expression or constraint with power cones for rounded atoms; itself if it has none."""
    if not isinstance(node, cp.Expression | cp.Constraint):
        return node
    args = [with_exact_powers(arg) for arg in node.args]
    if getattr(node, "approx_error", 0.0) > _ROUNDING:
        if isinstance(node, PowerApprox):
            return cp.power(args[0], node.get_data()[0], approx=False)
        if isinstance(node, PnormApprox):
            return cp.pnorm(args[0], node.original_p, node.axis, node.keepdims, approx=False)
        if isinstance(node, GeoMeanApprox):
            return cp.atoms.GeoMean(args[0], *node.get_data())
    unchanged = all(new is old for new, old in zip(args, node.args, strict=True))
    return node if unchanged else node.copy(args)
