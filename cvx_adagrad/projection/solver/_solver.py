"""One caller's repeated solves on one pattern, and the starts that Newton's method is offered."""

from collections.abc import Iterator

import numpy as np

from ... import _limits
from ..._arrays import Array, peak
from ..._native import index
from ...metrics import Diagonal
from .. import _tolerances as tol
from .._form import ConicForm, Entries
from .._objective import Answer, Objective
from .._sizes import least_reach, natural_sizes
from .._verifier import Verifier
from ..cones import MatrixNorm, Product, Rotated, SecondOrder, Semidefinite
from . import _clarabel
from ._krylov import krylov_for
from ._newton import RUNNING, Newton, iterate
from ._scaling import Scaling, scale, unscale
from ._system import analyse

_NO_HESSIAN = np.empty((0, 0))
_WORK_PER_CALL = 2_000_000  # numbers in the factors times steps, between chances to interrupt


class Solver:
    """Analyses the pattern once. Later forms may have other numbers, but no other pattern."""

    def __init__(self, form: ConicForm, dense_metric: bool, verbose: bool) -> None:
        (m, n), cones, self._verbose = form.A.shape, form.cones, verbose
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
            v=v,
            s=s,
            z=z,
        )
        self._scaling = Scaling(
            sizes=np.ones(n),
            root=np.zeros(n, np.uint32),
            magnitudes=np.ones(m - cones.linear),
            blocks=index(cones.block_starts()),
            columns=np.ones(n),
            rows=np.ones(m),
        )
        work = len(system.storage) + tol.KRYLOV_STEPS * len(vector)
        self._steps_per_call = 1 if verbose else 1 + _WORK_PER_CALL // work
        self._dense_metric, self._reach = dense_metric, np.nan  # the size of x that it is scaled for
        self._least_reach = 0.0
        self.steps = 0  # of Newton's method, in all
        self.tried: list[str] = []  # for the last objective

    def answers(
        self, form: ConicForm, objective: Objective, start: Answer | None, verifier: Verifier,
        recovering: bool,
    ) -> Iterator[Answer]:
        """Candidates, each from more effort than the last. `start` may be for another objective."""
        self.tried, problem, state = [], (form, objective), self._state
        if start is None:
            u = np.append(objective.y, np.zeros(len(form.cost) - form.visible))
            start, self._reach = Answer(u, np.zeros(len(form.b)), ""), np.nan
        answer, route = start, "newton"
        for attempt, (follows_metric, recover) in enumerate(_ATTEMPTS):
            if attempt:
                if not (recovering and _suits_clarabel(form) if recover else state.error < tol.NEAR):
                    continue
                answer, self._reach = answer if state.error < 1 else start, np.nan
            self._scaling.follows_metric = follows_metric
            state.tolerance = 0.0 if attempt else tol.CONVERGED
            # The size of x may turn out to have been misjudged.
            for _ in range(tol.RESCALINGS):
                if not self._reach >= 0:
                    self._rescale(*problem, answer.u, verifier)
                self._load(*problem, answer)
                if recover:
                    recover, route = False, "clarabel+newton"
                    found, status = _clarabel.restart(state, form.cones, state.u.copy())
                    self.tried.append(f"Clarabel ({status})")
                    if not found:
                        state.error = np.inf
                        break
                answer = self._run(*problem, route)
                reach = max(self._scaling.reach, self._least_reach)
                if self._reach / tol.DRIFT <= reach <= self._reach * tol.DRIFT:
                    if state.error <= tol.NEARLY_CONVERGED:
                        yield answer
                    break
                if not (state.error < tol.NEAR or (reach < self._reach and state.error < 1)):
                    break
                self._reach = np.nan
        self._reach = np.nan

    def normalized(self, form: ConicForm, centre: Answer, verifier: Verifier) -> tuple[ConicForm, Array]:
        """The same set with rows and variables of size 1 near the centre, and the variables' units.

        All of x has one unit, and the cones are the standard ones.
        """
        objective = Objective(centre.u[: form.visible], Diagonal(np.ones(form.visible)))
        self._rescale(form, objective, centre.u, verifier)
        self._load(form, objective, centre)
        A, standard = _clarabel.scaled_rows(self._state), _clarabel.standard_cones(self._state, form.cones)[1]
        curved = [SecondOrder(c.count, c.dim) if isinstance(c, Rotated) else c for c in form.cones.curved]
        cones = Product(form.cones.equalities, form.cones.linear - form.cones.equalities, curved)
        scaled = form._replace(A=Entries.of(standard @ A), b=standard @ self._state.b, cones=cones)
        return scaled, self._scaling.columns * self._scaling.length

    def _rescale(
        self, form: ConicForm, objective: Objective, centre: Array, verifier: Verifier
    ) -> None:
        state, scaling = self._state, self._scaling
        with np.errstate(all="ignore"):  # what overflows fails verification
            sizes = natural_sizes(form, objective, centre, state.batches, state.s[form.cones.linear :])
            scaling.length, scaling.sizes[:], scaling.root[:], scaling.magnitudes[:] = sizes
            verifier.relate_sizes(sizes)
        self._least_reach = least_reach(form, objective.y)
        self._reach = max(peak(centre[: form.visible]), self._least_reach, sizes.length)
        self._least_reach = self._least_reach or self._reach
        worth = self._least_reach < self._reach / tol.DRIFT
        state.least_reach = worth * self._reach / sizes.length / tol.DRIFT**2

    def _load(self, form: ConicForm, objective: Objective, start: Answer) -> None:
        state, metric = self._state, objective.metric
        hessian = metric.array() if metric is not None and self._dense_metric else _NO_HESSIAN
        state.system.regularized = 0 if objective.singular else form.visible
        scale(
            state, self._scaling, form.A.value, form.b, objective.y, objective.weights, hessian,
            objective.cost, objective.scale, objective.softness or 1.0, start.u, start.z,
        )  # fmt: skip

    def _run(self, form: ConicForm, objective: Objective, route: str) -> Answer:
        state, status = self._state, RUNNING
        if self._verbose:
            print(f"{route:<16}{'residual':>10}{'mu':>10}{'step':>10}{'length':>10}")
        while status == RUNNING:
            status = iterate(state, self._steps_per_call)
            if self._verbose:
                figures = (state.error, state.mu, state.step, state.length)
                print(f"{state.steps:<16}" + "".join(f"{figure:10.1e}" for figure in figures))
        self.steps += state.steps
        self.tried.append("Newton")
        u, z = np.empty(len(form.cost)), np.empty(len(form.b))
        moved = unscale(state, self._scaling, form.A.value, form.b, objective.y, u, z)
        step = 0.0 if objective.singular else state.step
        return Answer(u, z, route, step, moved)


# Per attempt: whether to scale by the metric, and whether to start from Clarabel's point.
_ATTEMPTS = ((True, False), (False, False), (True, False), (False, True), (False, False), (True, True), (False, False))


def _suits_clarabel(form: ConicForm) -> bool:
    return not any(
        isinstance(cone, MatrixNorm)
        or (isinstance(cone, Semidefinite) and cone.side > _limits.RECOVERY_SIDE)
        for cone in form.cones.curved
    )
