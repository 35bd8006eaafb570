"""An estimator's learner, with what it keeps from one pass over the data to the next."""

import copy
import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

from .._arrays import Array
from ..errors import InputError, InputTypeError
from ..learners import AdaGrad
from ..losses._regularizer import as_regularizer
from ..losses._scored import Reader, Scored
from ..projection import Box
from ..runs._player import Player
from ..runs._recorder import Recorder
from ..sets import ConvexSet, describe, substitute, walk
from ._design import Standardization
from ._finish import NEWTON_SIZE, proximal_gradient_step, proximal_newton

_STEPS_A_PASS = 50  # what batch_size="auto" aims for
_PROJECTED_BATCH = 8, 512  # the least and the most rows in a batch, if a step needs a projection
# If a step is only a clip, a batch has up to _MOST_CLIPPED rows. It has one row if the rows average
# _SHORT_ROW stored entries or more.
_MOST_CLIPPED, _SHORT_ROW = 32, 48
_MOST_EPS, _EPS_A_ROW = 0.1, 0.5  # eps is _EPS_A_ROW / batch size, and at most _MOST_EPS
_NEVER = 1 << 62  # as `every`, so that only the first round is recorded
_WARM_UP = 200  # rounds, before which a flat loss may only mean that the step size is still tiny


class Training:
    """AdaGrad on the standardised problem, with a weighted average of its iterates.

    `shapes` are those of `coef_` and `intercept_`. The learner's variable has a row for each
    feature, and one more for any intercept.
    """

    def __init__(
        self,
        scaling: Standardization,
        shapes: tuple[tuple[int, ...], tuple[int, ...]],
        constraints: Any,
        regularizer: Any,
        loss: Scored,
        batch_size: int | None,
        options: dict[str, Any],
    ) -> None:
        self.scaling = scaling
        V = cp.Variable((len(scaling.scales) + scaling.intercept, *shapes[1]), name="coef")
        given = [cp.Variable(shapes[0], name="coef"), cp.Variable(shapes[1], name="intercept")]
        ours = (cp.Expression.cast_to_const(each) for each in scaling.model(V, cp.multiply))
        leaves = {id(theirs): own for theirs, own in zip(given, ours, strict=True)}
        declared = _called(constraints, "constraints", given)
        declared = [declared] if isinstance(declared, cp.Constraint) else declared
        declared = _mapped(declared, partial(_checked, given[0])) if constraints else []

        def restate(node: Any) -> Any:
            return substitute(node, leaves)

        try:
            K = ConvexSet(V, _mapped(declared, restate))
        except InputError:
            try:  # the same error in the user's variables shows no scaling
                ConvexSet(given, declared)
            except InputError as plain:
                raise plain from None
            raise
        r = _called(regularizer, "regularizer", given)
        r = (
            r
            if r is None
            else _mapped(_mapped(r, partial(_checked, given[0])), restate) / scaling.unit**2
        )
        clips = r is None and options["metric"] == "diagonal" and not K.parameters
        self._clips, self._batch_size = clips and isinstance(K._geometry.kernel, Box), batch_size
        # Features have size 1. A smaller eps would only make H ill-conditioned if one is all 0.
        eps = min(_MOST_EPS, _EPS_A_ROW / self._rows_a_batch(loss))
        self.learner = AdaGrad(K, eps=eps, regularizer=r, **options)
        self.learner._tally = None  # no regret is asked for
        self._point_sum, self._weight = np.zeros(V.size), 0.0
        self.rows = 0  # the total over all calls to `passes`

    def _rows_a_batch(self, loss: Scored) -> int:
        if self._batch_size:
            return self._batch_size
        least, most = _PROJECTED_BATCH
        if self._clips:  # then a batch only has to amortise a round's overhead
            least, most = 1, _MOST_CLIPPED if loss._matrix.size < _SHORT_ROW * len(loss) else 1
        return min(max(len(loss) // _STEPS_A_PASS, least), most)

    def passes(self, loss: Scored, shuffle: Callable[[Any], None] | None) -> Iterator[bool]:
        """Make passes over the data. After each, yield whether the step size has levelled off."""
        learner, rows = self.learner, len(loss)
        bounds = np.linspace(0, rows, math.ceil(rows / self._rows_a_batch(loss)) + 1).round()
        reader, rounds = Reader(loss, np.arange(rows), bounds), len(bounds) - 1
        recorder = Recorder(Player(learner), _NEVER, None, None, bounds=False)
        self.rows += rows
        while True:
            if shuffle:
                shuffle(reader.examples.order)
            first = reader.examples.first = recorder.rounds
            reach = learner._reach()
            recorder.play_until(first + rounds, reader)
            # Later passes count for more, so that the average forgets the start.
            weight = float(learner.t) ** 2
            recorder.drain_points(weight, self._point_sum)
            self._weight += weight * rounds
            yield learner.t >= _WARM_UP and learner._reach() <= 1.5 * reach

    def objective(self, loss: Scored) -> Callable[[], float]:
        """A function giving the objective at the average, far less noisy than a pass's losses."""
        r = as_regularizer(self.learner.regularizer, self.learner.K._unknowns)

        def value() -> float:
            x = self._point_sum / self._weight
            return float(loss.values(x).mean()) + (r(x) if r else 0.0)

        return value

    def result(self, loss: Scored, averaged: bool, tol: float | None) -> tuple[Array, Array, Any]:
        """`coef_`, `intercept_` and `binding_`. With a `tol`, a small model is made exact."""
        x = self._point_sum / self._weight if averaged else self.learner.point
        projector = self.learner._projector.fresh()
        penalty = 0.0 if self.learner.regularizer is None else float(len(loss))
        x = proximal_gradient_step(projector, loss, x, penalty, self.rows / len(loss))
        if tol is not None and len(x) <= NEWTON_SIZE:
            proximal_newton(projector, loss, x, penalty, tol)
        projection = projector.explain()
        coef, intercept = self.scaling.model(projection.x)
        return np.array(coef, order="C"), intercept, projection.binding

    def __copy__(self) -> "Training":
        twin = object.__new__(Training)
        vars(twin).update(vars(self), learner=copy.copy(self.learner))
        twin._point_sum = self._point_sum.copy()
        return twin


def _called(function: Any, name: str, variables: list[cp.Variable]) -> Any:
    if function is None:
        return None
    try:
        inspect.signature(function).bind(*variables)
    except TypeError as error:
        raise InputTypeError(
            f"`{name}` must be a function of the CVXPY variables coef and intercept: {error}."
        ) from None
    return function(*variables)


def _mapped(declared: Any, function: Callable[[Any], Any]) -> Any:
    """Apply a function to each CVXPY object. Others pass through, for the set to refuse."""
    if isinstance(declared, cp.Constraint | cp.Expression):
        return function(declared)
    if isinstance(declared, Mapping):
        return {name: _mapped(item, function) for name, item in declared.items()}
    if isinstance(declared, list | tuple | Iterator):
        return [_mapped(item, function) for item in declared]
    return declared


def _checked(coef: cp.Variable, declared: Any) -> Any:
    """Refuse a slice of a classifier's rows that selects none: it was meant for the features."""
    for node in walk(declared) if coef.ndim == 2 else ():
        if any(arg is coef for arg in node.args) and node.shape == (0, coef.shape[1]):
            raise InputError(
                f"{describe(node)} has no entries, as a classifier's `coef` has shape "
                f"{coef.shape}, with a column for each feature. Select features by `coef[:, ...]`."
            )
    return declared
