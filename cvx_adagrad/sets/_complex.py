"""Complex expressions and variables, as pairs of real ones.

CVXPY's own reduction drops real parts below 1e-5, and loses half of a semidefinite multiplier.
"""

from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.trace import Trace
from cvxpy.atoms.affine.wraps import Wrap, nsd_wrap, psd_wrap
from cvxpy.expressions.leaf import Leaf

from ..errors import InputError
from ._tree import PRODUCTS, describe, kind, parts, rebuilt, updated, walk

# The real form of a matrix has each eigenvalue and singular value twice, so these atoms of the
# real form are divided by these factors.
_SPECTRAL = {"lambda_max": 1, "sigma_max": 1, "normNuc": 2, "log_det": 2, "tr_inv": 2}
_ENTROPIES = ("von_neumann_entr", "quantum_rel_entr")


class _Pair(NamedTuple):
    real: cp.Expression
    imag: cp.Expression


def in_real_numbers(root: Any) -> Any:
    """Rewrite a constraint or real-valued expression in real arithmetic.

    Complex variables and parameters remain only as arguments of `cp.real` and `cp.imag`.
    """
    if not any(map(_is_complex, walk(root, inner_sets=False))):
        return root
    done: dict[int, tuple[Any, Any]] = {}

    def visit(node: Any) -> Any:
        if id(node) not in done:
            old = parts(node)
            done[id(node)] = node, _split(node, old, list(map(visit, old)))
        return done[id(node)][1]

    result = visit(root)
    return result.real if isinstance(result, _Pair) else result


def real_and_imaginary_parts(
    variable: cp.Variable,
) -> tuple[dict[str, cp.Expression], list[cp.Constraint]]:
    """The "real" and "imag" parts in new real variables, and any PSD or NSD constraint on them."""
    shape, attributes = variable.shape, variable.attributes
    hermitian = variable.is_hermitian()
    shared = {name: attributes[name] for name in ("diag", "sparsity", "symmetric")}
    if attributes["imag"]:
        real = cp.Constant(np.zeros(shape))
    else:
        real = cp.Variable(shape, **({"symmetric": True} if hermitian else shared))
    imag = _skew_symmetric(shape) if hermitian else cp.Variable(shape, **shared)
    signs = [sign for name, sign in (("PSD", 1), ("NSD", -1)) if attributes[name]]
    implied = [cp.PSD(sign * _real_form(_Pair(real, imag))) for sign in signs]
    return {"real": real, "imag": imag}, implied


def _skew_symmetric(shape: tuple[int, ...]) -> cp.Expression:
    """A skew-symmetric expression, with one variable for each entry above the diagonal."""
    places, (rows, columns) = (
        np.arange(np.prod(shape)).reshape(shape),
        np.triu_indices(shape[-1], 1),
    )
    above, below = places[..., rows, columns].ravel(), places[..., columns, rows].ravel()
    if not len(above):
        return cp.Constant(np.zeros(shape))
    identity = sp.eye_array(places.size, format="csc")
    spread = identity[:, above] - identity[:, below]
    return cp.reshape(spread @ cp.Variable(len(above)), shape, order="C")


def complex_multiplier(constraint: cp.Constraint, multiplier: Any) -> Any:
    """The constraint's multiplier, from that of its form in real numbers."""
    if isinstance(constraint, cp.PSD | cp.Zero) or kind(constraint) == "Equality":
        doubled = np.size(multiplier) > constraint.size
    else:
        doubled = isinstance(constraint, cp.SOC) and constraint.args[1].is_complex()
    if not doubled:
        return multiplier
    if isinstance(constraint, cp.PSD):
        (a, b), (c, d) = (np.split(half, 2, -1) for half in np.split(multiplier, 2, -2))
        return a + d + 1j * (c - b)
    if isinstance(constraint, cp.SOC):
        real, imag = np.split(multiplier[1], 2, constraint.axis)
        return [multiplier[0], (real + 1j * imag).reshape(constraint.args[1].shape)]
    real, imag = np.split(multiplier, 2)
    return (real + 1j * imag).reshape(constraint.shape, order="F")


def _is_complex(node: Any) -> bool:
    return isinstance(node, cp.real | cp.imag) or (isinstance(node, Leaf) and node.is_complex())


def _split(node: Any, old: list[Any], new: list[Any]) -> Any:
    """The node rebuilt on its rewritten arguments `new`, as a `_Pair` if it is complex."""
    if isinstance(node, cp.Constant) and node.is_complex():
        return _Pair(cp.Constant(node.value.real), cp.Constant(node.value.imag))
    if isinstance(node, Leaf):
        return _Pair(cp.real(node), cp.imag(node)) if node.is_complex() else node
    if isinstance(node, cp.real | cp.imag):
        return getattr(_pair(new[0]), kind(node))
    if not any(isinstance(part, _Pair) for part in new):
        return updated(node, old, new)
    if isinstance(node, cp.Constraint):
        result: Any = _constraint(node, list(map(_pair, new)))
    else:
        result = _affine(node, new) if isinstance(node, AffAtom) else _real_valued(node, new)
    if isinstance(node, Trace) and node.is_real():  # of a Hermitian matrix
        return result.real
    if result is None and not any(part.is_complex() for part in old):  # such as i times i
        return rebuilt(node, [_pair(part).real for part in new])
    if result is None:
        raise InputError(f"{kind(node)} is not supported with complex arguments: {describe(node)}")
    return result


def _pair(part: Any) -> _Pair:
    return part if isinstance(part, _Pair) else _Pair(part, cp.Constant(np.zeros(part.shape)))


def _affine(node: Any, new: list[Any]) -> Any:
    if isinstance(node, cp.conj):
        return _Pair(new[0].real, -new[0].imag)
    if isinstance(node, Wrap):
        return new[0]
    if kind(node) == "DivExpression":
        if not isinstance(new[1], _Pair):
            return _Pair(*(half / new[1] for half in new[0]))
        (a, b), (c, d) = map(_pair, new)
        square, times = cp.multiply(c, c) + cp.multiply(d, d), cp.multiply
        c, d = c / square, d / square
        return _Pair(times(a, c) + times(b, d), times(b, c) - times(a, d))
    if kind(node) not in PRODUCTS:
        halves = zip(*map(_pair, new), strict=True)
        return None if isinstance(node, cp.cumprod) else _Pair(*(node.copy([*h]) for h in halves))

    def product(left: Any, right: Any) -> cp.Expression:
        return node.copy([left, right])

    left, right = new
    if not isinstance(left, _Pair):
        return _Pair(*(product(left, half) for half in right))
    if not isinstance(right, _Pair):
        return _Pair(*(product(half, right) for half in left))
    (a, b), (c, d) = new
    return _Pair(product(a, c) - product(b, d), product(a, d) + product(b, c))


def _real_valued(node: Any, new: list[Any]) -> Any:
    name, z = kind(node), _pair(new[0])
    if name.startswith("Pnorm") and node.original_p == 2 and node.axis is None:
        return cp.reshape(cp.norm(_flat(z)), node.shape, order="F")
    if name in ("abs", "norm1", "norm_inf", "Pnorm", "PnormApprox"):
        rows = cp.vstack([cp.vec(half, order="F") for half in z])
        modulus = cp.reshape(cp.norm(rows, 2, axis=0), z.real.shape, order="F")
        return modulus if name == "abs" else rebuilt(node, [modulus])
    if name == "quad_over_lin":
        return rebuilt(node, [z.real, new[1]]) + rebuilt(node, [z.imag, new[1]])
    if name == "QuadForm":
        wrap = psd_wrap if node.is_atom_convex() else nsd_wrap
        return rebuilt(node, [_flat(z), wrap(_real_form(new[1]))])
    if name == "MatrixFrac":
        return rebuilt(node, [cp.concatenate(list(z), axis=0), _real_form(new[1])])
    if name == "lambda_sum_largest":
        return cp.lambda_sum_largest(_real_form(z), 2 * node.k) / 2
    if name in _ENTROPIES:
        return rebuilt(node, [cp.symmetric_wrap(_real_form(part)) for part in new]) / 2
    return rebuilt(node, [_real_form(z)]) / _SPECTRAL[name] if name in _SPECTRAL else None


def _constraint(node: cp.Constraint, new: list[_Pair]) -> cp.Constraint | None:
    if isinstance(node, cp.PSD):
        return cp.PSD(_real_form(new[0]))
    if isinstance(node, cp.SOC):
        halves = [half if half.ndim else cp.vec(half, order="F") for half in new[1]]
        return cp.SOC(new[0].real, cp.concatenate(halves, axis=node.axis), node.axis)
    if kind(node) == "Equality":
        return _flat(_Pair(*(a - b for a, b in zip(*new, strict=True)))) == 0
    return cp.Zero(_flat(new[0])) if isinstance(node, cp.Zero) else None


def _flat(z: _Pair) -> cp.Expression:
    return cp.hstack([cp.vec(half, order="F") for half in z])


def _real_form(matrix: Any) -> cp.Expression:
    """[[A, -B], [B, A]] for A + iB."""
    A, B = _pair(matrix)
    rows = [cp.concatenate(row, axis=A.ndim - 1) for row in ([A, -B], [B, A])]
    return cp.concatenate(rows, axis=A.ndim - 2)
