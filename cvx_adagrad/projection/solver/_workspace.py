"""Newton's method as Python sees it: load a problem, and run."""

from typing import NamedTuple

import numpy as np

from ..._arrays import Array, norm, peak
from ..._native import index
from ...metrics import Diagonal
from .. import _tolerances as tol
from .._form import ConicForm, Entries
from .._objective import Answer, Objective
from .._sizes import natural_sizes
from .._verifier import Verifier
from ..cones import Product, Rotated, SecondOrder
from . import _clarabel
from ._control import DRIFTED, RUNNING
from ._krylov import krylov_for
from ._newton import iterate
from ._scaling import Scaling, scale, unscale
from ._state import Newton
from ._system import analyse

_NO_HESSIAN = np.empty((0, 0))
_WORK_PER_CALL = 2_000_000  # numbers in the factors times steps, between chances to interrupt


class Style(NamedTuple):
    """The choices in which attempts at one problem differ."""

    follows_metric: bool = True  # scale the variables to give P a unit diagonal
    bold: bool = False  # scale the objective for its weakest direction, and trust long steps
    follows_path: bool = False  # lower mu only as fast as an interior-point method would
    stops_if_faint: bool = False
    thorough: bool = False  # go on down to rounding, and tidy less away


class Workspace:
    """For forms of one pattern. It keeps its idea of the variables' sizes from one to the next."""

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
            v=v,
            s=s,
            z=z,
        )
        self._scaling = Scaling(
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
        self._dense_metric, self._verifier, self._verbose = dense_metric, verifier, verbose
        self._origin: Array | None = None  # of the solver's coordinates, on a set that is far away
        self._style: Style | None = None
        # The largest entry of x that the sizes are for, the least that it counts as, and the last.
        self._expected = self._least = self._reach = 0.0
        self.status, self.error = RUNNING, np.inf  # of the last run

    @property
    def length(self) -> float:
        """A typical size of an entry of x."""
        return self._scaling.length

    def forget_sizes(self) -> None:
        self._expected = 0.0

    def is_well_scaled(self) -> bool:
        drift = tol.DRIFT if self.error <= tol.NEARLY_CONVERGED else 3.0
        return self._expected / drift <= self._reach <= self._expected * drift

    def is_worth_rescaling(self) -> bool:
        may_move = self._reach < self._expected or self._state.most_reach < np.inf
        return self.status == DRIFTED or self.error < (1 if may_move else tol.NEAR)

    def load(self, form: ConicForm, objective: Objective, start: Answer, style: Style) -> None:
        state, scaling, metric = self._state, self._scaling, objective.metric
        if not self._expected:
            self._find_sizes(form, objective, start.u)
        if style is not self._style:
            (
                scaling.follows_metric,
                state.bold,
                state.follows_path,
                state.stops_if_faint,
                state.thorough,
            ) = style
            self._style = style
        self._b, self._y, u = form.b, objective.y, start.u
        if (origin := self._origin) is not None:
            self._b = form.b - form.A.dot(origin)
            self._y = self._y - origin[: form.visible]
            u = u - origin
        hessian = metric.array() if metric is not None and self._dense_metric else _NO_HESSIAN
        scale(
            state, scaling, form.A.value, self._b, self._y, objective.weights, hessian,
            objective.cost, objective.scale, objective.softness, objective.singular, u, start.z,
        )  # fmt: skip

    def run(self, form: ConicForm, objective: Objective, route: str) -> Answer:
        state, status = self._state, RUNNING
        if self._verbose:
            print(f"{route:<16}{'residual':>10}{'mu':>10}{'step':>10}{'length':>10}")
        while status == RUNNING:
            status = iterate(state, self._steps_per_call)
            if self._verbose:
                figures = (state.error, state.mu, state.step, state.length)
                print(f"{state.steps:<16}" + "".join(f"{figure:10.1e}" for figure in figures))
        self.status = status
        return self.answer(form, objective, route)

    def answer(self, form: ConicForm, objective: Objective, route: str) -> Answer:
        """The iterate."""
        u, z = np.empty(len(form.cost)), np.empty(len(form.b))
        moved, reach, step, self.error = unscale(
            self._state, self._scaling, form.A.value, self._b, self._y, u, z
        )
        if self._origin is not None:
            u += self._origin
            u[: form.visible] = u[: form.visible] if moved else objective.y
        self._reach = max(reach, self._least) if reach else self._expected
        return Answer(u, z, route, 0.0 if objective.singular else step, moved)

    def restart_by_clarabel(self, form: ConicForm) -> str:
        """Start from Clarabel's answer to the loaded problem; `error` is infinite without one."""
        found, status = _clarabel.restart(self._state, form.cones, self._state.u.copy())
        self.error = 0.0 if found else np.inf
        return status

    def normalized(self, form: ConicForm, centre: Answer) -> tuple[ConicForm, Array]:
        """The set with rows and variables of size 1 near the centre, and the variables' units.

        All of x has one unit, and the cones are the standard ones.
        """
        objective = Objective(centre.u[: form.visible], Diagonal(np.ones(form.visible)))
        self._find_sizes(form, objective, centre.u, may_shift=False)
        self.load(form, objective, centre, Style())
        self.forget_sizes()
        A, (_, standard) = (
            _clarabel.scaled_rows(self._state),
            _clarabel.standard_cones(self._state, form.cones),
        )
        curved = [
            SecondOrder(c.count, c.dim) if isinstance(c, Rotated) else c for c in form.cones.curved
        ]
        cones = Product(form.cones.equalities, form.cones.linear - form.cones.equalities, curved)
        scaled = form._replace(A=Entries.of(standard @ A), b=standard @ self._state.b, cones=cones)
        return scaled, self._scaling.columns * self._scaling.length

    @np.errstate(all="ignore")  # what overflows fails verification
    def _find_sizes(
        self, form: ConicForm, objective: Objective, centre: Array, may_shift: bool = True
    ) -> None:
        state, scaling = self._state, self._scaling
        sizes = natural_sizes(form, objective, centre, state.batches, state.s[form.cones.linear :])
        scaling.length, scaling.sizes[:], scaling.root[:], scaling.magnitudes[:], self._least = (
            sizes
        )
        self._verifier.relate_sizes(sizes)
        x, self._origin = centre[: form.visible], None
        if may_shift and norm(x) > tol.DRIFT * sizes.length * np.sqrt(len(x)):
            self._origin = np.append(x - sizes.length, np.zeros(len(centre) - len(x)))
            x, self._least = x[:0], sizes.length
        self._expected = max(peak(x), self._least, sizes.length)
        may_shrink = self._least < self._expected / tol.DRIFT
        # Along a direction without curvature, growth more likely means running off without end.
        state.most_reach = (
            self._expected / sizes.length * tol.DRIFT**2 if not objective.singular else np.inf
        )
        state.least_reach = may_shrink * self._expected / sizes.length / tol.DRIFT**2
