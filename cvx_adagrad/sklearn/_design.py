"""Standardise an estimator's data, and map the fitted coefficients back to the data's units."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._arrays import Array, Matrix, densified

_SPARSE = 0.25  # below this density, the data are stored sparse, whatever their input format
_FEW_ROWS = 20  # a first `partial_fit` on fewer rows cannot estimate each column's scale
_CENTRED = 0.5  # only denser columns are centred, which at most doubles their non-zeros


class Sample(NamedTuple):
    X: Matrix
    targets: Array
    weights: Array


def tidy(X: Matrix, targets: Array, weights: Array, merge: bool) -> Sample:
    """Drop rows of zero weight. With `merge`, sort the rest and add up the weights of duplicates.

    A fit then depends neither on the order of the rows, nor on whether a row is repeated or
    weighted.
    """
    if sp.issparse(X):
        X = sp.csr_array(X, copy=True)
        X.sum_duplicates()
        X.eliminate_zeros()
    if not weights.all():
        X, targets, weights = (each[weights > 0] for each in (X, targets, weights))
    count = X.nnz if sp.issparse(X) else np.count_nonzero(X)
    X = sp.csr_array(X) if count < _SPARSE * X.shape[0] * X.shape[1] else densified(X)
    if not merge:
        return Sample(X, targets, weights)
    peaks = _column_peaks(X)
    probes = np.random.default_rng(0).uniform(1, 2, (2, len(peaks))) / peaks
    # Rows are compared by two random projections. BLAS is avoided: it may round equal rows apart.
    keys = np.array(
        [X @ p if sp.issparse(X) else np.einsum("ij,j", X, p, order="C") for p in probes]
        + [targets]
    )
    order = np.lexsort(keys[::-1])
    firsts = np.append(True, np.diff(keys[:, order]).any(axis=0)).nonzero()[0]
    return Sample(X[order[firsts]], targets[order[firsts]], np.add.reduceat(weights[order], firsts))


class Standardization(NamedTuple):
    """Rows become (X - centres) / scales, with a last column of ones if there is an intercept.

    Targets become (y - offset) / unit. Scales and the unit are powers of two, so that a bound on a
    coefficient is met exactly.
    """

    centres: Array
    scales: Array
    offset: float
    unit: float
    intercept: bool

    @classmethod
    def of(cls, data: Sample, intercept: bool, regression: bool, whole: bool) -> "Standardization":
        X, shares = data.X, data.weights / data.weights.sum()
        density = shares @ (X != 0)
        centres = shares @ X * (density > _CENTRED) if intercept else np.zeros(X.shape[1])
        # A rare feature is scaled by its non-zeros alone: AdaGrad already adapts to its rarity.
        scales = _spread(X, centres, shares, np.where(centres != 0, 1.0, density))
        if not whole and len(shares) < _FEW_ROWS:  # a column may be small by chance
            scales = np.maximum(scales, np.sort(scales)[3 * len(scales) // 4])
        if not regression:
            return cls(centres, scales, 0.0, 1.0, intercept)
        offset = np.array([shares @ data.targets * intercept])
        unit = _spread(data.targets[:, None], offset, shares, np.ones(1))
        return cls(centres, scales, offset.item(), unit.item(), intercept)

    def rows(self, X: Matrix) -> Matrix:
        X, ones = _centred(X, self.centres), np.ones((X.shape[0], int(self.intercept)))
        if sp.issparse(X):
            return sp.hstack([_divide_columns(X, self.scales), sp.csr_array(ones)], format="csr")
        return np.hstack([X / self.scales, ones])

    def model(self, V: Any, multiply: Any = np.multiply) -> tuple[Any, Any]:
        """`coef_` and `intercept_` from the coefficients of `rows`, as arrays or expressions."""
        width = len(self.scales)
        factors = np.broadcast_to(self.unit / self.scales, V[:width].T.shape)
        coef = multiply(factors, V[:width].T)
        if not self.intercept:
            return coef, np.zeros(V.shape[1:])
        return coef, self.unit * V[width] + self.offset - coef @ self.centres


def _spread(X: Matrix, centres: Array, shares: Array, density: Array) -> Array:
    """Each column's RMS about its centre, or its magnitude if constant, rounded to a power of 2."""
    peaks = _column_peaks(X)
    deviations = _divide_columns(_centred(X, centres), peaks)
    spread = np.sqrt(shares @ (deviations * deviations) / np.where(density > 0, density, 1.0))
    return np.exp2(np.round(np.log2(peaks * np.where(spread > 1e-12, spread, 1.0)) + 1e-6))


def _column_peaks(X: Matrix) -> Array:
    peaks = densified(abs(X).max(axis=0))
    return np.where(peaks > 0, peaks, 1.0)


def _centred(X: Matrix, centres: Array) -> Matrix:
    if not sp.issparse(X):
        return X - centres
    return X - sp.csr_array(np.ones((X.shape[0], 1))) @ sp.csr_array(centres[None])


def _divide_columns(X: Matrix, divisors: Array) -> Matrix:
    if not sp.issparse(X):
        return X / divisors
    return sp.csr_array((X.data / divisors[X.indices], X.indices, X.indptr), X.shape)
