"""Choose a method, call it, verify its answer, and recover if it fails."""

import contextlib
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._arrays import EPS, Array, clip, peak
from ..errors import EmptySetError, ProjectionError
from . import _tolerances as tol
from ._causes import failure
from ._faces import Face
from ._form import ConicForm
from ._implied import forced_zeros, implied_bounds
from ._margin import slater_margin
from ._method import Method
from ._objective import Answer, Objective, cold_start
from ._verifier import Residuals, Verdict, Verifier
from .solver import Effort, Solver

_new = tuple.__new__  # makes a named tuple in half the time of its own constructor


class Solution(NamedTuple):
    """An answer, and the evidence on which it was accepted."""

    answer: Answer
    verdict: Verdict
    objective: Objective

    @property
    def residuals(self) -> Residuals:
        return Residuals(*self.verdict[1:4])

    def clear_multipliers(self, form: ConicForm) -> Array:
        """z, with zeros for the blocks whose part of A' z is within the solution's error."""
        (u, z), visible = self.answer[:2], form.visible
        size = max(peak(u[:visible]), peak(self.objective.y)) or 1.0
        sizes = np.where(np.arange(len(u)) < visible, 1.0, peak(u[visible:]) / size or 1.0)
        work = form.cones.block_peaks(z * form.A.magnitudes().dot(sizes))
        share = max(tol.FACE, max(self.residuals) / tol.FLOOR)
        return z * (work > share * peak(work) + tol.ROUNDING * size)


class Feasible(Exception):
    """Ends a solve that was only to show that the set is not empty."""


class Dispatcher:
    """One caller's workspace for forms of one pattern. Each solve starts from the last."""

    def __init__(
        self, form: ConicForm, verbose: bool = False, reductions: int = tol.REDUCTIONS
    ) -> None:
        self.verifier, self.verbose = Verifier(form), verbose
        self.last: Answer | None = None
        self.parts: list[Dispatcher] = []  # one for each independent part of the form
        self.sketches: dict[int, Dispatcher] = {}  # for the form with a sketch of each rank
        self.stops_if_feasible = False  # raise Feasible at the first feasible iterate
        self._scratch = np.empty(0)
        self._reductions = reductions  # how many more facial reductions are allowed
        self._examined: ConicForm | None = None  # the form that `_margin` and `_face` are for
        self._margin = math.nan
        self._face: tuple[Face, Dispatcher] | None = None
        self._solvers: dict[bool, Solver] = {}

    def forget(self) -> None:
        """Make the next solve a cold one."""
        self.last = None
        for each in [
            *self.parts,
            *self.sketches.values(),
            *([self._face[1]] if self._face else []),
        ]:
            each.forget()

    def resume_from(self, answer: Answer) -> None:
        """Warm-start from an answer found elsewhere on the unreduced form, and drop any face."""
        self.last, self._face = answer, None

    def accept(
        self, form: ConicForm, objective: Objective, answer: Answer, foreign: bool = False
    ) -> Solution | None:
        """Verify an answer: the only way to a `Solution`. A named solver's answer is `foreign`."""
        verdict = self.verifier.judge(form, objective, answer, foreign)
        if self.verbose:
            figures = "primal {:.1e}, dual {:.1e}, complementarity {:.1e}, gap {:.1e}".format(
                *verdict[1:5]
            )
            print(f"{answer.route}: {'passed' if verdict[0] else 'rejected'}, {figures}")
        if not verdict[0]:
            return None
        self.last = answer
        return _new(Solution, (answer, verdict, objective))

    def by_methods(
        self, form: ConicForm, objective: Objective, methods: Sequence[Method]
    ) -> Solution | None:
        """A verified solution from one of the methods, or y if it is feasible, or else None."""
        for method in methods:
            if len(self._scratch) < method.scratch * form.visible:
                self._scratch = np.empty(method.scratch * form.visible)
            answer = method.solve(form, objective, self.last, self._scratch)
            if answer is not None and (solution := self.accept(form, objective, answer)):
                return solution
        y, last = objective.y, self.last
        if last is not None and (last.moved or form.lifted):
            # If y is the last answer's x, that answer's auxiliary variables show it is feasible.
            if y.item(0) != last.u.item(0) or not np.array_equal(y, last.u[: len(y)]):
                return None
            y = last.u
        if len(objective.cost) or len(y) < len(form.cost):
            return None
        if self.verifier.measured is None:
            self.verifier.find_units(form)
        member = Answer(y, np.zeros(len(form.b)), "member", moved=False)
        solution = self.accept(form, objective, member)
        allowed = tol.RESIDUAL if last and y is last.u else 4 * EPS
        return solution if solution and solution.residuals.primal <= allowed else None

    def by_solver(
        self, form: ConicForm, objective: Objective, effort: Effort = Effort.FULL
    ) -> Solution:
        """Any minimiser, by the general method.

        Raises
        ------
        ProjectionError, EmptySetError, UnboundedSetError
        """
        solver = self.solver(form, not len(objective.weights))
        # On large blocks, a failed solve costs more than checking for slacks forced to 0.
        plain = self.last is None and solver.work.is_slow and forced_zeros(form).any()
        if (self._face or plain) and self._has_face(form, objective, effort):
            return self._on_face(objective, effort)
        rejected = []
        for answer in solver.answers(form, objective, self.last, effort):
            solution = None if answer is None else self.accept(form, objective, answer)
            if solution and (solution.verdict[4] <= tol.RESIDUAL or effort is not Effort.FULL):
                return solution
            if self.stops_if_feasible and answer and self._is_member(form, objective, answer):
                raise Feasible
            # Huge multipliers, or no answer, suggest that the set has no interior.
            if (solution or answer is None) and self._has_face(form, objective, Effort.QUICK):
                return self._on_face(objective, effort)
            if solution:
                return solution
            if answer:
                rejected.append(answer)
        if effort is Effort.FULL:
            if self._has_face(form, objective, Effort.FULL):
                return self._on_face(objective, effort)
            if solution := self._short_move(form, objective, rejected):
                return solution
        raise ProjectionError(failure(form, objective, solver.tried, self._margin))

    def _short_move(
        self, form: ConicForm, objective: Objective, answers: list[Answer]
    ) -> Solution | None:
        """The first answer whose only flaw is a move from y too short to be resolved."""
        if objective.metric is None or len(objective.cost):
            return None
        # Beside the offset of a far set, which cancels in its rows, any move would look short.
        rest = form.b - form.A.dot(cold_start(form, objective.y).u)
        if self.verifier.work.nearness < 1 and (tol.DRIFT * abs(rest) < abs(form.b)).any():
            return None
        units = self.verifier.find_units(form)
        scales = 1.0 if units is None else 1 / units
        y, longest = objective.y, tol.SHORT_MOVE * peak(scales * objective.y)
        near = [
            a._replace(step=0.0) for a in answers if peak(scales * (a.u[: len(y)] - y)) <= longest
        ]
        work, nearness = self.verifier.work, self.verifier.work.nearness
        work.short_move, work.nearness = tol.SHORT_MOVE, 1.0
        try:
            found = next(filter(None, (self.accept(form, objective, a) for a in near)), None)
        finally:
            work.short_move, work.nearness = tol.CONFIRMED, nearness
        # The move is still too long for y itself to count as a member.
        return found and found._replace(verdict=(*found.verdict[:5], 0.0))

    def _is_member(self, form: ConicForm, objective: Objective, answer: Answer) -> bool:
        _, primal, _, _, gap, _ = self.verifier.judge(form, objective, answer)
        return primal <= tol.ROUNDING and gap <= tol.GAP

    @property
    def face(self) -> Face | None:
        """The face to which the last form was reduced, if it was found to have no interior."""
        return self._face and (self._face[1].face or self._face[0])

    def _has_face(self, form: ConicForm, objective: Objective, effort: Effort) -> bool:
        """Whether Slater's condition fails in the curved cones. If so, store the exposed face."""

        def solve(relaxed: ConicForm, least: Objective) -> Answer:
            return Dispatcher(relaxed, self.verbose, 0).by_solver(relaxed, least, effort).answer

        if form.cones.curved and self._reductions and self._examined is not form:
            self._face, self._margin = None, math.nan
            centre = self.last or cold_start(form, clip(objective.y, *implied_bounds(form)))
            with contextlib.suppress(ProjectionError):
                self._margin, face = slater_margin(form, centre, self.solver(form, False), solve)
                self._examined = form
                if face:
                    self._face = face, Dispatcher(face.form, self.verbose, self._reductions - 1)
        return self._face is not None

    def _on_face(self, objective: Objective, effort: Effort) -> Solution:
        """Solve and verify on the face, and map the multipliers back to the original rows."""
        assert self._face
        (form, rows), dispatcher = self._face
        try:
            solution = dispatcher.by_solver(form, objective, effort)
        except EmptySetError as error:
            # An empty face proves nothing if rounding may have hidden a positive margin.
            if error.miss > tol.FACE_ERROR and self._margin == 0:
                raise
            raise ProjectionError(failure(form, objective, [], 0.0)) from error
        self.last = solution.answer._replace(z=solution.answer.z @ rows)
        return solution._replace(answer=self.last)

    def solver(self, form: ConicForm, dense_metric: bool) -> Solver:
        if dense_metric not in self._solvers:
            self._solvers[dense_metric] = Solver(form, dense_metric, self.verifier, self.verbose)
        return self._solvers[dense_metric]
