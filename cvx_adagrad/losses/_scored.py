"""What the losses of linear models share: rows of data, each with a target."""

import copy
import math
import sys
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._arrays import Array, Indices, Matrix, peak
from .._inputs import as_array, shape_of
from .._labels import Coordinates, positions, reordered, row_labels
from .._native import index
from .._space import Point
from ..errors import InputError, InputTypeError
from ..learners import SparseGradient
from ..sets import ConvexSet
from ._examples import Examples, apply_link, observe
from ._loss import Gradient, Loss, Observer, undefined
from ._table import as_table

_NONE = np.empty(0)


class Scored(Loss):
    """f_t(x) = w_t link(scores of row t, target t). The weights are 1 unless they were set."""

    _link: int
    _classes = 1  # the number of scores for each row
    _advice = "the arithmetic overflows. Rescale the data"

    def __init__(self, data: Point, name: str) -> None:
        self._table, self._name = as_table(data, name), name
        self._use(self._table.lead.matrix)
        self._targets, self._weights = np.zeros(len(self)), _NONE

    def _use(self, matrix: Matrix) -> None:
        """Set the data matrix. Unless it is one real table, it fits x only after `aligned`."""
        self._matrix = matrix
        largest = peak(matrix.data if sp.issparse(matrix) else matrix.ravel())
        self._max_slope = sys.float_info.max / max(largest, 1.0)

    def _per_row(self, values: ArrayLike, name: str) -> Any:
        """Validate the targets, one for each row, and align them with the rows by label."""
        order = positions(self._table.lead.labels, row_labels(values, f"`{name}`"))
        shape = shape_of(values) or as_array(values, name).shape
        if not shape or math.prod(shape) != shape[0]:
            raise InputError(f"`{name}` must hold one number a round, but has shape {shape}.")
        if shape[0] != len(self):
            raise InputError(
                f"`{self._name}` has {len(self)} rows, but there are {shape[0]} targets."
            )
        items = np.asarray(values.toarray() if sp.issparse(values) else values)  # type: ignore[union-attr]
        if items.dtype.kind in "biufc":
            as_array(values, name)  # refuses what is masked or not finite
        return reordered(items.flatten(), order)

    @property
    def index(self) -> Any:
        return self._table.lead.labels and self._table.lead.labels.axes[0]

    def __len__(self) -> int:
        return self._matrix.shape[0]

    def __getstate__(self) -> dict[str, Any]:
        """Drop the cached reader, so that a copy has its own scratch space."""
        return {name: value for name, value in vars(self).items() if name != "_by_row"}

    def _take(self, rounds: slice | Indices) -> Self:
        part = copy.copy(self)
        part._table, part._targets = self._table.take(rounds), self._targets[rounds]
        part._weights = self._weights[rounds] if len(self._weights) else _NONE
        if self._matrix is self._table.lead.matrix:
            part._matrix = part._table.lead.matrix
        elif part._table.lead is not self._table.lead:
            part._matrix = self._matrix[rounds]
        return part

    def _weighted(self, weights: Array) -> Self:
        part = copy.copy(self)
        part._weights = self._times_weights(weights)
        return part

    def _times_weights(self, values: Any) -> Any:
        return (values.T * self._weights).T if len(self._weights) else values

    def on(self, K: ConvexSet) -> Self:
        self._table.check(K._space)
        return self

    def aligned(self, coordinates: Coordinates) -> Self:
        if (matrix := self._table.matrix(coordinates)) is self._matrix:
            return self
        ready = copy.copy(self)
        ready._use(matrix)
        return ready

    def observe(self, t: int, x: Array) -> tuple[float, Gradient]:
        return self._by_row(range(len(self._targets))[t], x)

    @cached_property
    def _by_row(self) -> "Reader":
        return Reader(self, _NONE, _NONE)

    def _observer(self, order: Indices, bounds: Indices) -> Observer:
        return Reader(self, order, bounds)

    def _reader(self) -> Observer:
        return self._by_row

    def values(self, x: Array) -> Array:
        return self._times_weights(self._evaluate(x)[0])

    def gradient(self, x: Array) -> Array:
        return (self._matrix.T @ self._times_weights(self._evaluate(x)[1])).ravel()

    @np.errstate(all="ignore")
    def _evaluate(self, x: Array) -> tuple[Array, Array]:
        """Each row's unweighted loss, and its derivatives in the scores."""
        scores = self._matrix @ (x if self._classes == 1 else x.reshape(-1, self._classes))
        return self._linked(np.ascontiguousarray(scores).reshape(len(self), self._classes))

    def _linked(self, scores: Array) -> tuple[Array, Array]:
        losses = np.empty(len(self))
        apply_link(self._link, scores, np.ascontiguousarray(self._targets), losses)
        return losses, scores

    def _fields(self) -> dict[str, str]:
        return super()._fields() | {"rows": str(self._table)}


class Reader:
    """Observes the rounds of a `Scored` loss, for one caller at a time."""

    def __init__(self, loss: Scored, order: Any, bounds: Any) -> None:
        matrix, self._name, self._advice = loss._matrix, loss._name, loss._advice
        self.sparse, self._size = sp.issparse(matrix), matrix.shape[1] * loss._classes
        self.examples = Examples(
            link=loss._link,
            values=np.ascontiguousarray(matrix.data if self.sparse else matrix).ravel(),
            starts=index(matrix.indptr if self.sparse else ()),
            columns=index(matrix.indices if self.sparse else ()),
            targets=np.ascontiguousarray(loss._targets),
            weights=np.ascontiguousarray(loss._weights),
            order=index(order),
            bounds=index(bounds),
            max_slope=loss._max_slope,
            scores=np.empty(loss._classes),
            slots=np.zeros(matrix.shape[1] if self.sparse and len(bounds) else 0, np.uint32),
        )
        room = self._size * self.sparse
        self._positions, self._values = np.empty(room, np.uint32), np.empty(room)

    def __call__(self, t: int, x: Array) -> tuple[float, Gradient]:
        if len(x) != self._size:
            raise InputError(f"`x` has {len(x)} entries, but the loss takes {self._size}.")
        g = self._values if self.sparse else np.empty(self._size)
        loss, count = observe(self.examples, t, x, self._positions, g)
        if loss != loss:
            row, score = self.examples.row, self.examples.score
            raise undefined(t, f"{self._name}[{row}] @ x is {score:.3g}, and {self._advice}", row)
        if self.sparse:
            return loss, SparseGradient(self._positions[:count].copy(), g[:count].copy())
        return loss, g


def as_classes(labels: Any, name: str) -> tuple[Any, Indices]:
    """The distinct labels, sorted, and the place of each label among them."""
    if labels.dtype.kind in "OmM":
        for row, label in enumerate(labels):
            if label is None or str(label == label) != "True":  # pd.NA has no truth value
                raise InputError(f"`{name}` has no label in row {row}. Drop that row, or label it.")
    try:
        return np.unique(labels, return_inverse=True)
    except TypeError as error:
        raise InputTypeError(f"The labels `{name}` cannot be sorted: {error}.") from error
