"""The base class of the built-in learners and of users' own."""

import contextlib
import copy
import inspect
import math
import os
from typing import Any, ClassVar, Self

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._arrays import Array, peak
from .._display import Described
from .._inputs import as_number, as_point
from .._labels import Coordinates, is_labelled
from .._space import Point
from ..errors import CheckpointError, InputError
from ..metrics import Diagonal, Metric, as_metric
from ..sets import CompiledSet, Compiler, ConvexSet, Projection, as_set, describe
from . import _checkpoint
from ._bounds import Tally, diameter
from ._sparse import Gradient, as_sparse, dense
from ._stepper import Stepper

_START_TOLERANCE = 1e-6  # admits a start that was stored as float32


class Learner(Described):
    """The base class of online learners, which play a point of K and update it from a gradient.

    To write your own, subclass it, define `update` in terms of `point` and `project`, and keep your
    state in attributes. They are restored if a step fails, and are copied and saved with the
    learner. The base class provides input checks, labels, warm starts, `explain` and
    `regret_bound`. Points have the variable's shape, or are dicts or lists like K's variables.

    Parameters
    ----------
    K : ConvexSet
        The feasible set.
    x0 : array_like, dict or list, optional
        The starting point, in K. The default is the point of K nearest the origin. If mixed units
        keep that projection from being verified, distance is measured in the set's own units.
    regularizer : cvxpy.Expression, optional
        A convex scalar r(x), for `project`.

    Examples
    --------
    >>> class Descent(Learner):
    ...     def update(self, g):
    ...         return self.project(self.point - g / (self.t + 1))
    >>> x = cp.Variable(2)
    >>> Descent(ConvexSet(x, [x >= 0])).step([1, -2])
    array([0., 2.])
    """

    # Our own state is in slots, so `vars` holds just what a subclass has added.
    __slots__ = (
        "_K", "_coordinates", "_projector", "_prox", "_shape", "_space", "_t", "_tally", "_x",
    )  # fmt: skip
    # Whether `update` is the library's, which changes nothing if it fails.
    _built_in: ClassVar[bool] = False
    _family: ClassVar[str] = ""  # the name in checkpoints, if it is not that of the class

    def __init_subclass__(cls) -> None:
        if "update" in vars(cls):
            cls._built_in, cls._family = (
                vars(cls).get("_built_in", False),
                vars(cls).get("_family", ""),
            )

    def __init__(
        self, K: ConvexSet, x0: Point | None = None, regularizer: cp.Expression | None = None
    ) -> None:
        self._K, self._space = as_set(K), K._space
        self._shape = K.shape if K._space.plain else None
        self._projector = K._projector(regularizer)
        self._coordinates = Coordinates(K._space)
        start = None if x0 is None else self._coordinates.point(x0, "x0").copy()
        self._x = K._geometry.start if start is None else self._checked_start(start)
        self._t = 0
        # The sums for the certificate. None if the learner has a closed-form bound.
        self._tally: Tally | None = Tally(np.zeros(len(self._x)))
        # This round's last proximal step, as (y, metric, penalty, result).
        self._prox: tuple[Array, Metric, float, Array] | None = None

    @property
    def K(self) -> ConvexSet:
        """The feasible set."""
        return self._K

    @property
    def regularizer(self) -> cp.Expression | None:
        """The regulariser r(x) as a CVXPY expression, or None."""
        return self._projector.regularizer

    @property
    def x(self) -> Point:
        """The point to play in the next round. Later steps do not change the returned value."""
        return self._user_point()

    @property
    def point(self) -> Array:
        """The point `x` as one flat real vector, with the variables in order, each by rows."""
        return self._x.copy()

    @property
    def t(self) -> int:
        """The number of rounds done."""
        return self._t

    @property
    def labels(self) -> list[Any] | None:
        """The first pandas labels that the learner saw, one for each entry of `x`; or None."""
        labels = self._coordinates.labels
        return None if labels is None else labels.flat()

    def step(self, g: Point) -> Point:
        """Take the (sub)gradient at `x`, dense or sparse, and return the next point.

        A Series or DataFrame is aligned with `labels`. A step that raises leaves the learner as it
        was. After a sparse step on a box of 32,768 entries or more, the result and `x` are
        read-only, as a copy would cost more than the step.
        """
        shape = self._shape
        flat: Gradient | None
        if shape is None:
            flat = self._space.packed(g, math.inf)
        elif type(g) is not np.ndarray and sp.issparse(g):
            flat = as_sparse(g, shape, "g")
        else:
            flat = None if is_labelled(g) else as_point(g, shape, "g", math.inf)
        if flat is not None:
            self._advance(flat)
        else:
            coordinates = Coordinates(self._space, self._coordinates.labels)
            self._advance(coordinates.point(g, "g", math.inf))
            self._coordinates.labels = coordinates.labels
        return self._user_point()

    def update(self, g: Array) -> ArrayLike:
        """Return the next point, given the gradient at `point`. Both are flat.

        Subclasses define this method, and only `step` calls it.
        """
        raise NotImplementedError(f"{type(self).__name__} must define `update(self, g)`.")

    def project(self, y: ArrayLike, H: Any = None, penalty: float = 0.0) -> Array:
        """Return the minimiser over K of ``(x - y)' H (x - y) / 2 + penalty r(x)``.

        The solver is warm-started from this learner's last projection.

        Parameters
        ----------
        y : array_like
            A flat point. The result is flat too.
        H : array_like, optional
            A weight for each entry of y, or a PSD matrix. The default is the identity.
        penalty : float
            The factor of the regulariser. If positive, it needs a `regularizer` and a definite H.
        """
        shape, penalty = self._x.shape, as_number(penalty, "penalty", zero_ok=True)
        metric = as_metric(H, shape)
        if penalty and (self.regularizer is None or metric.singular or not metric.largest):
            raise InputError("A `penalty` needs a learner with a `regularizer`, and a definite H.")
        return self._project(as_point(y, shape, "y").copy(), metric, penalty).copy()

    def explain(self) -> Projection:
        """Return the last step's `Projection`, with its route, residuals and multipliers.

        This also works on a copy of the learner, and on `Trace.learner`.
        """
        return self._projector.explain()

    def regret_bound(self) -> float:
        """Return a bound on the regret so far, for convex losses on a set that has not changed.

        It is the formula that the learner's class states, where that is proved. Otherwise it is the
        certificate, ``sum of <g_t, x_t> + K.support(-sum of g_t)``.

        A regulariser is counted one round late, as ``r(x_{t+1})``, and not while AdaGrad waits for
        its first non-zero gradient. `Trace.regret_bound` has neither exception.
        """
        if (terms := self._bound_terms()) is not None:
            return self._diameter() ** 2 * terms[0] + terms[1]
        tally = self._current_tally()
        if math.isnan(tally.inner) and math.isfinite(tally.magnitude):
            raise InputError(
                "This learner has no bound of its own: some point did not come from a projection "
                "with a `penalty`, or its checkpoint had no sums. Use the trace's `regret_bound`."
            )
        return tally.certificate(self._K)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint to exactly this path, for `load`.

        The write is atomic: an earlier file stays intact until the new one is complete.
        """
        regularized, labels = self.regularizer is not None, self._coordinates.labels
        family = self._family or type(self).__name__
        state = self._x, self.t, regularized, labels, family, self._saved(), self._attributes()
        _checkpoint.write(_checkpoint.State(*state), self._space, path)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], K: ConvexSet, regularizer: cp.Expression | None = None
    ) -> Self:
        """Return the learner saved at `path`, given the same set and regulariser again.

        Raises
        ------
        CheckpointError
            If the file is damaged or of a newer format, or does not go with these arguments.
        """
        state = _checkpoint.read(path, as_set(K)._space)
        if state.family != (cls._family or cls.__name__):
            raise CheckpointError(f"{path} holds the learner {state.family}, not {cls.__name__}.")
        if state.regularized != (regularizer is not None):
            advice = "with one. Pass it again" if state.regularized else "without. Leave it out"
            raise CheckpointError(f"The `regularizer` does not match: {path} was saved {advice}.")
        # A set with parameters may have changed since the save, so it is not checked.
        if not K.parameters and not K._geometry.contains(state.x, 1e-3 if K.solver else 1e-6):
            raise CheckpointError(
                f"The point in {path} is outside `K`. Was it saved on another set?"
            )
        values = state.values
        learner = cls._restored(K, regularizer, values)
        learner._x, learner._t, learner._coordinates.labels = state.x, state.t, state.labels
        if learner._tally is not None and state.t:
            gradients = values.get("gradient_sum", 0 * state.x)
            learner._tally = Tally(gradients, *values.get("inner_sums", (math.nan, 0.0)))
        learner.__setstate__((state.attributes, {}))
        return learner

    def _saved(self) -> dict[str, Any]:
        """The internal state that a checkpoint needs, apart from the point."""
        if self._tally is None:
            return {}
        gradients, *sums = self._current_tally()
        return {"gradient_sum": gradients, "inner_sums": np.array(sums)}

    @classmethod
    def _restored(
        cls, K: ConvexSet, regularizer: cp.Expression | None, values: dict[str, Any]
    ) -> Self:
        learner = object.__new__(cls)
        Learner.__init__(learner, K, None, regularizer)
        return learner

    def _user_point(self) -> Point:
        """The point in the user's layout, as a snapshot that later steps do not change."""
        shape = self._shape
        if shape is None:
            return self._space.unflatten(self._x)
        return (self._x if len(shape) == 1 else self._x.reshape(shape)).copy()

    def _advance(self, g: Gradient) -> None:
        """`step` for a flat gradient that is known to be finite."""
        g, x = dense(g, len(self._x)), self._x
        self._prox = None
        new: Any = self.update(g) if self._built_in else self._guarded_update(g)
        if self._tally is not None:
            self._tally = self._tallied(self._tally, g, x, new)
        self._x, self._prox = new, None
        self._t += 1

    def _guarded_update(self, g: Array) -> Array:
        """Call a user's `update`, and restore the attributes if it raises."""
        (attributes, slots), last = self.__getstate__(), self._projector.last
        before = _copied(attributes, self._K), slots
        try:
            return as_point(self.update(g.copy()), self._x.shape, "the result of update").copy()
        except BaseException:
            vars(self).clear()
            self.__setstate__(before)
            self._projector.last = last
            raise

    def _tallied(self, tally: Tally, g: Array, x: Array, new: Array) -> Tally:
        """The tally after a step from x to `new`. `inner` is NaN if r's subgradient is unknown."""
        tally = tally.including(g, x)
        if self._prox and np.array_equal(self._prox[3], new):
            y, metric, penalty, _ = self._prox
            return tally.including(metric.apply(y - new) / penalty, new)  # a subgradient of r on K
        known = self._projector.regularizer is None or not g.any()
        return tally if known else tally._replace(inner=math.nan)

    def _project(self, y: Array, metric: Metric, penalty: float = 0.0) -> Array:
        x = self._projector.project(y, metric, penalty)
        if penalty:
            self._prox = y, metric, penalty, x
        return x

    def _current_tally(self) -> Tally:
        assert self._tally is not None
        return self._tally

    def _bound_terms(self) -> tuple[float, float] | None:
        """a and b in the bound D^2 a + b, if there is such a formula."""
        return None

    def _diameter(self) -> float:
        return diameter(self._K, "full")

    def _compiled(self) -> Stepper | None:
        """The stepper for the next step, if it can be compiled. A stepper changes x in place."""
        return None

    def _step_size(self) -> float:
        """The factor of the gradient in the last step: a subclass's `eta`, if it has one."""
        eta = getattr(self, "eta", 1.0)
        return eta if isinstance(eta, int | float) else 1.0

    def _multipliers(self) -> tuple[Array, float, CompiledSet, Compiler] | None:
        """The last projection's multipliers by row, their scale, its compiled set and compiler."""
        if type(last := self._projector.last) is not tuple:
            return None
        return last[0].answer.z, last[0].objective.unit, last[1], last[2]

    def _fingerprint(self) -> list[bytes]:
        """The values of the set's and the regulariser's parameters."""
        return self._projector.compiler.declaration.fingerprint()

    def _checked_start(self, point: Array) -> Array:
        """The projection of x0 onto K. Raises if x0 is outside K by more than rounding."""
        K, x0 = self._K, self._space.unflatten(point)
        nearest = K._geometry.project(point, Diagonal(np.ones(len(point))))
        # A cone has no length scale, so near its apex the tolerance is relative to the step size.
        near_apex = peak(nearest - point) <= 1e-9 * self._step_size()
        if (
            np.array_equal(nearest, point)
            or K.contains(x0, _START_TOLERANCE)
            or (K._geometry.least_length == math.inf and near_apex)
        ):
            return nearest
        binding, keys = K.explain(x0).binding, K.constraints.keys()
        broken = ", ".join(repr(key) for key in keys if binding[key])
        cause = f"constraint {broken}" if broken else "the variable's attributes or domain"
        raise InputError(
            f"`x0` is outside the set by {peak(nearest - point):.3g}: see {cause}. Pass a point of "
            "the set, such as `K.project(x0)`, or leave `x0` out."
        )

    def _settings(self) -> dict[str, str]:
        """The hyperparameters as text, for the repr and for legends."""
        eta = getattr(self, "eta", None)
        return {"eta": f"{eta:.6g}"} if isinstance(eta, int | float) else {}

    def _title(self) -> str:
        """A label for a legend."""
        return ", ".join([type(self).__name__, *map(" ".join, self._settings().items())])

    def _fields(self) -> dict[str, str]:
        fields = {"set": self._K._summary()} | self._settings()
        if self.regularizer is not None:
            fields["regularizer"] = describe(self.regularizer)
        return fields | {"rounds": f"{self.t:,}", "x": self._space.brief(self._x)}

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """A subclass's attributes, and our own."""
        state: Any = super().__getstate__()
        attributes = self._attributes()
        return attributes, {
            name: value for name, value in state[1].items() if name not in attributes
        }

    def _attributes(self) -> dict[str, Any]:
        """The attributes and slots that users' subclasses have added."""
        theirs = (
            cls for cls in type(self).__mro__ if not cls.__module__.startswith("cvx_adagrad.")
        )
        slots = (name for cls in theirs for name in np.atleast_1d(vars(cls).get("__slots__", ())))
        return vars(self) | {
            str(name): getattr(self, name) for name in slots if hasattr(self, name)
        }

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
        for name, value in (state[0] | state[1]).items():
            setattr(self, name, value)

    def __copy__(self) -> Self:
        """An independent learner on the same set."""
        twin, (attributes, slots) = object.__new__(type(self)), self.__getstate__()
        own = {"_projector": self._projector.fresh(), "_coordinates": copy.copy(self._coordinates)}
        twin.__setstate__((_copied(attributes, self._K), slots | own))
        return twin


def _copied(attributes: dict[str, Any], K: ConvexSet) -> dict[str, Any]:
    """Deep copies of the attributes. Sets, CVXPY objects and uncopyable values are shared."""

    def copied(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(copied, value))
        if type(value) is dict:
            return {key: copied(item) for key, item in value.items()}
        if isinstance(value, int | float | str | ConvexSet | cp.Expression | cp.Constraint):
            return value
        if isinstance(value, np.ndarray | Learner):
            return copy.copy(value)
        with contextlib.suppress(TypeError):  # as for an open file
            return value if inspect.isroutine(value) else copy.deepcopy(value, {id(K): K})
        return value

    return copied(attributes)


def descended(x: Array, eta: float, g: Array, metric: Metric) -> Array:
    """x - eta pinv(H) g. Raises InputError if it overflows."""
    if (y := metric.descend(x, eta, g)) is None:
        raise InputError("The step overflows. Use a smaller `eta`, or rescale `g`.")
    return y
