"""The supported atoms and constraints, and the reasons for refusing the others."""

import math
from typing import Any

import cvxpy as cp
import scipy.sparse as sp

from ..errors import InputError
from ._tree import describe, kind, walk

# Each is compiled and evaluated exactly, as it is or after rewriting.
_KNOWN = frozenset({
    "AddExpression", "Concatenate", "DivExpression", "Hstack", "MulExpression", "NegExpression",
    "Promote", "Sum", "Trace", "Vstack", "broadcast_to", "conj", "conv", "convolve", "cumsum",
    "diag_mat", "diag_vec", "imag", "index", "kron", "multiply", "real", "reshape", "special_index",
    "transpose", "upper_tri",
    "hermitian_wrap", "nonneg_wrap", "nonpos_wrap", "nsd_wrap", "psd_wrap", "skew_symmetric_wrap",
    "symmetric_wrap",
    "HuberAtom", "HuberPerspectiveAtom", "Power", "PowerApprox", "abs", "entr", "exp", "kl_div",
    "log", "log1p", "logistic", "maximum", "minimum", "rel_entr", "xexp",
    "GeoMean", "GeoMeanApprox", "Pnorm", "PnormApprox", "QuadForm", "cummax", "dotsort",
    "log_sum_exp", "max", "min", "norm1", "norm_inf", "quad_over_lin", "sum_largest",
    "MatrixFrac", "lambda_max", "lambda_sum_largest", "log_det", "normNuc", "quantum_rel_entr",
    "sigma_max", "tr_inv", "von_neumann_entr",
    "PartialProblem", "PerspectiveAtom", "SuppFuncAtom", "indicator",
    "Equality", "ExpCone", "Inequality", "NonNeg", "NonPos", "PSD", "PowCone3D", "PowCone3DApprox",
    "PowConeND", "RSOC", "RelEntrConeQuad", "SOC", "Zero",
})  # fmt: skip

_REASONS = {
    "FiniteSet": "The set must be convex, and a FiniteSet is not.",
    "OpRelEntrConeQuad": "It is a quadrature, and no cone of ours gives the exact set.",
    "SvecPSD": "Its meaning depends on the solver. Write `X >> 0`.",
    "log_normcdf": "CVXPY replaces it by a piecewise quadratic.",
    "loggamma": "CVXPY replaces it by a rough lower bound.",
}
_UNKNOWN = "We know no exact convex form for it. Write it with CVXPY's own DCP atoms."

# CVXPY expands these two functions into approximations, which we detect by a coefficient of each.
_LOGGAMMA_FIRST, _LOG_NORMCDF_FIRST = 2.18382, math.sqrt(0.02301291)


def check_atoms(label: str, root: Any) -> None:
    """Raise an error that names the first atom that is unknown or would be approximated."""
    for node in walk(root):
        if name := _refused(node):
            raise InputError(
                f"{name} is not supported, in {label}: {describe(root)}. "
                + _REASONS.get(name, _UNKNOWN)
            )


def is_known(node: Any) -> bool:
    """Whether the node is a supported class of CVXPY's own. A user's subclass is not."""
    return kind(node) in _KNOWN and type(node).__module__.startswith("cvxpy.")


def _refused(node: Any) -> str | None:
    if isinstance(node, cp.Constant):
        fit = node.shape == (7, 7) and sp.issparse(node.value)
        return "log_normcdf" if fit and node.value.diagonal()[0] == _LOG_NORMCDF_FIRST else None
    if isinstance(node, cp.Variable | cp.Parameter):
        return None
    if isinstance(node, cp.maximum) and len(node.args) == 10:
        numbers = (c.value for c in node.args[0].constants() if c.shape == ())
        return "loggamma" if _LOGGAMMA_FIRST in numbers else None
    constant = isinstance(node, cp.Expression) and node.is_constant()  # it is only evaluated
    return None if is_known(node) or constant else type(node).__name__
