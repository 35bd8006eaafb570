"""Choose a method, call it, verify its answer, and recover if it fails."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._arrays import EPS, Array, peak
from ..errors import ProjectionError
from . import _tolerances as tol
from ._form import ConicForm
from ._method import Method
from ._objective import Answer, Objective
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
        """z, with zeros for the blocks that do no more work than the errors could."""
        (u, z), visible = self.answer[:2], form.visible
        size = max(peak(u[:visible]), peak(self.objective.y)) or 1.0
        sizes = np.where(np.arange(len(u)) < visible, 1.0, peak(u[visible:]) / size or 1.0)
        work = form.cones.block_peaks(z * form.A._replace(value=abs(form.A.value)).dot(sizes))
        share = max(tol.FACE, max(self.residuals) / tol.FLOOR)
        return z * (work > share * peak(work) + tol.ROUNDING * size)


class Dispatcher:
    """One caller's workspace for forms of one pattern. Each solve starts from the last."""

    def __init__(self, form: ConicForm, verbose: bool = False) -> None:
        self.verifier, self.verbose = Verifier(form), verbose
        self.last: Answer | None = None
        self._scratch = np.empty(0)
        self._solvers: dict[bool, Solver] = {}

    def accept(
        self, form: ConicForm, objective: Objective, answer: Answer, foreign: bool = False
    ) -> Solution | None:
        """The only way in which an answer becomes a solution. A named solver's is `foreign`."""
        verdict = self.verifier.judge(form, objective, answer, foreign)
        if self.verbose:
            figures = "primal {:.1e}, dual {:.1e}, complementarity {:.1e}, gap {:.1e}".format(
                *verdict[1:]
            )
            print(f"{answer.route}: {'passed' if verdict[0] else 'rejected'}, {figures}")
        if not verdict[0]:
            return None
        self.last = answer
        return _new(Solution, (answer, verdict, objective))

    def by_methods(
        self, form: ConicForm, objective: Objective, methods: Sequence[Method]
    ) -> Solution | None:
        """From a method for this shape of set, or because y is in the set already."""
        for method in methods:
            if len(self._scratch) < method.scratch * form.visible:
                self._scratch = np.empty(method.scratch * form.visible)
            answer = method.solve(form, objective, self.last, self._scratch)
            if answer is not None and (solution := self.accept(form, objective, answer)):
                return solution
        y, last = objective.y, self.last
        if last is not None and (last.moved or form.lifted):
            # The last answer's auxiliary variables vouch for its own x.
            if y.item(0) != last.u.item(0) or not np.array_equal(y, last.u[: len(y)]):
                return None
            y = last.u
        if len(objective.cost) or len(y) < len(form.cost):
            return None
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
        verdict = ""
        for answer in solver.answers(form, objective, self.last, effort):
            if solution := self.accept(form, objective, answer):
                return solution
            verdict = " The verifier rejected what they found."
        goal = "a support point" if objective.metric is None else "the projection"
        tried = ", ".join(dict.fromkeys(["Newton", *solver.tried]))
        raise ProjectionError(
            f"Could not verify {goal}. Tried: {tried}.{verdict} "
            "The usual cause is that constraints only touch, as two tangent balls do, or only just "
            "fail to: write such a part as an equality, or give it some room."
        )

    def solver(self, form: ConicForm, dense_metric: bool) -> Solver:
        if dense_metric not in self._solvers:
            self._solvers[dense_metric] = Solver(form, dense_metric, self.verifier, self.verbose)
        return self._solvers[dense_metric]
