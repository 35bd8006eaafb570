"""Subgradients of CVXPY's atoms in closed form.

A rule maps (atom, i, w, value, args) to a subgradient of <w, atom(args)> in args[i], for weights w
shaped like the value. At a kink it picks 0 where it can. That keeps the chain rule valid for atoms
that are monotone only because of their argument's sign, as the norm is in ``norm(pos(x))``.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy.special import expit, softmax

from .._arrays import EPS, Array
from . import _matrix_functions as matrix

Rule: TypeAlias = Callable[[Any, int, Any, Any, Sequence[Any]], Any]


def _elementwise(slope: Callable[..., Any]) -> Rule:
    """The rule for the derivative slope(atom, i, value, *args). 0 times an infinite slope is 0."""

    def rule(atom: Any, i: int, w: Any, value: Any, args: Sequence[Any]) -> Any:
        product = w * slope(atom, i, value, *args)
        return np.where(w == 0, 0.0, product) if atom.shape else product

    return rule


def _reducing(slope: Callable[..., Any]) -> Rule:
    """The rule for an atom that reduces along an axis, from slope(atom, value, u)."""

    def rule(atom: Any, i: int, w: Any, value: Any, args: Sequence[Any]) -> Any:
        return _spread(atom, w) * slope(atom, _spread(atom, value), args[0])

    return rule


def _spread(atom: Any, reduced: Any) -> Any:
    """Restore the axis that the atom reduced, for broadcasting."""
    return reduced if atom.axis is None or atom.keepdims else np.expand_dims(reduced, atom.axis)


def _share(atom: Any, chosen: Any) -> Array:
    """Equal weights on the chosen entries."""
    return chosen / chosen.sum(axis=atom.axis, keepdims=True)


def _matmul(atom: Any, i: int, w: Any, value: Any, args: Sequence[Any]) -> Any:
    left, right = args
    if min(left.ndim, right.ndim) == 0 or left.ndim == right.ndim == 1:
        return w * args[1 - i]
    if i == 0:
        if right.ndim == 1:
            return w[..., None] * right
        if right.ndim == 2:  # perhaps sparse
            return w @ right.T
        return (w[..., None, :] if left.ndim == 1 else w) @ right.mT
    if left.ndim == 1:
        return left[:, None] * w[..., None, :]
    if left.ndim == 2:
        return left.T @ w
    return np.tensordot(w, left, w.ndim) if right.ndim == 1 else left.mT @ w


def _power(atom: Any, i: int, value: Any, u: Any, p: Any) -> Any:
    return p * u ** (p - 1)


def _huber_perspective(atom: Any, i: int, value: Any, u: Any, t: Any, M: Any) -> Any:
    ratio = (u / t).clip(-M, M)
    return -(ratio**2) if i else 2 * ratio


def _selected(atom: Any, i: int, value: Any, *args: Any) -> Any:
    """Where args[i] attains the maximum or minimum.

    Ties go to a constant, so that ``pos(u)`` has slope 0 at 0, and then to the first argument.
    """
    chosen = args[i] == value
    for j, other in enumerate(args):
        if j < i or (j > i and atom.args[j].is_constant()):
            chosen = chosen & (other != value)
    return chosen


def _ratio(u: Any, v: Any) -> Array:
    return np.where(u == 0, 0.0, u / v)


def _pnorm(atom: Any, value: Any, u: Any) -> Any:
    ratio = u / np.where(value == 0, 1.0, value)
    if atom.p < 1:  # concave, on u >= 0
        return ratio ** (float(atom.p) - 1)
    return np.sign(u) * abs(ratio) ** (float(atom.p) - 1)


def _quad_over_lin(atom: Any, i: int, w: Any, value: Any, args: Sequence[Any]) -> Any:
    return -np.sum(w * value) / args[1] if i else 2 * _spread(atom, w) / args[1] * args[0]


def _sum_largest(atom: Any, value: Any, u: Any) -> Array:
    axes = range(u.ndim) if atom.axis is None else np.atleast_1d(atom.axis)
    last = np.moveaxis(u, axes, range(-len(axes), 0))
    rank = (-last).reshape(*last.shape[: u.ndim - len(axes)], -1).argsort().argsort()
    return np.moveaxis(np.clip(atom.k - rank, 0, 1).reshape(last.shape), range(-len(axes), 0), axes)


def _geo_mean(atom: Any, value: Any, u: Any) -> Array:
    """The gradient. At 0 the weights are a supergradient, by the AM-GM inequality."""
    axes = list(range(u.ndim) if atom.axis is None else np.atleast_1d(atom.axis))
    weights = np.zeros(len(atom._keep))
    weights[atom._keep] = atom.w
    shape = [u.shape[k] for k in axes] + [1] * (u.ndim - len(axes))
    weights = np.moveaxis(weights.reshape(shape, order="F"), range(len(axes)), axes)
    at_zero = ~(weights * u).any(axis=tuple(axes), keepdims=True)
    return np.where(at_zero | (weights == 0), weights, weights * value / u)


def _dotsort(atom: Any, i: int, w: Any, value: Any, args: Sequence[Any]) -> Array:
    u, weights = args
    padded = np.sort(np.append(weights, np.zeros(u.size - weights.size)))
    return w * padded[u.argsort(axis=None).argsort()].reshape(u.shape)


def _cummax(atom: Any, i: int, w: Any, value: Any, args: Sequence[Any]) -> Array:
    """Each weight goes to the last entry that reached the running maximum."""
    places, g = list(np.indices(value.shape)), np.zeros(value.shape)
    reached = np.where(args[0] == value, places[atom.axis], 0)
    places[atom.axis] = np.maximum.accumulate(reached, atom.axis)
    np.add.at(g, tuple(places), w)
    return g


def _quad_form(atom: Any, i: int, w: Any, value: Any, args: Sequence[Any]) -> Any:
    u, P = args
    return w * (np.outer(u, u) if i else P @ u + P.T @ u)


def _spectral(slope: Callable[[Any, Array], Any]) -> Rule:
    """The rule for a function of eigenvalues or singular values, with rounding noise zeroed."""

    def rule(atom: Any, i: int, w: Any, value: Any, args: Sequence[Any]) -> Any:
        g = slope(atom, args[0])
        noise = 4 * EPS * max(g.shape) * abs(g).max(axis=(-2, -1), keepdims=True)
        return np.asarray(w)[..., None, None] * np.where(abs(g) <= noise, 0.0, g)

    return rule


def _top_eigenspace(U: Array, count: float) -> Array:
    vectors = np.linalg.eigh(U)[1][..., ::-1]
    return vectors * np.clip(count - np.arange(U.shape[-1]), 0, 1) @ vectors.mT


def _top_singular_space(U: Array, count: int) -> Array:
    left, values, right = np.linalg.svd(U, full_matrices=False)
    kept = (values > EPS * max(U.shape) * values[0]) & (np.arange(len(values)) < count)
    return left[:, kept] @ right[kept]


_POWER, _PNORM = _elementwise(_power), _reducing(_pnorm)
_EXTREME = _reducing(lambda atom, value, u: _share(atom, u == value))

# By the name of the atom's class. An exponent or a threshold comes after the arguments.
RULES: dict[str, Rule] = {
    "AddExpression": lambda atom, i, w, value, args: w,
    "NegExpression": lambda atom, i, w, value, args: -w,
    "Promote": lambda atom, i, w, value, args: w,
    "real": lambda atom, i, w, value, args: w,  # only ever of a variable, as is "imag"
    "imag": lambda atom, i, w, value, args: 1j * w,
    "MulExpression": _matmul,
    "multiply": lambda atom, i, w, value, args: w * args[1 - i],
    "DivExpression": lambda atom, i, w, value, args: w / args[1],
    "abs": _elementwise(lambda atom, i, value, u: np.sign(u)),
    "exp": _elementwise(lambda atom, i, value, u: value),
    "xexp": _elementwise(lambda atom, i, value, u: value + np.exp(u)),
    "log": _elementwise(lambda atom, i, value, u: 1 / u),
    "log1p": _elementwise(lambda atom, i, value, u: 1 / (1 + u)),
    "entr": _elementwise(lambda atom, i, value, u: -np.log(u) - 1),
    "logistic": _elementwise(lambda atom, i, value, u: expit(u)),
    "HuberAtom": _elementwise(lambda atom, i, value, u, M: 2 * u.clip(-M, M)),
    "HuberPerspectiveAtom": _elementwise(_huber_perspective),
    "Power": _POWER,
    "PowerApprox": _POWER,
    "maximum": _elementwise(_selected),
    "minimum": _elementwise(_selected),
    "kl_div": _elementwise(lambda atom, i, value, u, v: 1 - _ratio(u, v) if i else np.log(u / v)),
    "rel_entr": _elementwise(
        lambda atom, i, value, u, v: -_ratio(u, v) if i else np.log(u / v) + 1
    ),
    "max": _EXTREME,
    "min": _EXTREME,
    "norm1": _reducing(lambda atom, value, u: np.sign(u)),
    "norm_inf": _reducing(lambda atom, value, u: np.sign(u) * _share(atom, abs(u) == value)),
    "Pnorm": _PNORM,
    "PnormApprox": _PNORM,
    "log_sum_exp": _reducing(lambda atom, value, u: softmax(u, atom.axis)),
    "sum_largest": _reducing(_sum_largest),
    "GeoMean": _reducing(_geo_mean),
    "GeoMeanApprox": _reducing(_geo_mean),
    "dotsort": _dotsort,
    "cummax": _cummax,
    "quad_over_lin": _quad_over_lin,
    "QuadForm": _quad_form,
    "MatrixFrac": lambda atom, i, w, value, args: w * matrix.matrix_fraction_gradient(i, *args),
    "tr_inv": lambda atom, i, w, value, args: w * matrix.trace_inverse_gradient(*args),
    "von_neumann_entr": lambda atom, i, w, value, args: w * matrix.entropy_gradient(*args),
    "quantum_rel_entr": lambda atom, i, w, value, args: (
        w * matrix.relative_entropy_gradient(i, *args)
    ),
    "log_det": _spectral(lambda atom, U: np.linalg.inv((U + U.T) / 2)),
    "lambda_max": _spectral(lambda atom, U: _top_eigenspace(U, 1)),
    "lambda_sum_largest": _spectral(lambda atom, U: _top_eigenspace(U, atom.k)),
    "sigma_max": _spectral(lambda atom, U: _top_singular_space(U, 1)),
    "normNuc": _spectral(lambda atom, U: _top_singular_space(U, U.size)),
}
SMOOTH = frozenset({
    "exp", "xexp", "log", "log1p", "entr", "logistic", "HuberAtom", "Power", "PowerApprox",
    "kl_div", "rel_entr", "log_sum_exp", "quad_over_lin", "QuadForm", "log_det", "quantum_rel_entr",
})  # fmt: skip
