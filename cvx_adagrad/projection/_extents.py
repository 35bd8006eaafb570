"""Support values, support points and the bounding box of a general conic form."""

import contextlib
import math
import threading
from functools import cached_property

import numpy as np

from .._arrays import Array, generic_direction, peak
from .._progress import progress_bar
from ..errors import EmptySetError, ProjectionError, UnboundedSetError
from ..metrics import Diagonal
from . import _tolerances as tol
from ._continuation import solve_with_continuation
from ._dispatch import Dispatcher
from ._duality import least_bound
from ._faces import touched_face
from ._form import ConicForm, add_up
from ._implied import implied_bounds
from ._objective import Answer, Objective
from ._parts import components
from ._units import natural_units


class Extents:
    """Solves in the natural units of x, as there is no metric to respect.

    Results are over the visible columns. Directions are over the user's entries.
    """

    def __init__(self, form: ConicForm, verbose: bool) -> None:
        units, self._size = natural_units(form), form.visible
        self._units = np.ones(self._size) if units is None else units
        self._form, self._implied = form.in_units(self._units), implied_bounds(form)
        self._dispatcher, self._lock = Dispatcher(self._form, verbose), threading.RLock()

    def support(self, direction: Array) -> float:
        """The supremum of direction @ x."""
        return self._support(add_up(self._form.at, direction, self._size) * self._units)

    def argmax(self, direction: Array) -> Array:
        """A point with the greatest direction @ x, over the visible columns."""
        merged = add_up(self._form.at, direction, self._size) * self._units
        if not merged.any():
            return self._anchor * self._units
        try:
            answer = self._support_point(merged)
            if self._is_attained(answer.z):
                return answer.u[: self._size] * self._units
            value = float(merged @ answer.u[: self._size])
        except ProjectionError as error:
            if np.isfinite(self._implied).all():
                raise
            if (value := self._by_duality(merged, error)) == math.inf:
                raise UnboundedSetError from None
        raise UnboundedSetError(
            f"No point was found that attains the supremum, {value:.12g}. The set is unbounded, so "
            "it may only be approached. Use `support` for the value, or bound the set."
        )

    def _is_attained(self, z: Array) -> bool:
        """False if z needs a slack to be 0 that can only approach 0, as exp(x) does."""
        form, cones = self._form, self._form.cones
        clear = abs(z) > tol.CERTIFICATE * cones.block_peaks(z)
        zeros = clear & (cones.block_peaks((clear & ~cones.nonnegative()).astype(float)) == 0)
        zeros &= (np.arange(len(z)) >= cones.linear) & (abs(z) > tol.SIGNIFICANT * peak(z))
        if zeros.any() and not np.isfinite(self._implied).all():
            face = touched_face(form, zeros.astype(float)).form
            try:
                Dispatcher(face).by_solver(
                    face, Objective(self._anchor, Diagonal(np.ones(self._size)))
                )
            except EmptySetError:
                return False
        return True

    def bounding_box(self) -> tuple[Array, Array]:
        """The tightest box around the set.

        It takes few solves: each serves every independent part, and may attain implied bounds.
        """
        implied = np.array([-self._implied[0], self._implied[1]]) / self._units
        ends, signs = np.full(implied.shape, np.nan), np.array([[-1.0], [1.0]])
        parts = np.unique(components(self._form)[0][: self._size], return_inverse=True)[1]
        weights = np.random.default_rng(0).uniform

        def reach(direction: Array) -> Array:
            x = self._farthest(direction)
            reached = implied - signs * x <= tol.ROUNDING * peak(x)
            ends[reached] = implied[reached]
            bar.update(np.count_nonzero(ends == ends) - bar.n)
            return signs * x

        with progress_bar(None, ends.size, "bound", True) as bar:
            # Maximise many entries at once, while that takes several to their implied bounds.
            for side, sign in enumerate(signs):
                before: float = math.inf
                with contextlib.suppress(ProjectionError, UnboundedSetError):
                    while (pending := np.isnan(ends[side]) & np.isfinite(implied[side])).any():
                        if before - (before := int(np.count_nonzero(pending))) <= parts.max() + 1:
                            break
                        reach(sign * pending * weights(1, 2, self._size))
            for side, sign in enumerate(signs):
                while len(left := np.isnan(ends[side]).nonzero()[0]):
                    chosen = left[np.unique(parts[left], return_index=True)[1]]
                    try:
                        ends[side, chosen] = reach(sign * np.bincount(chosen, None, self._size))[
                            side, chosen
                        ]
                    except (ProjectionError, UnboundedSetError):
                        for j in chosen:
                            ends[side, j] = self._support(sign * np.eye(1, self._size, j)[0])
        return -ends[0] * self._units, ends[1] * self._units

    @cached_property
    def bounded(self) -> bool:
        # A generic direction or its opposite increases along any ray in the set.
        if np.isfinite(self._implied).all():
            return True
        direction = generic_direction(self._size)
        try:
            reach = self._support(direction)
        except ProjectionError:
            if self._support(-direction) < math.inf:
                raise
            return False
        return reach < math.inf and self._support(-direction) < math.inf

    def _support(self, direction: Array) -> float:
        if not direction.any():
            return 0.0
        try:
            return float(direction @ self._farthest(direction))
        except UnboundedSetError:
            return math.inf
        except ProjectionError as error:
            return self._by_duality(direction, error)

    def _by_duality(self, direction: Array, error: ProjectionError) -> float:
        """The supremum from the dual problem. If that fails too, raise the primal's `error`."""
        if self._form.cones.curved:
            with contextlib.suppress(ProjectionError, UnboundedSetError):
                face, scale = self._dispatcher.face, peak(direction)
                return scale * least_bound(face.form if face else self._form, direction / scale)
        raise error from None

    def _farthest(self, direction: Array) -> Array:
        """A point of the set with the greatest direction @ x."""
        return self._support_point(direction).u[: self._size]

    def _support_point(self, direction: Array) -> Answer:
        cost = np.zeros(len(self._form.cost))
        cost[: self._size] = -direction / peak(direction)
        with self._lock:
            objective = Objective(self._anchor, None, cost)
            return self._dispatcher.by_solver(self._form, objective).answer

    @cached_property
    def _anchor(self) -> Array:
        return self._nearest(np.zeros(self._size))

    def _nearest(self, y: Array) -> Array:
        with self._lock:
            objective = Objective(y, Diagonal(np.ones(self._size)))
            return solve_with_continuation(self._dispatcher, self._form, objective).answer.u[
                : self._size
            ]
