"""The sequence of starts and scalings that are tried until the verifier passes an answer."""

from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

import numpy as np

from ... import _limits
from ..._arrays import clip, norm, peak
from .. import _tolerances as tol
from .._form import ConicForm
from .._implied import implied_bounds
from .._objective import NONE, Answer, Objective, cold_start
from .._verifier import Verifier
from ..cones import MatrixNorm, Semidefinite
from ._control import NEAR_BOUNDARY, STALLED
from ._direct import direct_work
from ._workspace import Style, Workspace


class Effort(Enum):
    QUICK = "by Newton's method alone"
    MODERATE = "with Clarabel in reserve"
    FULL = "with Clarabel and the interior-point method in reserve"
    CENTRAL = "from Clarabel's answer, which lies deep inside the set of all minimisers"


class _Attempt(NamedTuple):
    style: Style
    # The "last" solution; the "iterate", if it is near one; y clipped to a "box" around the set; or
    # the answer of "clarabel".
    start: str


_USUAL, _PLAIN = Style(), Style(follows_metric=False, thorough=True)
_GRADED = Style(follows_metric=False, graded=True)
_FIRST = (
    _Attempt(Style(stops_near_boundary=True), "last"),
    _Attempt(_PLAIN, "iterate"),
    _Attempt(_GRADED, "iterate"),
)
_AFRESH = (
    _Attempt(Style(stops_near_boundary=True), "box"),
    _Attempt(_GRADED, "box"),
    _Attempt(_PLAIN._replace(aggressive=True), "box"),
    _Attempt(Style(follows_path=True, thorough=True), "box"),
)
_FROM_CLARABEL = (
    _Attempt(_PLAIN, "clarabel"),
    _Attempt(Style(thorough=True), "iterate"),
)
_AGGRESSIVE = (
    _Attempt(Style(thorough=True, aggressive=True), "clarabel"),
    _Attempt(_PLAIN._replace(aggressive=True), "iterate"),
)


class Solver:
    """One caller's general solver for one sparsity pattern, which it analyses once."""

    def __init__(
        self, form: ConicForm, dense_metric: bool, verifier: Verifier, verbose: bool
    ) -> None:
        self.work = Workspace(form, dense_metric, verifier, verbose)
        self.tried: list[str] = []  # the fallbacks tried on the last objective
        self._set_aside: list[Answer] = []  # converged, but with very large auxiliary variables
        self.latest = Answer(NONE, NONE, "")  # the last iterate, however poor

    def answers(
        self, form: ConicForm, objective: Objective, last: Answer | None, effort: Effort
    ) -> Iterator[Answer | None]:
        """Candidates, each from more effort than the last. `last` may be for another objective.

        A None marks the end of the quick attempts.

        Raises
        ------
        EmptySetError, UnboundedSetError
        """
        work, self.tried, self._set_aside = self.work, [], []
        if last is None:
            work.forget_sizes()
            work.tolerated = tol.UNEVEN
        self.latest = last or cold_start(form, objective.y)
        if effort is Effort.CENTRAL:
            yield from self._by_newton(form, objective, _FROM_CLARABEL[:1])
        yield from self._by_newton(form, objective, _FIRST)
        if effort is not Effort.FULL:
            more = () if effort is Effort.QUICK else _FROM_CLARABEL + _AGGRESSIVE
            yield from self._by_newton(form, objective, _AFRESH + more)
        else:
            # With large blocks, the surest method is also the quickest.
            interior_point = can_use_interior_point(form)
            if not (interior_point and work.is_slow):
                yield from self._by_newton(form, objective, _FROM_CLARABEL)
                yield None
                yield from self._by_newton(form, objective, _AFRESH)
            yield from self._set_aside  # as no fresh start has found smaller ones
            if interior_point:
                self.tried.append("an interior-point method")
                yield from self._by_path(form, objective)
        work.forget_sizes()

    def _by_newton(
        self, form: ConicForm, objective: Objective, attempts: tuple[_Attempt, ...]
    ) -> Iterator[Answer]:
        work, route = self.work, "newton"
        for style, start in attempts:
            if start != "last":
                route = route if start == "iterate" else "newton"
                if start == "iterate" and not work.error < tol.NEAR:
                    continue
                if start == "clarabel" and not _suits_clarabel(form):
                    continue
                if afresh := start == "box" or not work.error < tol.FLOOR:
                    self.latest = cold_start(form, clip(objective.y, *implied_bounds(form)))
                work.forget_sizes(go_on=not afresh)
            # The scaling may have misjudged the size of x or z. If so, rescale and go on.
            stalls = 0
            for _ in range(tol.RESCALINGS):
                work.load(form, objective, self.latest, style)
                if start == "clarabel":
                    start, route = "iterate", "clarabel+newton"
                    self.tried.append(f"Clarabel ({work.restart_by_clarabel(form, objective)})")
                    if not work.error < np.inf:
                        break
                self.latest = work.run(form, objective, route)
                if work.status == NEAR_BOUNDARY:
                    self.latest = self._from_outside(form, objective, self.latest)
                settled = work.is_well_scaled(form, self.latest)
                if settled and work.error <= tol.NEARLY_CONVERGED:
                    if work.may_have_diverged and work.has_diverged(self.latest):
                        self._set_aside.append(self.latest)
                        self.latest = cold_start(form, self.latest.u[: form.visible])
                        work.forget_sizes(go_on=True)
                        continue
                    yield self.latest
                stalls += work.status == STALLED
                if stalls > tol.STALLED_RESCALINGS or not work.is_worth_rescaling(settled):
                    break
                work.forget_sizes(go_on=True)

    def _by_path(self, form: ConicForm, objective: Objective) -> Iterator[Answer]:
        """Interior-point answers. Newton's method polishes the first, if the two agree."""
        work, visible = self.work, form.visible
        for count, answer in enumerate(work.follow_path(form, objective, objective.y)):
            self.latest = answer
            if count == 0 and answer.moved:
                work.load(form, objective, answer, _PLAIN)
                polished = work.run(form, objective, answer.route)
                ours, theirs = (each.u[:visible] / work.shape for each in (answer, polished))
                if work.error <= tol.CONVERGED and peak(ours - theirs) <= tol.CONFIRMED * peak(
                    ours
                ):
                    yield polished
            yield answer

    def _from_outside(self, form: ConicForm, objective: Objective, answer: Answer) -> Answer:
        """Solve for a y on or near the boundary, whose multipliers are too small to determine u.

        Moving y out along the normal leaves x unchanged, and enlarges the multipliers. Each solve
        improves the normal; at the end, the multipliers are scaled back.
        """
        work, visible, y = self.work, form.visible, objective.y
        shift = tol.NORMAL_SHIFT * objective.rcond * work.length
        for _ in range(tol.NORMAL_PASSES):
            normal, cost = form.A.transpose_dot(answer.z)[:visible], np.zeros(len(form.cost))
            if not (length := norm(normal)):
                break
            cost[:visible], before = -shift / length * normal, answer.u[:visible]
            shifted = objective.with_cost(cost)
            work.load(form, shifted, answer._replace(z=answer.z * (shift / length)), _USUAL)
            answer = work.run(form, shifted, answer.route)
            if norm(answer.u[:visible] - before) <= tol.ROUNDING * work.length:
                break
        assert objective.metric is not None
        share = norm(objective.metric.apply(answer.u[:visible] - y)) / objective.scale / shift
        outside = (y - answer.u[:visible]) @ normal > 0
        work.load(
            form, objective, answer._replace(z=answer.z * outside * share / (1 + share)), _USUAL
        )
        return work.answer(form, objective, answer.route)


def can_use_interior_point(form: ConicForm) -> bool:
    """Whether the interior-point method can afford the set's matrix-free blocks."""
    return direct_work(form) <= _limits.DIRECT_WORK


def _suits_clarabel(form: ConicForm) -> bool:
    return not any(
        isinstance(cone, MatrixNorm)
        or (isinstance(cone, Semidefinite) and cone.side > _limits.RECOVERY_SIDE)
        for cone in form.cones.curved
    )
