"""Losses that depend on x through one number a round, the score Re <a_t, x>."""

import copy
import math
import sys
from types import ModuleType
from typing import Any, Self

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.linalg.blas import ddot
from scipy.special import expit

from .._arrays import Array, Matrix, peak
from .._inputs import as_array, shape_of
from .._labels import Coordinates, positions, reordered, row_labels
from .._space import Point
from ..errors import InputError, InputTypeError
from ..learners import SparseGradient
from ..sets import ConvexSet, Variables
from ._loss import Form, Gradient, Loss, undefined
from ._relatives import check_relatives
from ._table import as_table


class _Model(Loss):
    """f_t(x) = link(<a_t, x>, b_t). A subclass gives the link, for floats and arrays alike."""

    form: Form = "curved"
    _least_score = -math.inf
    _advice = "the arithmetic overflows. Rescale the data"

    def __init__(self, data: Point, name: str) -> None:
        self._table, self._name = as_table(data, name), name
        self._use(self._table.lead.matrix)
        self._targets = np.broadcast_to(0.0, len(self))

    def _use(self, matrix: Matrix) -> None:
        """Take the rows over the coordinates. Only a real table has them before `aligned`."""
        self._matrix, self._sparse = matrix, sp.issparse(matrix)
        largest = peak(matrix.data if self._sparse else matrix.ravel())
        self._steepest = sys.float_info.max / max(largest, 1.0)  # past it, a gradient may overflow

    def _as_targets(self, values: ArrayLike, name: str) -> Array:
        """One number for each row, in the rows' order."""
        order = positions(self._table.lead.labels, row_labels(values, f"`{name}`"))
        shape = shape_of(values) or as_array(values, name).shape
        if not shape or math.prod(shape) != shape[0]:
            raise InputError(f"`{name}` must hold one number a round, but has shape {shape}.")
        if shape[0] != len(self):
            raise InputError(
                f"`{self._name}` has {len(self)} rows, but there are {shape[0]} targets."
            )
        return reordered(as_array(values, name).flatten(), order)

    @property
    def index(self) -> Any:
        return self._table.lead.labels and self._table.lead.labels.axes[0]

    def _link(self, z: Any, b: Any, xp: ModuleType = np) -> tuple[Any, Any]:
        """The loss, and its slope in z. `xp` is `math` for floats, where it is much faster."""
        raise NotImplementedError

    def _root_curvature(self, z: Array) -> Array:
        """The square root of the second derivative, which overflows later than its square."""
        return np.zeros(len(z))

    def __len__(self) -> int:
        return self._matrix.shape[0]

    def _take(self, rounds: slice) -> Self:
        part = copy.copy(self)
        part._table, part._targets = self._table.take(rounds), self._targets[rounds]
        if self._matrix is self._table.lead.matrix:
            part._matrix = part._table.lead.matrix
        elif len(part._targets) < len(self) or rounds.step:
            part._matrix = self._matrix[rounds]
        return part

    def on(self, K: ConvexSet) -> Self:
        self._table.check(K.space)
        return self

    def aligned(self, coordinates: Coordinates) -> Self:
        if (matrix := self._table.matrix(coordinates)) is self._matrix:
            return self
        ready = copy.copy(self)
        ready._use(matrix)
        return ready

    def observe(self, t: int, x: Array) -> tuple[float, Gradient]:
        matrix = self._matrix
        if self._sparse:
            span = slice(matrix.indptr.item(t), matrix.indptr.item(t + 1))
            at, row = matrix.indices[span], matrix.data[span]
            z = ddot(row, x[at]) if len(at) else 0.0
        else:
            row = matrix[t]
            z = ddot(row, x)
        if z > self._least_score:
            value, slope = self._link(z, self._targets.item(t), math)
            if abs(value) < math.inf and abs(slope) < self._steepest:
                g = row if slope == 1 else row.dot(slope)  # half the cost of row * slope
                return value, SparseGradient(at, g) if self._sparse else g
        raise undefined(t, f"{self._name}[{t}] @ x is {z:.3g}, and {self._advice}")

    def values(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            return self._link(self._matrix @ x, self._targets)[0]

    def gradient(self, x: Array) -> Array:
        slopes = self._link(self._matrix @ x, self._targets)[1]
        return np.full(len(self), slopes) @ self._matrix

    def hessian(self, x: Array, diagonal: bool) -> Array:
        factor = self._matrix * self._root_curvature(self._matrix @ x)[:, None]
        if diagonal:
            return (factor * factor).sum(axis=0)
        return as_array(factor.T @ factor, "the Hessian")

    @property
    def matrix(self) -> Matrix:
        """For the package's own use: the rows a_t, flat."""
        return self._matrix

    def slopes(self, x: Array) -> Array:
        """For the package's own use: those of the links."""
        return np.full(len(self), self._link(self._matrix @ x, self._targets)[1])

    def root_curvatures(self, x: Array, shift: Array | float = 0.0) -> Array:
        """For the package's own use: those of the links, with the scores moved by `shift`."""
        return self._root_curvature(self._matrix @ x + shift)

    def _fields(self) -> dict[str, str]:
        return super()._fields() | {"rows": str(self._table)}


class Linear(_Model):
    """f_t(x) = <G[t], x>.

    Parameters
    ----------
    G : array_like, DataFrame, sparse matrix, or a dict of them
        One row a round, in the variable's shape or over all the entries. A dict has the rows for
        each variable, or one number for them all, such as 1 for an intercept.
    """

    form = "linear"

    def __init__(self, G: Point) -> None:
        super().__init__(G, "G")

    def _link(self, z: Any, b: Any, xp: ModuleType = np) -> tuple[Any, Any]:
        return z, 1.0


class Squared(_Model):
    """f_t(x) = (<A[t], x> - b[t])^2 / 2.

    Parameters
    ----------
    A : array_like, DataFrame, sparse matrix, or a dict of them
        One row a round, in the variable's shape or over all the entries. A dict has the rows for
        each variable, or one number for them all, such as 1 for an intercept.
    b : array_like
        One target a round. If both are from pandas, b is aligned with the rows of A by label.
    """

    def __init__(self, A: Point, b: ArrayLike) -> None:
        super().__init__(A, "A")
        self._targets = self._as_targets(b, "b")

    def _link(self, z: Any, b: Any, xp: ModuleType = np) -> tuple[Any, Any]:
        residual = z - b
        return residual / 2 * residual, residual

    def _root_curvature(self, z: Array) -> Array:
        return np.ones(len(z))


class _Classifier(_Model):
    def __init__(self, A: Point, y: ArrayLike) -> None:
        """Take examples and their labels.

        Parameters
        ----------
        A : array_like, DataFrame, sparse matrix, or a dict of them
            One row a round, in the variable's shape or over all the entries. A dict has the rows
            for each variable, or one number for them all, such as 1 for an intercept.
        y : array_like
            Labels: -1 and 1, or 0 and 1, or booleans. If both are from pandas, y is aligned with
            the rows of A by their index.
        """
        super().__init__(A, "A")
        self._targets = _as_signs(self._as_targets(y, "y"))


class Logistic(_Classifier):
    """f_t(x) = log(1 + exp(-y[t] <A[t], x>))."""

    def _link(self, z: Any, b: Any, xp: ModuleType = np) -> tuple[Any, Any]:
        return _logistic(z, b, xp)

    def _root_curvature(self, z: Array) -> Array:
        return _logistic_root_curvature(z)

    def expression(self, x: Any) -> cp.Expression:
        margins = cp.multiply(self._targets, self._matrix @ Variables(x).vector())
        return cp.sum(cp.logistic(-margins))


class Hinge(_Classifier):
    """f_t(x) = max(0, 1 - y[t] <A[t], x>). At the kink the subgradient is 0."""

    form = "kinked"

    def _link(self, z: Any, b: Any, xp: ModuleType = np) -> tuple[Any, Any]:
        shortfall = 1 - b * z
        return abs(shortfall) * (shortfall > 0), -b * (shortfall > 0)

    def expression(self, x: Any) -> cp.Expression:
        return self.minorant(x, np.zeros(self._matrix.shape[1]), math.inf)

    def minorant(self, x: Any, near: Array, width: float) -> cp.Expression:
        """The sum with only the kinks within `width` of `near`, and the others' tangents there."""
        A, y = self._matrix, self._targets
        shortfalls, flat = 1 - y * (A @ near), Variables(x).vector()
        kept, sloped = abs(shortfalls) <= width, shortfalls > width
        tangents = sloped.sum() - ((y * sloped) @ A) @ flat
        if not kept.any():
            return tangents
        return tangents + cp.sum(cp.pos(1 - cp.multiply(y[kept], A[kept] @ flat)))

    def smoothed(self, width: float) -> Loss:
        """The loss with its kink rounded over a range of margins of about `width`."""
        return _SmoothHinge(self._matrix, self._targets, width)


class _SmoothHinge(_Model):
    """The logistic loss, shrunk by `width` and moved to the hinge's kink."""

    def __init__(self, A: Point, y: Array, width: float) -> None:
        super().__init__(A, "A")
        self._targets, self._width = y, width

    def _link(self, z: Any, b: Any, xp: ModuleType = np) -> tuple[Any, Any]:
        loss, slope = _logistic((z - b) / self._width, b, xp)
        return self._width * loss, slope

    def _root_curvature(self, z: Array) -> Array:
        return _logistic_root_curvature((z - self._targets) / self._width) / math.sqrt(self._width)


class LogWealth(_Model):
    """f_t(x) = -log <R[t], x>, so that the final wealth is exp(-total loss).

    Parameters
    ----------
    R : array_like, DataFrame, sparse matrix, or a dict of them
        Price relatives, one row a round: 1.02 for a gain of 2%. What looks like returns, or like
        cumulative prices, is refused.
    """

    _least_score = 0.0
    _advice = "its logarithm has no finite slope. `R` holds price relatives: 1.02 for a 2% gain"

    def __init__(self, R: Point) -> None:
        super().__init__(R, "R")
        if self._table.is_complex:
            raise InputTypeError("`R` must be an array of real numbers, but is complex.")
        if not self._table.keyed:
            check_relatives(self._matrix)

    def aligned(self, coordinates: Coordinates) -> Self:
        ready = super().aligned(coordinates)
        if self._table.keyed:  # only now is there one table to judge
            check_relatives(ready._matrix)
        return ready

    def _link(self, z: Any, b: Any, xp: ModuleType = np) -> tuple[Any, Any]:
        return -xp.log(z), -1 / z

    def _root_curvature(self, z: Array) -> Array:
        return 1 / z

    def expression(self, x: Any) -> cp.Expression:
        return -cp.sum(cp.log(self._matrix @ Variables(x).vector()))


def _logistic(z: Any, b: Any, xp: ModuleType) -> tuple[Any, Any]:
    # The fitted probability of the label is exp(-loss), and the slope is b times that less 1.
    size = abs(z)
    loss = xp.log1p(xp.exp(-size)) + size * (b * z < 0)
    return loss, b * xp.expm1(-loss)


def _logistic_root_curvature(z: Array) -> Array:
    return np.sqrt(expit(z) * expit(-z))


def _as_signs(labels: Array) -> Array:
    found = np.unique(labels).tolist()
    if not (set(found) <= {-1, 1} or set(found) <= {0, 1}):
        raise InputError(
            f"The labels `y` must be -1 and 1, or 0 and 1, but include {found[:4]}. Pass a "
            "comparison, such as `y == 2`."
        )
    return np.where(labels > 0, 1.0, -1.0)
