"""A set at one choice of parameter values, analysed once and shared by all who project onto it."""

import contextlib
from functools import cached_property
from typing import Any

import numpy as np

from .._arrays import Array, Indices, clip, generic_direction, peak
from ..errors import ProjectionError, UnboundedSetError
from ..metrics import Diagonal, Metric, check_dense_size
from ._bounds import Bounds, bounds_of
from ._dispatch import Dispatcher, Feasible, Solution
from ._dual_newton import DualNewton
from ._extents import Extents
from ._form import ConicForm, Varying
from ._method import Method
from ._parts import Component, split
from ._prepared import Prepared, prepare
from ._presolve import Presolve
from ._routes import WORTH_RECOGNISING, by_parts, methods_for, moved, solve
from ._sizes import equilibrating_metric, local_length, sizes_in_units
from ._tolerances import RESIDUAL, ROUNDING, UNMOVED
from ._units import natural_units
from .kernels import Ball, Kernel, recognise

_QUICK_SUPPORT = 20_000  # entries of A, up to which a support value costs a few projections


class Pattern:
    """What a set keeps while its parameters change."""

    def __init__(self, form: ConicForm, varying: Varying, verbose: bool) -> None:
        self.presolve, self.verbose = Presolve(form, varying), verbose
        self.idle: list[Dispatcher] = []
        self.parts: list[tuple[Component, list[Method]]] | None = None  # at the first values
        self.varies = varying.values.any() or varying.offsets.any()
        self.may_have_methods = not self.varies or form.visible >= WORTH_RECOGNISING


class Geometry:
    """Projections, support values and extents, for these values of the pattern's A and b."""

    def __init__(self, pattern: Pattern, values: Array, offsets: Array) -> None:
        self.pattern = pattern
        self.form, self._row_scales = pattern.presolve.apply(values, offsets)
        self.size = len(self.form.at)
        self.methods: list[Method] = []
        if pattern.may_have_methods:
            method = self.kernel or DualNewton.recognise(self.form, *self._bounds)
            self.methods = [method] if method else []
            pattern.may_have_methods = bool(self.methods)

    @cached_property
    def parts(self) -> list[tuple[Component, list[Method]]]:
        """The independent parts, each with its methods. Empty if the whole form has a method."""
        pattern = self.pattern
        if self.methods:
            return []
        if pattern.parts is None:
            pattern.parts = [(part, methods_for(part.form)) for part in split(self.form)]
            return pattern.parts
        return [moved(*each, self.form) for each in pattern.parts]

    @property
    def routes(self) -> str:
        """The names of the routes that a projection in a diagonal metric tries."""
        each = [methods[0].name if methods else "newton" for _, methods in self.parts]
        names = [method.name for method in self.methods]
        return " + ".join(dict.fromkeys(each)) or ", then ".join([*names, "newton"])

    @cached_property
    def kernel(self) -> Kernel | None:
        """The closed form of the set, if it has one."""
        return recognise(self.form, *self._bounds)

    def prepared(self, dispatcher: Dispatcher) -> Prepared | None:
        """A workspace for a compiled caller, if a kernel makes the projections."""
        kernel = self.methods[0] if self.methods else None
        if not isinstance(kernel, Kernel) or self.pattern.verbose:
            return None
        return prepare(self.form, kernel, dispatcher.verifier)

    def dispatcher(self) -> Dispatcher:
        """A workspace of the caller's own, without a warm start."""
        try:
            dispatcher = self.pattern.idle.pop()
        except IndexError:
            return Dispatcher(self.form, self.pattern.verbose)
        dispatcher.forget()
        return dispatcher

    def solve(
        self, dispatcher: Dispatcher, y: Array, metric: Metric, penalty: float = 0.0,
        general: bool = False,
    ) -> Solution:  # fmt: skip
        """The minimiser of |x - y|_H^2 / 2 + penalty * regulariser; among ties, the one nearest y.

        If `general`, it skips the kernels and other special methods.
        """
        if metric.singular:
            metric = self.solvable(metric)
        if not general and type(metric) is Diagonal and self.parts:
            return by_parts(dispatcher, self.form, self.parts, y, metric, penalty)
        return solve(dispatcher, self.form, () if general else self.methods, y, metric, penalty)

    def point(self, solution: Solution) -> Array:
        """x, flat. It may share memory with the solution."""
        u, form = solution.answer.u, self.form
        if form.visible < self.size:
            return u[form.at]
        return u if len(u) == self.size else u[: self.size]

    def project(self, y: Array, metric: Metric, **options: Any) -> Array:
        """`solve`'s point, from a cold start."""
        solution = self.solve(dispatcher := self.dispatcher(), y, metric, **options)
        self.pattern.idle.append(dispatcher)
        return self.point(solution)

    def solvable(self, metric: Metric) -> Metric:
        """The metric to hand a solver. Under H = 0 every point ties, so it is the Euclidean one."""
        if metric.largest == 0:
            return Diagonal(np.ones(self.size))
        if metric.singular:
            self.check_singular_metric()
        return metric

    def check_singular_metric(self) -> None:
        if self.form.cones.curved and not self.bounded:
            raise UnboundedSetError(
                "A singular metric needs a set that is bounded or polyhedral, and this one is "
                "unbounded and curved, so a minimiser may not exist. Pass eps > 0 or a positive "
                "definite metric, or bound the set."
            )

    def check_full_metric(self) -> None:
        """Raise if H is too large to form. A round ball and the whole space never form it."""
        whole_space = not self.form.cones.size and self.form.visible == self.size
        if not (whole_space or (isinstance(self.kernel, Ball) and self.kernel.round)):
            check_dense_size(self.size)

    def before_presolve(self, z: Array) -> Array:
        """The multipliers of the rows as they were compiled, given those of `form`."""
        return self.pattern.presolve.multipliers(z, self._row_scales)

    def check_nonempty(self) -> None:
        """Raise EmptySetError if we can prove it. Caches `nearest_origin` if that is found."""
        dispatcher, ones = self.dispatcher(), np.ones(self.size)
        dispatcher.stops_if_feasible = True
        with contextlib.suppress(Feasible, ProjectionError):
            self.nearest_origin = self.point(self.solve(dispatcher, 0 * ones, Diagonal(ones)))
        dispatcher.stops_if_feasible = False
        self.pattern.idle.append(dispatcher)

    @cached_property
    def nearest_origin(self) -> Array:
        return self.project(np.zeros(self.size), Diagonal(np.ones(self.size)))

    @property
    def start(self) -> Array:
        """The point nearest the origin; in natural units, if the solve fails in the user's."""
        try:
            return self.nearest_origin
        except ProjectionError:
            return self.argmax(np.zeros(self.size))

    @cached_property
    def least_length(self) -> float:
        return self.form.least_length()

    def size_near(self, point: Array) -> float:
        """The magnitude of a feasible point; or the set's local size there, if that is far less."""
        x = point[np.unique(self.form.at, return_index=True)[1]]
        return (x.any() and local_length(self.form, x)) or peak(x)

    def length_along(self, direction: Array) -> float:
        """A length in the units of x, for a set that holds the origin. Infinite for a cone."""
        if not self.form.lifted:
            return self.least_length
        # The rows may state their lengths in the units of auxiliary variables.
        if isinstance(self._measure, Kernel) or len(self.form.A.value) <= _QUICK_SUPPORT:
            direction = direction / peak(direction)
            with contextlib.suppress(ProjectionError):
                for side in (-direction, direction):
                    if 0 < (reach := self.support(side)) < np.inf:
                        return reach / float(abs(direction).sum())
        return min(self.least_length, 1.0) if self.least_length < np.inf else np.inf

    def contains(self, point: Array, tol: float) -> bool:
        """Whether the distance, in natural units, is within `tol` of the point's and set's size."""
        y = point[firsts := np.unique(self.form.at, return_index=True)[1]]
        shape = sizes_in_units(y, y, self._units)
        even, shape = self.form.in_units(shape), shape[self.form.at]
        stated = even.least_length()
        metric = equilibrating_metric(shape)
        solution = self.solve(dispatcher := self.dispatcher(), point, metric)
        self.pattern.idle.append(dispatcher)
        unproved = solution.verdict[5] > 0.5  # the distance is too small to prove that y is outside
        nearest = solution.objective.y[self.form.at] if unproved else self.point(solution)
        gap = peak((nearest - point) / shape)
        # A length from the constraints may be a loose limit, so it is capped at 1.
        size = max(peak(point / shape), min(stated, 1.0) if stated < np.inf else 0)
        if gap <= ROUNDING * size or self._differ_by_rounding(point, y, nearest[firsts]):
            return True
        if gap > tol * size:
            return False
        # The set may be small and far from the origin. See how wide it is around the point.
        if gap > max(
            tol * (local_length(even, (nearest / shape)[firsts]) or size), RESIDUAL * size
        ):
            return False
        probe = size * shape * generic_direction(len(point))
        ends = [self.project(point + sign * probe, metric) for sign in (1, -1)]
        width = peak((ends[0] - ends[1]) / shape)
        return gap <= tol * width or width <= UNMOVED * size

    def _differ_by_rounding(self, point: Array, x: Array, member: Array) -> bool:
        """Whether x and `member` agree in every row up to rounding, which may be larger in x.

        x holds the point's visible columns.
        """
        shown = self.form.A.where(self.form.A.column < len(x))
        terms = abs(self.form.b) + shown.magnitudes().dot(abs(x))
        same = (abs(shown.dot(x - member)) <= 2 * ROUNDING * terms).all()
        return bool(same) and np.array_equal(point, x[self.form.at])

    @cached_property
    def _units(self) -> Array | None:
        return natural_units(self.form)

    def support(self, direction: Array) -> float:
        """The supremum of direction @ x."""
        return self._measure.support(direction)

    def argmax(self, direction: Array) -> Array:
        """A point with the greatest direction @ x.

        Raises
        ------
        UnboundedSetError
            If there is none.
        """
        return self._measure.argmax(direction)[self.form.at]

    @cached_property
    def bounded(self) -> bool:
        if isinstance(self._measure, Kernel):
            return bool(np.isfinite(self.bounding_box).all())
        return self._measure.bounded

    @cached_property
    def bounding_box(self) -> tuple[Array, Array]:
        bounds, at = self._bounds[0], self.form.at
        lower, upper = (
            clip(end, bounds.lower, bounds.upper) for end in self._measure.bounding_box()
        )
        return lower[at], upper[at]

    @cached_property
    def _bounds(self) -> tuple[Bounds, Indices]:
        return bounds_of(self.form)

    @cached_property
    def _measure(self) -> Kernel | Extents:
        kernel = self.kernel
        return kernel if kernel and kernel.has_extents else Extents(self.form, self.pattern.verbose)
