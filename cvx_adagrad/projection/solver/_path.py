"""An interior-point method, for the problems that defeat Newton's method under every scaling.

It is slow, but needs no scale: each step is measured against the iterate's own slacks and
multipliers. So units, loose limits, a far origin and uneven weights only cost it some more steps.
docs/solver.md derives it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._arrays import EPS, Array, peak
from .. import _tolerances as tol
from .._form import ConicForm
from .._objective import Answer, Objective
from ._certificates import check_empty, check_unbounded
from ._direct import Direct, Magnitudes
from ._state import Newton

ROUTE = "interior point"


class _Iterate(NamedTuple):
    """An iterate, or a step."""

    u: Array
    s: Array
    z: Array

    def plus(self, step: "_Iterate", length: float = 1.0) -> "_Iterate":
        return _Iterate(
            self.u + length * step.u, self.s + length * step.s, self.z + length * step.z
        )


class Path:
    """Follows the points where s z = mu^2 and the residuals are a share of their first values."""

    def __init__(
        self,
        state: Newton,
        form: ConicForm,
        objective: Objective,
        u: Array,
        sizes: Array,
        room: float,
    ) -> None:
        self._state, self._form, self._objective = state, form, objective
        self._direct, cones, hidden = Direct(state, form), form.cones, np.zeros(len(u))
        self._bounds, self._curved = (
            slice(cones.equalities, cones.linear),
            slice(cones.linear, None),
        )
        self._y = np.append(objective.y, hidden[form.visible :])
        self._cost = np.append(objective.cost, hidden[len(objective.cost) :])
        self._P = objective.hessian(len(u))
        self._absolute_P, self._absolute_A = self._P.magnitudes(), form.A.magnitudes()

        # Start deep inside both cones, with room for any solution of about these sizes.
        self._first_sizes = sizes = room * sizes
        slack, self._room = form.b - form.A.dot(u), room
        terms = self._absolute_A.dot(sizes) + abs(slack)
        self._vacuous = (terms == 0) & (np.arange(len(terms)) < cones.linear)  # such as 0 = 0
        terms += self._vacuous
        terms[self._curved] = state.balance(terms[self._curved])
        forces = self._absolute_P.dot(sizes + abs(u - self._y)) + abs(self._cost)
        self._first_mu = self._mu = float(np.sqrt(tol.FIRST_PUSH * peak(sizes * forces)))
        s, z = state.centred(slack / terms, 0 * slack, tol.DEPTH)
        z[: cones.equalities] = 0
        self._first = _Iterate(u, s * terms, z / terms * (self._mu / tol.DEPTH) ** 2)
        self._point = self._centre = self._first
        self._share, self._odds = 1.0, 1.0  # of the residuals that is left; of the last step
        self._marks = (self._mu, u), (self._mu, u)  # from two earlier steps, far apart in mu

    @property
    def x(self) -> Array:
        return self._point.u[: self._form.visible]

    def answers(self, verbose: bool) -> Iterator[Answer]:
        """Candidates, from ever closer to the end.

        Raises
        ------
        EmptySetError, UnboundedSetError
        """
        settled, streak = 0.0, 0  # the fade from which on the steps have been short, and how many
        fades = []
        for count in range(tol.PATH_STEPS):
            before = self._point.u
            with np.errstate(all="ignore"):
                if not self._linearize():
                    return
                if count % tol.RESMOOTHING == 0:
                    self._check_certificates()
                self._advance()
                fade, answer = self._mu / self._first_mu, self._answer(before)
            if verbose:
                figures = (self._share, fade, answer.step, self._odds)
                print(f"{count + 1:<16}" + "".join(f"{figure:10.1e}" for figure in figures))
            settled, streak = (settled or fade, streak + 1) if answer.step < tol.SETTLED else (0, 0)
            if fade < tol.NEAR and (fade < tol.SHORT_STEP * settled or streak > tol.PATIENCE):
                yield from self._unmoved(answer)
                yield answer
            fades.append(fade)
            crawling = count > tol.PATH_STEPS / 3 and fade > fades[-3 * tol.PATIENCE] / tol.DRIFT
            if not fade > 1 / tol.DISPARITY or crawling:
                return

    def _answer(self, before: Array) -> Answer:
        """The iterate, with zeros for what is tiny and still shrinks with mu."""
        (u, s, z), y, sizes = self._point, self._objective.y, self._sizes.variables
        if self._mu < self._marks[1][0] / tol.DRIFT:
            self._marks = self._marks[1], (self._mu, u)
        least = np.minimum(tol.CONVERGED * self._first_sizes, abs(self._marks[0][1]) / 3)
        u = np.where(abs(u) > least, u, 0.0)
        if self._objective.singular:  # then x need not settle, but the objective must
            return Answer(u, z, ROUTE, float(abs(s @ z) / (self._own_terms @ sizes)))
        return Answer(u, z, ROUTE, peak(((u - before) * (u != 0) / sizes)[: len(y)]))

    def _unmoved(self, answer: Answer) -> Iterator[Answer]:
        """y itself, if x is near it. With an endless step, it passes only as an exact member."""
        y, x = self._objective.y, answer.u[: self._form.visible]
        if (
            not self._cost.any()
            and (abs(x - y) <= tol.SETTLED * self._sizes.variables[: len(y)]).all()
        ):
            yield Answer(np.append(y, answer.u[len(y) :]), 0 * answer.z, ROUTE, np.inf, moved=False)

    def _linearize(self) -> bool:
        """Scale each block so that its s and z are alike, and factor the system there."""
        state, A, cones, curved = self._state, self._form.A, self._form.cones, self._curved
        (u, s, z), mu, equalities = self._point, self._mu, slice(cones.equalities)
        floor = self._first_sizes * (mu / self._first_mu)
        gap_terms = abs(self._form.b) + self._absolute_A.dot(abs(u))
        own_terms = self._absolute_P.dot(abs(u) + abs(self._y)) + abs(self._cost)
        self._own_terms = own_terms
        slacks = gap_terms + self._absolute_A.dot(floor) + abs(s) + self._vacuous + tol.TINY
        multipliers, scales = np.maximum(abs(z), mu * mu / slacks), np.ones(len(s))
        scales[self._bounds] = np.sqrt(s / z)[self._bounds]
        if cones.curved:
            scales[curved] = self._balanced(slacks)
            pushes = cones.block_peaks(self._centre.z * scales)[curved]
            multipliers[curved] = pushes / scales[curved]
            slacks[curved] += scales[curved]
            scales[curved] /= np.sqrt(pushes)
        forces = (
            own_terms + self._absolute_P.dot(floor) + self._absolute_A.transpose_dot(multipliers)
        )
        forces += tol.TINY
        # Each side also has the least size at which it would matter to the other.
        telling = 1 / (A._replace(value=A.value / forces[A.column]).row_peaks() + tol.TINY)
        multipliers[equalities] = np.maximum(multipliers, telling)[equalities]
        telling = 1 / (A._replace(value=A.value / slacks[A.row]).column_peaks() + tol.TINY)
        variables = np.maximum(abs(u), np.minimum(telling, self._first_sizes))
        self._scales = scales
        self._sizes = Magnitudes(variables, forces, slacks / scales, multipliers * scales)

        # Residuals within their rounding are left alone, as dependent rows would amplify them.
        force = self._P.dot(u - self._y) + self._cost + A.transpose_dot(z)
        self._force = _shrunk(force, own_terms + self._absolute_A.transpose_dot(abs(z)))
        self._gap = _shrunk(A.dot(u) + s - self._form.b, gap_terms)
        self._centre = self._centred(self._point, mu)
        state.linearize()
        state.system.weights[self._bounds] = 1.0
        primal = np.full(len(u), tol.PATH_REGULARIZATION)
        return self._direct.factor(
            self._P,
            A.value / scales[A.row],
            tol.UNIT_MU,
            self._sizes,
            tol.PATH_REGULARIZATION,
            primal,
        )

    def _balanced(self, terms: Array) -> Array:
        """Magnitudes for the curved rows, under which neither s nor z loses digits that it has."""
        _, s, z = self._centre
        cones, curved, magnitudes = self._form.cones, self._curved, abs(s) + tol.GAP * terms
        magnitudes[curved] = self._state.balance(magnitudes[curved])
        wanted = cones.block_peaks(z * magnitudes) / (abs(z) + tol.TINY)
        even = np.minimum(np.sqrt(wanted * magnitudes), self._first.s / self._room)  # for s = z = 0
        wanted = tol.FLOOR * np.minimum(wanted, np.maximum(terms, even)) * cones.nonnegative()
        return self._state.balance(np.maximum(magnitudes, wanted)[curved])

    def _advance(self) -> None:
        """The longest step whose end, after some corrections, is near the path."""
        point, mu, first, none = self._point, self._mu, self._first, 0 * self._point.s
        centring = self._correction(point, self._centre, mu)
        feasible = self._solve(self._force, self._gap, none, none)
        pull = self._centre.z.copy()
        pull[self._bounds] = mu * mu / point.s[self._bounds]
        falling = self._solve(0 * self._force, none, none, -pull)
        # If the start was too small, mu has to lag behind the residuals, as it would in the
        # homogeneous embedding.
        growth = (first.s @ point.z + first.z @ point.s) / (2 * first.s @ first.z + tol.TINY)
        lag = min(max(self._share * float(growth) * (self._first_mu / mu) ** 2, 1.0), tol.LAG)

        odds = min(tol.ODDS_FACTOR * self._odds, tol.LONGEST_ODDS)
        for _ in range(tol.PATH_BACKTRACKS):
            kept = 1 / (1 + odds)
            trial = point.plus(centring).plus(feasible, 1 - kept).plus(falling, 1 - kept * lag)
            if self._settle(trial, mu * np.sqrt(kept * lag)):
                self._share, self._odds = self._share * kept, odds
                return
            odds, lag = odds / 3, np.sqrt(lag)
        # The centred pair is on some path, with residuals that are a little different.
        self._odds = max(odds, self._odds / tol.ODDS_FACTOR)
        if not self._settle(point.plus(centring, 0.5), mu):
            self._point = self._centre

    def _settle(self, trial: _Iterate, mu: float) -> bool:
        """Take the trial, if corrections with the same factors bring it near the path."""
        for corrections in (1, 0):
            centre = self._centred(trial, mu)
            if self._is_near(trial, centre, mu):
                self._point, self._centre, self._mu = trial, centre, mu
                return True
            if corrections:
                trial = trial.plus(self._correction(trial, centre, mu, wide=True))
        return False

    def _centred(self, point: _Iterate, mu: float) -> _Iterate:
        s, z = self._state.centred(point.s / self._scales, point.z * self._scales, mu)
        z[: self._form.cones.equalities] = point.z[: self._form.cones.equalities]
        return _Iterate(point.u, s * self._scales, z / self._scales)

    def _correction(
        self, point: _Iterate, centre: _Iterate, mu: float, wide: bool = False
    ) -> _Iterate:
        """Newton's step to the centre. If `wide`, inequalities go only part way (Gondzio)."""
        bounds, excess, shortfall = self._bounds, point.s - centre.s, centre.z - point.z
        products = point.s[bounds] * point.z[bounds] / (mu * mu)
        change = np.clip(np.clip(products, 0.5, 4) - products, -4, None) if wide else 1 - products
        excess[bounds], shortfall[bounds] = 0, change * mu * mu / self._point.s[bounds]
        return self._solve(0 * self._force, 0 * excess, excess, shortfall)

    def _solve(self, force: Array, gap: Array, excess: Array, push: Array) -> _Iterate:
        """The step that removes force and gap, with dz = push - M (ds + excess)."""
        A, scales, bounds = self._form.A, self._scales, self._bounds
        push[: self._form.cones.equalities] = 0
        du, dz, give = self._direct.solve(force + A.transpose_dot(push), (gap - excess) / scales)
        du, dz = du[: len(force)], dz[: len(gap)]
        ds = give[: len(gap)] * scales - gap - A.dot(du)
        ds[: bounds.start], ds[bounds] = 0, -(dz * scales)[bounds]  # which keeps a tiny s's digits
        return _Iterate(du, ds, push + dz / scales)

    def _is_near(self, point: _Iterate, centre: _Iterate, mu: float) -> bool:
        """Whether s and z are within a factor of the centred pair, in the order of their cones."""
        bounds, cones = self._bounds, self._form.cones
        s, z = point.s[bounds], point.z[bounds]
        if not ((s > 0).all() and (s * z >= tol.NEIGHBOURHOOD**2 * mu * mu).all()):
            return False
        sides = (
            (point.s / self._scales, centre.s / self._scales, self._sizes.slacks, False),
            (point.z * self._scales, centre.z * self._scales, self._sizes.multipliers, True),
        )
        return not cones.curved or all(
            self._state.holds(difference, tol.CONVERGED / 2 * cones.block_peaks(terms), cones, dual)
            for ours, centred, terms, dual in sides
            for difference in (
                ours - tol.NEIGHBOURHOOD * centred,
                centred - tol.NEIGHBOURHOOD * ours,
            )
        )

    def _check_certificates(self) -> None:
        """Without a solution, the multipliers or the variables run off along one."""
        form, point = self._form, self._point
        near = abs(self._first.u) + self._first_sizes / self._room
        check_empty(form, near, point.z, self._sizes.multipliers / self._scales)
        if self._objective.metric is None:
            check_unbounded(
                self._state, form, self._cost, point.u - self._first.u, self._first_sizes
            )


def _shrunk(residual: Array, terms: Array) -> Array:
    return residual - np.clip(residual, -2 * EPS * terms, 2 * EPS * terms)
