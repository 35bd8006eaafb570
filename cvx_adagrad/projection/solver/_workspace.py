"""The Python driver of Newton's method: load a problem, and run."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._arrays import Array, Matrix, peak
from ..._native import index
from ...metrics import Diagonal
from .. import _tolerances as tol
from .._form import ConicForm, Entries
from .._objective import Answer, Objective, cold_start
from .._sizes import local_length, natural_sizes
from .._verifier import Verifier
from ..cones import Product, Rotated, SecondOrder
from . import _clarabel
from ._control import DRIFTED, RUNNING
from ._direct import Direct, direct_work
from ._grading import grade
from ._krylov import krylov_for
from ._newton import iterate
from ._path import InteriorPoint
from ._scaling import Scaling, scale, unscale
from ._state import Newton
from ._system import analyse

_NO_HESSIAN = np.empty((0, 0))
_WORK_PER_CALL = 2_000_000  # numbers in the factors times steps, between chances to interrupt
_SLOW_PRODUCT = 50_000  # operations, from which Python's overhead does not count


class Style(NamedTuple):
    """The choices in which attempts at one problem differ."""

    follows_metric: bool = True  # scale the variables to give P a unit diagonal
    aggressive: bool = False  # scale the objective for P's least curvature, and trust long steps
    follows_path: bool = False  # lower mu only as fast as an interior-point method would
    stops_near_boundary: bool = False  # whether a run may end with NEAR_BOUNDARY
    thorough: bool = False  # iterate down to rounding, and round less of the answer to 0
    graded: bool = False  # give each multiplier a scale of its own


class Workspace:
    """Newton's state for forms of one pattern. It keeps the variables' sizes between solves."""

    def __init__(
        self, form: ConicForm, dense_metric: bool, verifier: Verifier, verbose: bool
    ) -> None:
        (m, n), cones = form.A.shape, form.cones
        v, s, z = np.zeros((3, m))
        system, batches, vector = analyse(form, dense_metric, v, s, z)
        self._state = Newton(
            system=system,
            batches=batches,
            krylov=[krylov_for(cones, system, batches, vector, s, z)] if len(vector) else [],
            equalities=cones.equalities,
            **{name: np.zeros(form.visible) for name in ("y", "offset")},
            **{name: np.zeros(n) for name in ("cost", "u", "last_u")},
            **{name: np.zeros(m) for name in ("b", "last_v", "dv")},
            column_roots=np.ones(len(system.dual_residual)),
            row_roots=np.ones(len(system.primal_residual)),
            v=v,
            s=s,
            z=z,
        )
        self._scaling = Scaling(
            origin=np.zeros(n),
            sizes=np.ones(n),
            root=np.zeros(n, np.uint32),
            magnitudes=np.ones(m - cones.linear),
            blocks=index(cones.block_starts()),
            bounds=index((cones.nonnegative() & (form.A.row_counts() == 1)).nonzero()[0]),
            columns=np.ones(n),
            rows=np.ones(m),
        )
        work = len(system.storage) + tol.KRYLOV_STEPS * len(vector)
        self._steps_per_call = 1 if verbose else 1 + _WORK_PER_CALL // work
        # Matrix inequalities in few variables are cheaper to write out than to multiply by.
        product = sum(c.count * c.dim * c.side for c in cones.curved if c.matrix_free)
        self.is_slow = product > _SLOW_PRODUCT
        self._state.direct = self.is_slow and direct_work(form) < tol.KRYLOV_STEPS * product
        self._dense_metric, self._verifier, self._verbose = dense_metric, verifier, verbose
        self._shifted = False  # whether the origin has been moved to a set that is far away
        self._is_new = False  # whether the sizes have yet to be checked against an answer
        self.tolerated = tol.UNEVEN  # the largest accepted auxiliary variable, over its size
        self._direct: Direct | None = None
        self._style: Style | None = None
        # The size of x that the scaling assumes, its floor, its last value, and its error.
        self._expected = self._least = self._x_norm = self._noise = 0.0
        self.status, self.error = RUNNING, np.inf  # of the last run

    @property
    def length(self) -> float:
        """A typical size of an entry of x."""
        return self._scaling.length

    @property
    def shape(self) -> Array:
        """The size of each entry of x, over `length`."""
        return self._scaling.sizes[: len(self._state.y)]

    def forget_sizes(self, go_on: bool = False) -> None:
        """Have the next load find new sizes. If `go_on`, they allow for the last run's error."""
        grew, self._expected = self._x_norm > self._expected, 0.0
        self._noise = tol.UNEVEN * max(self.error, tol.CONVERGED) * self.length if go_on else 0.0
        if self._shifted:  # a poor answer is no reason to forget that the set is small and far
            self._noise = min(self._noise, self.length / tol.UNEVEN)
            if go_on and grew and self.status == DRIFTED:  # the rows only cancelled by chance
                self._noise = self._x_norm

    def is_well_scaled(self, form: ConicForm, answer: Answer) -> bool:
        drift = tol.DRIFT if self.error <= tol.NEARLY_CONVERGED else 3.0
        if self._state.graded:
            if self.status == DRIFTED:
                return False
        elif not self._expected / drift <= self._x_norm <= self._expected * drift:
            return False
        if self._is_new and self.error < tol.NEAR:
            # Only an accurate answer shows that the set is small beside its distance from 0.
            shape, self._is_new = self.shape, False
            local = local_length(
                form.in_units(shape),
                answer.u[: form.visible] / shape,
                tol.UNEVEN * self.error * self.length,
            )
            return not 0 < tol.UNEVEN * local < self.length
        return True

    def is_worth_rescaling(self, well_scaled: bool) -> bool:
        if self._state.graded:  # each pass finds the multipliers of the next smaller size
            converged = self.error <= tol.NEARLY_CONVERGED
            return self.status == DRIFTED or (converged and self._state.steps > 2)
        may_move = self._x_norm < self._expected or self._state.most_size < np.inf
        near = self.status == DRIFTED or self.error < (1 if may_move else tol.NEAR)
        return near and not well_scaled

    def load(self, form: ConicForm, objective: Objective, start: Answer, style: Style) -> None:
        state, scaling, metric = self._state, self._scaling, objective.metric
        if not self._expected:
            self._find_sizes(form, objective, start.u)
        if style is not self._style:
            (
                scaling.follows_metric,
                state.aggressive,
                state.follows_path,
                state.stops_near_boundary,
                state.thorough,
                state.graded,
            ) = style
            self._style = style
        b, y, u = form.b, objective.y, start.u
        if self._shifted:
            origin = scaling.origin
            b, y, u = b - form.A.dot(origin), y - origin[: form.visible], u - origin
        hessian = metric.array() if metric is not None and self._dense_metric else _NO_HESSIAN
        scale(
            state, scaling, form.A.value, b, y, objective.weights, hessian,
            objective.cost, objective.scale, objective.rcond, objective.scaled_rcond,
            objective.singular, u, start.z,
        )  # fmt: skip
        if style.graded:
            scaling.rows *= grade(state, form)

    def run(self, form: ConicForm, objective: Objective, route: str) -> Answer:
        state, status = self._state, RUNNING
        if self._verbose:
            print(f"{route:<16}{'residual':>10}{'mu':>10}{'step':>10}{'length':>10}")
        while status == RUNNING:
            status = iterate(state, self._steps_per_call)
            if state.waiting:
                self._direct = self._direct or Direct(state, form)
                self._direct.solve_for_newton()
            elif self._verbose:
                figures = (state.error, state.mu, state.step, state.length)
                print(f"{state.steps:<16}" + "".join(f"{figure:10.1e}" for figure in figures))
        self.status = status
        return self.answer(form, objective, route)

    def answer(self, form: ConicForm, objective: Objective, route: str) -> Answer:
        """The current iterate, in the original units."""
        u, z = np.empty(len(form.cost)), np.empty(len(form.b))
        moved, x_norm, step, self.error = unscale(
            self._state, self._scaling, form.A.value, form.b, objective.y, u, z
        )
        self._x_norm = max(x_norm, self._least) if x_norm else self._expected
        return Answer(u, z, route, 0.0 if objective.singular else step, moved)

    def follow_path(self, form: ConicForm, objective: Objective, x: Array) -> Iterator[Answer]:
        """Candidates from the interior-point method, started at x.

        If it is slow or ends with needlessly large numbers, it restarts from its last x.
        """
        margin, finished = tol.START_PRIMAL_MARGIN, []
        for _ in range(1 + tol.PATH_RESTARTS):
            u = self._start_at(form, objective, x)
            with np.errstate(all="ignore"):
                path = InteriorPoint(
                    self._state, form, objective, u, self.length * self._scaling.sizes, margin
                )
            answers = path.answers(self._verbose)
            if first := next(answers, None):
                x, margin = first.u[: form.visible], tol.DEPTH
                finished.append((x, itertools.chain([first], answers)))
                self._start_at(form, objective, x)
                if not self.has_diverged(first):
                    break
            elif finished or not peak(x := path.x) < np.inf:
                break
        for x, answers in reversed(finished):
            self._start_at(form, objective, x)
            yield from answers

    def _start_at(self, form: ConicForm, objective: Objective, x: Array) -> Array:
        """Find the sizes at x, for the verifier too, and turn grading off. Returns a cold start."""
        u, self._state.graded, self._style = cold_start(form, x).u, False, None
        self.forget_sizes()
        self._find_sizes(form, objective, u)
        return u

    @property
    def may_have_diverged(self) -> bool:
        return self._scaling.auxiliary_size > tol.UNEVEN

    def has_diverged(self, answer: Answer) -> bool:
        """Whether auxiliary variables are so needlessly large that their rounding would show in x.

        They may be large for good reason, so each magnitude is rejected only once.
        """
        scaling, visible = self._scaling, len(self._state.y)
        sizes = abs(answer.u) / scaling.sizes
        excess = peak(sizes[visible:]) / max(peak(sizes[:visible]), scaling.length)
        if excess <= self.tolerated:
            return False
        self.tolerated = tol.DRIFT * excess
        return True

    def restart_by_clarabel(self, form: ConicForm, objective: Objective) -> str:
        """Start from Clarabel's answer to the loaded problem; `error` is infinite without one.

        Raises
        ------
        EmptySetError, UnboundedSetError
            If it returns a certificate of either that we can confirm.
        """
        found, status = _clarabel.restart(self._state, form.cones, self._state.u.copy())
        self.error = 0.0 if found else np.inf
        _clarabel.check_certificate(self._state, self._scaling, form, objective, status)
        return status

    def normalized(
        self, form: ConicForm, centre: Answer, one_unit: bool
    ) -> tuple[ConicForm, Array, Matrix]:
        """The set with rows and variables of size 1 near the centre, in the standard cones.

        Also returns the variables' units (one for all of x, if `one_unit`) and the rows' scaling.
        """
        objective = Objective(centre.u[: form.visible], Diagonal(np.ones(form.visible)))
        self._find_sizes(form, objective, centre.u, may_shift=False)
        self.load(form, objective, centre, Style(follows_metric=one_unit))
        self.forget_sizes()
        scaling, standard = self._scaling, _clarabel.to_standard(self._state, form.cones)
        A = _clarabel.scaled_rows(self._state)
        curved = [
            SecondOrder(c.count, c.dim) if isinstance(c, Rotated) else c for c in form.cones.curved
        ]
        cones = Product(form.cones.equalities, form.cones.linear - form.cones.equalities, curved)
        scaled = form._replace(A=Entries.of(standard @ A), b=standard @ self._state.b, cones=cones)
        return scaled, scaling.columns * scaling.length, standard * (scaling.rows / scaling.length)

    @np.errstate(all="ignore")  # what overflows fails verification
    def _find_sizes(
        self, form: ConicForm, objective: Objective, centre: Array, may_shift: bool = True
    ) -> None:
        state, scaling = self._state, self._scaling
        units, magnitudes = self._verifier.find_units(form), state.s[form.cones.linear :]
        sizes = natural_sizes(
            form, objective, centre, units, state.batches, magnitudes, self._noise
        )
        scaling.length, scaling.sizes[:], scaling.root[:], scaling.magnitudes[:] = sizes[:4]
        self._least = sizes.least_size
        self._verifier.relate_sizes(sizes)
        self._is_new = True
        shape = sizes.variables[: form.visible]
        x = centre[: form.visible] / shape
        self._shifted = may_shift and sizes.distance > tol.DRIFT
        scaling.origin[:] = centre * self._shifted
        if self._shifted:
            scaling.origin[: len(x)] -= sizes.length * shape
            x, self._least = x[:0], sizes.length
        self._expected = max(peak(x), self._least, sizes.length)
        may_shrink = self._least < self._expected / tol.DRIFT
        # Along a direction without curvature, growth more likely means divergence than a bad scale.
        state.most_size = (
            self._expected / sizes.length * tol.DRIFT**2 if not objective.singular else np.inf
        )
        state.least_size = may_shrink * self._expected / sizes.length / tol.DRIFT**2
