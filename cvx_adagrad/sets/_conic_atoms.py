"""Rewrite the atoms that CVXPY would compile inexactly, or to a needlessly degenerate form."""

from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.wraps import nonneg_wrap
from cvxpy.atoms.elementwise.power import Power
from cvxpy.atoms.pnorm import Pnorm
from cvxpy.atoms.quad_form import QuadForm

from .. import _limits
from .._arrays import EPS, Matrix, densified
from ..projection.cones import EXPLICIT_SIDE, MatrixNorm
from ._entropies import entropy, relative_entropy
from ._exact_atoms import needs_nonnegative_base, without_fractions
from ._inner_problems import Compile, perspective, support
from ._private_copy import require_values
from ._tree import kind, parts, updated

_SMALL_PIVOT = 1e-8  # with a margin: CVXPY drops quad_form pivots below 2e-10 of the largest


class ConicAtoms:
    """Rewrites the atoms of a private copy into forms that CVXPY compiles exactly.

    The nuclear or spectral norm of a large matrix is not lifted to a semidefinite block. It becomes
    a placeholder second-order cone, which `Layout` replaces with a `MatrixNorm` cone. `compile` is
    for the problems inside perspectives and support functions.
    """

    def __init__(self, compile: Compile) -> None:
        self.extra_constraints: list[cp.Constraint] = []  # added by the rewriting
        self.norms: list[tuple[cp.SOC, MatrixNorm]] = []
        self._compile = compile
        self._done: dict[int, tuple[Any, Any]] = {}

    def __call__(self, node: Any) -> Any:
        """The expression or constraint rewritten; itself if nothing in it needs to be."""
        if id(node) not in self._done:
            self._done[id(node)] = node, self._rewrite(node)
        return self._done[id(node)][1]

    def _rewrite(self, node: Any) -> Any:
        name, old = kind(node), parts(node)
        if name == "PerspectiveAtom":  # its function's auxiliary constraints must be scaled too
            return self._with_constraints(*perspective(old[0], old[1], self._compile))
        if name == "indicator":
            return self._with_constraints(cp.Constant(0.0), old)
        if name == "PartialProblem":
            return self._with_constraints(old[0], old[1:])
        node = updated(node, old, list(map(self, old)))
        if name == "SuppFuncAtom":
            return self._with_constraints(*support(node, self._compile))
        if name in ("conv", "convolve"):  # CVXPY calls this DPP, but cannot compile it as such
            require_values(node.args[1])
        if not old or isinstance(node, cp.Constraint) or node.is_constant():
            return node
        return node if (replacement := self._replace(node)) is None else replacement

    def _with_constraints(
        self, value: cp.Expression, constraints: list[cp.Constraint]
    ) -> cp.Expression:
        """Rewrite `value`, and record the auxiliary constraints that define it."""
        self.extra_constraints += list(map(self, constraints))
        return self(value)

    def _replace(self, node: Any) -> Any:
        if isinstance(node, cp.normNuc | cp.sigma_max):
            return self._matrix_norm(node.args[0], isinstance(node, cp.normNuc))
        if isinstance(node, cp.lambda_sum_largest):
            # CVXPY does not canonicalise this atom's argument, even where that is needed.
            X = node.args[0]
            excess = cp.Variable(X.shape, PSD=True)
            return node.k * cp.lambda_max(X - excess) + cp.trace(excess)
        if isinstance(node, cp.rel_entr | cp.kl_div):
            return _broadcast(node)
        if isinstance(node, cp.von_neumann_entr):
            return entropy(node.args[0])
        if isinstance(node, cp.quantum_rel_entr):
            return self._with_constraints(*relative_entropy(*node.args))
        return _quadratic_form(node) if isinstance(node, QuadForm) else None

    def _matrix_norm(self, X: cp.Expression, nuclear: bool) -> Any:
        if X.ndim != 2 or sum(X.shape) <= EXPLICIT_SIDE:
            return None
        bound, (rows, columns) = cp.Variable(), X.shape
        block = cp.SOC(bound, cp.vec(X, order="C" if rows <= columns else "F"))
        self.norms.append((block, MatrixNorm(1, (min(X.shape), max(X.shape)), nuclear)))
        return nonneg_wrap(bound)  # the DCP rules may need the sign


class RegularAtoms(ConicAtoms):
    """Also avoids forms that make the Newton system singular. Not every solver takes the result."""

    def _replace(self, node: Any) -> Any:
        argument = node.args[0]
        if isinstance(node, Sum) and node.shape == () and _is_square(argument):
            return cp.sum_squares(argument.args[0])  # one block, rather than one for each term
        # A chain of second-order cones is degenerate wherever its argument is 0.
        if isinstance(node, Pnorm) and node.p != 2:
            direct = node.p > 1 and node.shape == () and argument.is_affine()
            return self._p_norm(argument, node.original_p) if direct else without_fractions(node)
        if isinstance(node, Power) and node.p_used > 1 and node.p_used != 2:
            if argument.is_nonpos() and not needs_nonnegative_base(node):
                return without_fractions(node.copy([-argument]))  # the new form is increasing
            if node.p_used % 2 == 0 and argument.is_affine() and needs_nonnegative_base(node):
                self.extra_constraints.append(argument >= 0)  # the domain of, e.g., x**6
            return without_fractions(node)
        if isinstance(node, cp.rel_entr | cp.kl_div):
            node = _broadcast(node)
            return self._divergence(node, *node.args)
        return super()._replace(node)

    def _p_norm(self, argument: cp.Expression, p: Any) -> cp.Expression:
        """CVXPY's power-cone form of the p-norm, without `abs`, which the cone already implies."""
        bound, shares = cp.Variable(nonneg=True), cp.Variable(argument.size)
        cone = cp.PowCone3D(
            shares, bound * np.ones(argument.size), cp.vec(argument, order="F"), 1 / float(p)
        )
        self.extra_constraints += [cone, cp.sum(shares) <= bound]
        return bound

    def _divergence(self, node: Any, x: cp.Expression, prior: cp.Expression) -> Any:
        """Where a constant prior is 0, state x = 0 directly: the cone has no interior there."""
        if prior.variables() or prior.parameters() or x.shape != node.shape:
            return node
        zeros = np.broadcast_to(densified(prior.value) == 0, node.shape).astype(float)
        if not zeros.any():
            return node
        self.extra_constraints.append(cp.multiply(zeros, x) == 0)
        return type(node)(x + zeros, prior + zeros)  # both divergences are 0 at (1, 1)


def _broadcast(node: Any) -> Any:
    """Broadcast the arguments of a divergence, as CVXPY does that only for scalars."""
    shape = node.shape
    full = [arg if arg.shape in ((), shape) else cp.broadcast_to(arg, shape) for arg in node.args]
    return updated(node, node.args, full)


def _is_square(node: Any) -> bool:
    return isinstance(node, Power) and node.p_used == 2


def _quadratic_form(node: QuadForm) -> cp.Expression | None:
    """A safe form of x'Px if CVXPY would drop small pivots or read one triangle; else None."""
    x, matrix = node.args
    require_values(matrix)
    P = matrix.value
    asymmetric = bool((P != P.T).sum())  # CVXPY's test of symmetry passes any entries below 1e-8
    P = (P + P.T) / 2 if asymmetric else P
    sign = -1 if P.diagonal().sum() < 0 else 1
    if (root := _root_if_graded(sign * P)) is not None:
        return sign * cp.sum_squares(root @ cp.vec(x, order="F"))
    return sign * cp.quad_form(x, sign * P, assume_PSD=True) if asymmetric else None


def _root_if_graded(P: Matrix) -> Matrix:
    """R with R'R = P, if P is sparse diagonal or has tiny but genuine eigenvalues; else None."""
    diagonal = P.diagonal()
    if diagonal.min() < -_SMALL_PIVOT * diagonal.max():  # wrongly declared; CVXPY will say so
        return None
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
    # The numerical rank after diagonal scaling. A negative eigenvalue shows the noise level.
    kept = values > max(8 * len(P) * EPS * values[-1], -4 * values[0])
    unscaled = np.linalg.eigvalsh(P)
    if np.count_nonzero(unscaled > _SMALL_PIVOT * unscaled[-1]) >= np.count_nonzero(kept):
        return None
    return (vectors[:, kept] * np.sqrt(values[kept])).T * scales
