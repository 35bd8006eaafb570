"""Losses that depend on x through one number a round, the score Re <a_t, x>."""

import math
from typing import Any, Self

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from .._arrays import Array
from .._inputs import NotANumberError, as_array
from .._labels import Coordinates
from .._space import Point
from ..errors import InputError, InputTypeError
from ..sets import Variables
from ._examples import HINGE, LINEAR, LOG_WEALTH, LOGISTIC, SQUARED
from ._loss import Form, Loss
from ._relatives import UNLISTED, check_relatives
from ._scored import Scored, as_classes


class _Model(Scored):
    """f_t(x) = link(<a_t, x>, b_t)."""

    form: Form = "curved"

    def _root_curvature(self, z: Array) -> Array:
        """The square root of the second derivative, which overflows later than its square."""
        return np.zeros(len(z))

    def hessian(self, x: Array, diagonal: bool) -> Array:
        factor = self._matrix * self._root_curvatures(x)[:, None]
        if diagonal:
            return (factor * factor).sum(axis=0)
        return as_array(factor.T @ factor, "the Hessian")

    def _slopes(self, x: Array) -> Array:
        """Each row's weighted derivative of the link in its score."""
        return self._times_weights(self._evaluate(x)[1][:, 0])

    def _root_curvatures(self, x: Array, shift: Array | float = 0.0) -> Array:
        """The root of each row's weighted second derivative, at the scores plus `shift`."""
        roots = self._root_curvature(self._matrix @ x + shift)
        return roots * np.sqrt(self._weights) if len(self._weights) else roots

    def _summed(self, losses: cp.Expression, kept: Any = slice(None)) -> cp.Expression:
        return self._weights[kept] @ losses if len(self._weights) else cp.sum(losses)


class Linear(_Model):
    """Linear losses, ``f_t(x) = <G[t], x>``.

    Parameters
    ----------
    G : array_like, DataFrame, sparse matrix, or a dict of them
        One row a round, in the variable's shape or over all the entries. A dict has the rows for
        each variable, or one number for all rows, as in ``{"w": G, "b": 1}``.
    """

    form, _link = "linear", LINEAR

    def __init__(self, G: Point) -> None:
        super().__init__(G, "G")


class Squared(_Model):
    """Least-squares losses, ``f_t(x) = (<A[t], x> - b[t])^2 / 2``.

    Parameters
    ----------
    A : array_like, DataFrame, sparse matrix, or a dict of them
        One row a round, in the variable's shape or over all the entries. A dict has the rows for
        each variable, or one number for all rows, as in ``{"w": A, "b": 1}`` for an intercept.
    b : array_like
        One target a round. If both are from pandas, b is aligned with the rows of A by label.
    """

    _link = SQUARED

    def __init__(self, A: Point, b: ArrayLike) -> None:
        super().__init__(A, "A")
        if getattr(getattr(b, "dtype", None), "kind", "") == "c":
            raise InputError(
                "`b` must hold real numbers. For complex residuals, write "
                "`cp.square(cp.abs(a @ x - b))` as an `Expression`."
            )
        self._targets = as_array(self._per_row(b, "b"), "b")

    def _root_curvature(self, z: Array) -> Array:
        return np.ones(len(z))


class _Classifier(_Model):
    def __init__(self, A: Point, y: ArrayLike) -> None:
        """Take the examples A and their binary labels y."""
        super().__init__(A, "A")
        self.classes, self._targets = _as_signs(self._per_row(y, "y"))


class Logistic(_Classifier):
    """Logistic losses, ``f_t(x) = log(1 + exp(-y[t] <A[t], x>))``.

    Parameters
    ----------
    A : array_like, DataFrame, sparse matrix, or a dict of them
        One row a round, in the variable's shape or over all the entries. A dict has the rows for
        each variable, or one number for all rows, as in ``{"w": A, "b": 1}`` for an intercept.
    y : array_like
        One of any two labels for each round. The greater counts as 1 and the other as -1. If both
        are from pandas, y is aligned with the rows of A by label.

    Attributes
    ----------
    classes : ndarray
        The two labels, sorted.
    """

    _link = LOGISTIC

    def _root_curvature(self, z: Array) -> Array:
        return _logistic_root_curvature(z)

    def expression(self, x: Any) -> cp.Expression:
        margins = cp.multiply(self._targets, self._matrix @ Variables(x).vector())
        return self._summed(cp.logistic(-margins))


class Hinge(_Classifier):
    """Hinge losses, ``f_t(x) = max(0, 1 - y[t] <A[t], x>)``. At the kink the subgradient is 0.

    Parameters
    ----------
    A : array_like, DataFrame, sparse matrix, or a dict of them
        One row a round, in the variable's shape or over all the entries. A dict has the rows for
        each variable, or one number for all rows, as in ``{"w": A, "b": 1}`` for an intercept.
    y : array_like
        One of any two labels for each round. The greater counts as 1 and the other as -1. If both
        are from pandas, y is aligned with the rows of A by label.

    Attributes
    ----------
    classes : ndarray
        The two labels, sorted.
    """

    form, _link = "kinked", HINGE

    def expression(self, x: Any) -> cp.Expression:
        return self.minorant(x, np.zeros(self._matrix.shape[1]), math.inf)

    def minorant(self, x: Any, near: Array, width: float) -> cp.Expression:
        """Return a lower bound on the sum of the losses, as a CVXPY expression in x.

        Rows whose margin at the flat point `near` is within `width` of 1 keep their hinge. The
        others are replaced by their tangents at `near`.
        """
        A, y = self._matrix, self._targets
        shortfalls, flat = 1 - y * (A @ near), Variables(x).vector()
        kept, sloped = abs(shortfalls) <= width, self._times_weights(shortfalls > width)
        tangents = sloped.sum() - ((y * sloped) @ A) @ flat
        if not kept.any():
            return tangents
        return tangents + self._summed(cp.pos(1 - cp.multiply(y[kept], A[kept] @ flat)), kept)

    def smoothed(self, width: float) -> Loss:
        """Return these losses with the kink smoothed over a range of margins of about `width`."""
        return _SmoothHinge(self, width)


class _SmoothHinge(_Model):
    """width log(1 + exp((1 - margin) / width)), which tends to the hinge as width goes to 0."""

    _link = LOGISTIC

    def __init__(self, hinge: Hinge, width: float) -> None:
        super().__init__(hinge._matrix, "A")
        self._targets, self._weights, self._width = hinge._targets, hinge._weights, width

    def _linked(self, scores: Array) -> tuple[Array, Array]:
        losses, slopes = super()._linked((scores - self._targets[:, None]) / self._width)
        return self._width * losses, slopes

    def _root_curvature(self, z: Array) -> Array:
        return _logistic_root_curvature((z - self._targets) / self._width) / math.sqrt(self._width)


class LogWealth(_Model):
    """Portfolio losses, ``f_t(x) = -log <R[t], x>``. The final wealth is exp(-total loss).

    Parameters
    ----------
    R : array_like, DataFrame, sparse matrix, or a dict of them
        Price relatives, one row a round: 1.02 for a gain of 2%. What looks like returns, or like
        cumulative prices, is refused. A dict has the rows for each variable, or one number for all
        rows.
    """

    _link = LOG_WEALTH
    _advice = "its logarithm has no finite slope. `R` holds price relatives: 1.02 for a 2% gain"

    def __init__(self, R: Point) -> None:
        try:
            super().__init__(R, "R")
        except NotANumberError as error:
            raise InputError(f"{error} {UNLISTED}") from None
        if self._table.is_complex:
            raise InputTypeError("`R` must be an array of real numbers, but is complex.")
        if not self._table.keyed:
            check_relatives(self._matrix)

    def aligned(self, coordinates: Coordinates) -> Self:
        ready = super().aligned(coordinates)
        if self._table.keyed:  # the variables' blocks form one matrix only now
            check_relatives(ready._matrix)
        return ready

    def _root_curvature(self, z: Array) -> Array:
        return 1 / z

    def expression(self, x: Any) -> cp.Expression:
        return -self._summed(cp.log(self._matrix @ Variables(x).vector()))


def _logistic_root_curvature(z: Array) -> Array:
    return np.sqrt(expit(z) * expit(-z))


def _as_signs(labels: Any) -> tuple[Any, Array]:
    """The two classes, and -1 or 1 for each label."""
    classes, codes = as_classes(labels, "y")
    if len(classes) == 2:
        return classes, 2.0 * codes - 1
    found = classes.tolist()
    if len(found) > 2:
        raise InputError(
            f"`y` must have two labels, but has {len(found):,}, such as {found[:4]}. Pass a "
            f"comparison, such as `y == {found[0]!r}`, or use Softmax."
        )
    if not set(found) <= {-1, 0, 1}:
        raise InputError(
            f"`y` has the one label {found[0]!r}, which could be either class. Pass a comparison, "
            f"such as `y == {found[0]!r}`."
        )
    return np.array([0 if found == [0] else -1, 1]), np.where(labels == 1, 1.0, -1.0)
