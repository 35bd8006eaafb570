"""What all learners share: a set, a point, a step size and a count of rounds."""

import copy
import math
from typing import Any

import cvxpy as cp
import numpy as np

from .._arrays import Array, norm, peak
from .._display import Described
from .._inputs import as_point
from .._labels import Coordinates, is_labelled
from .._space import Point
from ..errors import InputError, UnboundedSetError
from ..metrics import Diagonal, Metric
from ..sets import ConvexSet, Projection, as_set
from ._sparse import SparseGradient

_START_TOLERANCE = 1e-6  # admits a start that was stored as float32


class Learner(Described):
    """Plays a point of K, is told a gradient, and moves."""

    def __init__(
        self,
        K: ConvexSet,
        eta: float,
        x0: Point | None,
        regularizer: cp.Expression | None = None,
    ) -> None:
        self._K, self._space, self._eta = as_set(K), K.space, eta
        self._shape = K.shape if K.space.plain else None
        self._projector = K.projector(regularizer)
        self._coordinates = Coordinates(K.space)
        start = None if x0 is None else self._coordinates.point(x0, "x0").copy()
        self._x = K.geometry.start if start is None else _start(K, start, eta)
        self._t = 0

    @property
    def K(self) -> ConvexSet:
        return self._K

    @property
    def eta(self) -> float:
        return self._eta

    @property
    def regularizer(self) -> cp.Expression | None:
        return self._projector.regularizer

    @property
    def x(self) -> Point:
        """The point to play."""
        return self._space.unflatten(self._x)

    @property
    def t(self) -> int:
        """The number of rounds done."""
        return self._t

    @property
    def labels(self) -> list[Any] | None:
        """The first pandas labels met, one for each entry of the point; or None."""
        labels = self._coordinates.labels
        return None if labels is None else labels.flat()

    @property
    def H(self) -> Any:
        """The metric of the last step, in the form that `ConvexSet.project` takes."""
        metric = self._current_metric()
        if isinstance(metric, Diagonal):
            return self._space.weights(metric.weights)
        return metric.array().copy()

    def step(self, g: Point) -> Point:
        """Take the (sub)gradient at `x`, and return the next point.

        A Series or DataFrame is aligned with `labels`. A step that raises leaves the learner as it
        was.
        """
        shape = self._shape
        if shape is None:
            flat = self._space.packed(g, math.inf)
        elif type(g) is np.ndarray or not is_labelled(g):
            flat = as_point(g, shape, "g", math.inf)
        else:
            flat = None
        if flat is not None:
            self._x = self._next_point(flat)
        else:
            coordinates = Coordinates(self._space, self._coordinates.labels)
            self._x = self._next_point(coordinates.point(g, "g", math.inf))
            self._coordinates.labels = coordinates.labels
        self._t += 1
        if shape is None:
            return self._space.unflatten(self._x)
        return (self._x if len(shape) == 1 else self._x.reshape(shape)).copy()

    def explain(self) -> Projection:
        """The last step's projection: its route, residuals and multipliers."""
        return self._projector.explain()

    def regret_bound(self) -> float:
        """A bound on the regret so far, for convex losses on a set that has not changed.

        The learner's class states the formula.
        """
        per_area, rest = self.bound_terms()
        if math.isnan(per_area):
            raise InputError(f"{type(self).__name__} has no regret bound for all convex losses.")
        return self.diameter**2 * per_area + rest

    @property
    def diameter(self) -> float:
        """The D of the regret bound."""
        return diameter(self._K, "full")

    def bound_terms(self) -> tuple[float, float]:
        """For the package's own use: a and b in the bound D^2 a + b, or NaN if there is none."""
        return math.nan, math.nan

    @property
    def point(self) -> Array:
        """For the package's own use: `x`, flat and not copied. A local `update` changes it."""
        return self._x

    @property
    def coordinates(self) -> Coordinates:
        """For the package's own use: what aligns labelled input, and remembers its labels."""
        return self._coordinates

    @property
    def local(self) -> bool:
        """For the package's own use: whether a sparse gradient moves only its own coordinates."""
        return False

    @property
    def step_size(self) -> float:
        """For the package's own use: the factor of the gradient in the last step."""
        return self._eta

    def last_projection(self) -> Any:
        """For the package's own use: what `explain` is made from."""
        return self._projector.last

    def fingerprint(self) -> list[bytes]:
        """For the package's own use: the values of the set's and the regulariser's parameters."""
        return self._projector.compiled.declaration.fingerprint()

    def update(self, g: Array | SparseGradient) -> None:
        """For the package's own use: `step` for a flat gradient that is known to be finite."""
        self._x = self._next_point(g.dense(len(self._x)) if isinstance(g, SparseGradient) else g)
        self._t += 1

    def _next_point(self, g: Array) -> Array:
        """Project first, and only then record anything."""
        raise NotImplementedError

    def _descend(self, eta: float, g: Array, metric: Metric, penalty: float = 0.0) -> Array:
        return self._projector.project(descended(self._x, eta, g, metric), metric, penalty)

    def _current_metric(self) -> Metric:
        return Diagonal(np.ones(len(self._x)))

    def _fields(self) -> dict[str, str]:
        fields = {"set": self._K.summary(), "eta": f"{self._eta:.6g}"}
        return fields | {"rounds": f"{self._t:,}", "x": self._space.brief(self._x)}

    def __copy__(self) -> Any:
        """An independent learner on the same set."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _projector=self._projector.fresh())
        twin._coordinates = copy.copy(self._coordinates)
        return twin


def descended(x: Array, eta: float, g: Array, metric: Metric) -> Array:
    if (y := metric.descend(x, eta, g)) is None:
        raise InputError("The step overflows. Use a smaller `eta`, or rescale `g`.")
    return y


def diameter(K: ConvexSet, metric: str) -> float:
    """The D of the regret bound: the bounding box's largest side, or else its diagonal."""
    if not as_set(K).is_bounded():
        raise UnboundedSetError(
            "The set is unbounded, so there is no regret bound, nor an eta='auto' from it."
        )
    lower, upper = K.geometry.bounding_box
    return peak(upper - lower) if metric == "diagonal" else norm(upper - lower)


def _start(K: ConvexSet, point: Array, eta: float) -> Array:
    x0 = K.space.unflatten(point)
    nearest = K.geometry.project(point, Diagonal(np.ones(len(point))))
    # A cone has no length of its own against which to judge a start near its apex.
    if (
        np.array_equal(nearest, point)
        or K.contains(x0, _START_TOLERANCE)
        or (K.geometry.least_length == math.inf and peak(nearest - point) <= 1e-9 * eta)
    ):
        return nearest
    binding, keys = K.explain(x0).binding, K.constraints.keys()
    broken = [repr(key) for key in keys if binding[key]]
    cause = f"constraint {', '.join(broken)}" if broken else "the variable's attributes or domain"
    raise InputError(
        f"`x0` is outside the set by {peak(nearest - point):.3g}: see {cause}. Pass a point of the "
        "set, such as `K.project(x0)`, or leave `x0` out."
    )
