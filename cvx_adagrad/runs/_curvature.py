"""The Hessian of a total's smooth part, scaled and factored so its conditioning is not squared."""

import contextlib
import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import qr

from .._arrays import Array, Matrix, densified, norm, peak
from ..errors import InputError
from ..losses._models import _Model
from ._total import ROUNDING, Total, column_norms, positive

WELL_CONDITIONED = 1e8  # a Hessian of such a condition number keeps half of the digits
_CHUNK = 8192  # rows that are made dense at a time
# Finite-difference steps, relative to the length over which the loss changes, and relative to x.
_PROBE, _LEAST_PROBE = 1e-6, 1e-9
# Relative to the largest curvature, the least that one pass of differences measures.
_RESOLVED = 1e-4
_MAX_PASSES = 6  # the most passes of finite differences
_STALE = 1e-3  # the relative change of a link's root curvature that calls for a new Hessian


class Curvature(NamedTuple):
    """The Hessian R'R, for R = diag(roots) basis diag(weights) with an orthogonal basis.

    Roots at the rounding level are 0. It was evaluated at the point `at`: exactly, or by finite
    differences whose steps have the squared length `probe` in this metric.
    """

    roots: Array
    basis: Array
    weights: Array
    at: Array
    probe: float = 0.0

    @property
    def weakest(self) -> float:
        """The least squared root that is not 0, or 0 if there is none."""
        return float(self.roots[self.roots > 0].min()) ** 2 if self.roots.any() else 0.0

    def coordinates(self, slope: Array) -> Array:
        return self.basis @ (slope / self.weights)

    def move(self, coordinates: Array) -> Array:
        return coordinates @ self.basis / self.weights

    def squared_length(self, move: Array) -> float:
        return norm(self.roots * (self.basis @ (self.weights * move))) ** 2


def curvature_at(total: Total, x: Array, last: Curvature | None = None) -> Curvature:
    """The curvature at x. It returns `last` if that is still accurate at x."""
    f = total.f
    if isinstance(f, _Model):
        roots = f._root_curvatures(x)
        if last and (abs(f._root_curvatures(last.at) - roots) <= _STALE * roots).all():
            return last
        factor = sp.diags_array(roots) @ f._matrix  # unlike `*`, this keeps sparse rows sliceable
        return Curvature(*_decomposed(factor, total.weights), total.weights, x)
    if last and last.probe and last.squared_length(x - last.at) <= last.probe:
        return last
    factor, probe = _by_differences(total, x)
    norms = column_norms(factor)
    weights = positive(norms) if norms.any() else total.weights
    return Curvature(*_decomposed(factor, weights), weights, x, probe)


def _decomposed(factor: Matrix, weights: Array) -> tuple[Array, Array]:
    """The singular values and right vectors of factor / weights."""
    values, vectors = np.linalg.eigh(densified(factor.T @ factor) / weights / weights[:, None])
    if values[0] * WELL_CONDITIONED > values[-1]:
        return np.sqrt(values), vectors.T
    triangle = np.zeros((len(weights), len(weights)))
    for first in range(0, factor.shape[0], _CHUNK):
        rows = densified(factor[first : first + _CHUNK]) / weights
        triangle = qr(np.vstack([rows, triangle]), mode="r")[0][: len(weights)]
    _, roots, basis = np.linalg.svd(triangle)
    roots[roots <= ROUNDING * math.sqrt(len(roots)) * roots[0]] = 0.0
    return roots, basis


def _by_differences(total: Total, x: Array) -> tuple[Array, float]:
    """A factor of the Hessian by finite differences, and `Curvature.probe`.

    Each pass lengthens the steps along which the curvature was too small to measure.
    """
    weights, terms = total.weights, total.gradient_terms(x)
    length = total.length(x, weights)
    natural = min(total.scale(x) / (peak(terms / weights) or math.inf), length)
    lengths = (_PROBE * natural + _LEAST_PROBE * length) / weights
    moves, inverse = np.diag(lengths), np.diag(1 / lengths)
    factor, probe = np.zeros((1, len(x))), 0.0
    for _ in range(_MAX_PASSES):
        g = total.gradient(x)
        changes = np.array([_gradient_change(total, x, g, move) for move in moves])
        if not np.isfinite(changes).all():
            break
        products = moves @ changes.T
        values, vectors = np.linalg.eigh(products / 2 + products.T / 2)
        if not values[-1] > 0:
            break
        probe, inverse = values[-1], vectors.T @ inverse
        resolved = values > _RESOLVED * probe
        factor = np.sqrt(values[resolved, None]) * inverse[resolved]
        if resolved.all():
            break
        growth = np.maximum(values / probe, _RESOLVED)[:, None] ** -0.5
        moves, inverse = growth * (vectors.T @ moves), inverse / growth
    return factor, probe


def _gradient_change(total: Total, x: Array, g: Array, move: Array) -> Array:
    """The gradient's change along `move`, from whichever side of x is in the domain; or NaN."""
    for sign in (1, -1):
        with contextlib.suppress(InputError), np.errstate(all="ignore"):
            return sign * (total.gradient(x + sign * move) - g)
    return np.full(len(x), np.nan)
