"""The loss of multinomial logistic regression."""

import itertools
from typing import Any, Self

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Array, densified
from .._labels import Coordinates, Labels
from .._space import Point, Space
from ..errors import InputError
from ..sets import ConvexSet, Variables
from ._examples import SOFTMAX
from ._loss import Form
from ._scored import Scored, as_classes


class Softmax(Scored):
    """Multinomial logistic losses, for a variable X of shape (features, classes).

    The loss of round t is::

        f_t(X) = log(sum(exp(A[t] @ X))) - (A[t] @ X)[y[t]]

    Parameters
    ----------
    A : array_like, DataFrame, sparse matrix, or a dict of them
        One row of features a round. A dict has the rows for each variable, or one number for them
        all, such as 1 for an intercept of shape (classes,).
    y : array_like
        One label a round. If both are from pandas, y is aligned with the rows of A by their index.
    classes : array_like, optional
        All the labels that there are, in case some do not occur in y.

    Attributes
    ----------
    classes : ndarray
        The labels, sorted: one for each column of X.
    """

    form: Form = "curved"
    _link = SOFTMAX

    def __init__(self, A: Point, y: ArrayLike, classes: ArrayLike | None = None) -> None:
        super().__init__(A, "A")
        seen, codes = as_classes(self._per_row(y, "y"), "y")
        self.classes = seen if classes is None else as_classes(np.ravel(classes), "classes")[0]
        places = {label: k for k, label in enumerate(self.classes.tolist())}
        if unknown := [label for label in seen.tolist() if label not in places]:
            raise InputError(f"`y` has the labels {unknown[:4]}, which are not among `classes`.")
        if len(places) < 2:
            raise InputError(f"`y` has only the labels {list(places)}. Pass all the `classes`.")
        self._targets = np.array([places[label] for label in seen.tolist()], float)[codes]
        self._classes = len(places)

    def on(self, K: ConvexSet) -> Self:
        self._table.check(self._one_column(K._space))
        return self

    def _one_column(self, space: Space) -> Space:
        """The space of one class's coefficients, which a row of features multiplies."""
        row = () if self._table.keyed or space.container else self._table.lead.shape
        for part in space.parts:
            if part.complex or part.shape[-1:] != (self._classes,):
                wanted = (*row, self._classes) if row else f"(features, {self._classes})"
                raise InputError(
                    f"With {self._classes} classes, Softmax needs real variables of shape "
                    f"{wanted}, but {part.name} has shape {part.shape}. If `y` lacks some classes, "
                    "pass `classes`."
                )
        return Space((p._replace(shape=p.shape[:-1]) for p in space.parts), space.container)

    def aligned(self, coordinates: Coordinates) -> Self:
        """Return this stream with the columns of A in the order of X's labelled rows.

        The classes label the columns of X, which must be in sorted order.
        """
        features = Coordinates(self._one_column(coordinates.space))
        for k, labels in enumerate(coordinates.parts):
            if labels and len(labels.axes) == 2:
                features.meet_part(k, labels._replace(axes=labels.axes[:1]))
        ready = super().aligned(features)
        for k, rows in enumerate(features.parts):
            if rows and len(coordinates.space.parts[k].shape) == 2:
                given = Labels((*rows.axes, self.classes.tolist()), f"{rows.source} and `y`")
                if (known := coordinates.meet_part(k, given)) and known.positions(
                    given
                ) is not None:
                    raise InputError(
                        f"Softmax has a column for each class in sorted order, but {known.source} "
                        "has them in another. Sort its columns."
                    )
        return ready

    def hessian(self, x: Array, diagonal: bool) -> Array:
        """Return the Hessian of the sum of the losses at the flat point x, or only its diagonal.

        It is the sum of ``kron(a a', diag(p) - p p')`` over rows a with class probabilities p.
        """
        A, classes, probabilities = self._matrix, self._classes, self._evaluate(x)[1]
        probabilities[np.arange(len(self)), self._targets.astype(np.intp)] += 1
        weighted = self._times_weights(probabilities)
        if diagonal:
            return ((A * A).T @ (weighted * (1 - probabilities))).ravel()
        blocks = np.empty((A.shape[1], classes) * 2)
        for i, j in itertools.combinations_with_replacement(range(classes), 2):
            curvature = weighted[:, i] * ((i == j) - probabilities[:, j])
            blocks[:, i, :, j] = blocks[:, j, :, i] = densified(A.T @ (A * curvature[:, None]))
        return blocks.reshape(len(x), len(x))

    def expression(self, x: Any) -> cp.Expression:
        scores = self._matrix @ cp.reshape(Variables(x).vector(), (-1, self._classes), order="C")
        own = scores[np.arange(len(self)), self._targets.astype(np.intp)]
        return self._times_weights(np.ones(len(self))) @ (cp.log_sum_exp(scores, axis=1) - own)

    def _fields(self) -> dict[str, str]:
        return super()._fields() | {"classes": np.array2string(self.classes, threshold=8)}
