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


class InteriorPoint:
    """Follows the infeasible central path: s z = mu^2, with residuals a share of the first ones."""

    def __init__(
        self,
        state: Newton,
        form: ConicForm,
        objective: Objective,
        u: Array,
        sizes: Array,
        margin: float,
    ) -> None:
        self._state, self._form, self._objective = state, form, objective
        self._direct, cones, zeros = Direct(state, form), form.cones, np.zeros(len(u))
        self._bounds, self._curved = (
            slice(cones.equalities, cones.linear),
            slice(cones.linear, None),
        )
        self._y = np.append(objective.y, zeros[form.visible :])
        self._cost = np.append(objective.cost, zeros[len(objective.cost) :])
        self._P = objective.hessian(len(u))
        self._absolute_P, self._absolute_A = self._P.magnitudes(), form.A.magnitudes()

        # Start deep inside both cones, with a margin over any solution of about these sizes.
        self._first_sizes = sizes = margin * sizes
        slack, self._margin = form.b - form.A.dot(u), margin
        terms = self._absolute_A.dot(sizes) + abs(slack)
        self._vacuous = (terms == 0) & (np.arange(len(terms)) < cones.linear)  # such as 0 = 0
        terms += self._vacuous
        terms[self._curved] = state.balance(terms[self._curved])
        dual_terms = self._absolute_P.dot(sizes + abs(u - self._y)) + abs(self._cost)
        self._first_mu = self._mu = float(np.sqrt(tol.START_DUAL_MARGIN * peak(sizes * dual_terms)))
        s, z = state.centred(slack / terms, 0 * slack, tol.DEPTH)
        z[: cones.equalities] = 0
        self._first = _Iterate(u, s * terms, z / terms * (self._mu / tol.DEPTH) ** 2)
        self._point = self._centre = self._first
        self._share, self._odds = 1.0, 1.0  # the share of the residuals left; the last step's odds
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
        settled, streak = 0.0, 0  # mu_ratio when the steps became short, and their count since
        mu_ratios = []
        for count in range(tol.PATH_STEPS):
            before = self._point.u
            with np.errstate(all="ignore"):
                if not self._linearize():
                    return
                if count % tol.RESMOOTHING == 0:
                    self._check_certificates()
                self._advance()
                mu_ratio, answer = self._mu / self._first_mu, self._answer(before)
            if verbose:
                figures = (self._share, mu_ratio, answer.step, self._odds)
                print(f"{count + 1:<16}" + "".join(f"{figure:10.1e}" for figure in figures))
            settled, streak = (
                (settled or mu_ratio, streak + 1) if answer.step < tol.SETTLED else (0, 0)
            )
            if mu_ratio < tol.NEAR and (
                mu_ratio < tol.SHORT_STEP * settled or streak > tol.STALLED_STEPS
            ):
                yield from self._unmoved(answer)
                yield answer
            mu_ratios.append(mu_ratio)
            too_slow = (
                count > tol.PATH_STEPS / 3
                and mu_ratio > mu_ratios[-3 * tol.STALLED_STEPS] / tol.DRIFT
            )
            if not mu_ratio > 1 / tol.DISPARITY or too_slow:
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
        """Yield y if x is near it. Its step is infinite, so it passes only as an exact member."""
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
        primal_terms = abs(self._form.b) + self._absolute_A.dot(abs(u))
        own_terms = self._absolute_P.dot(abs(u) + abs(self._y)) + abs(self._cost)
        self._own_terms = own_terms
        slacks = primal_terms + self._absolute_A.dot(floor) + abs(s) + self._vacuous + tol.TINY
        multipliers, scales = np.maximum(abs(z), mu * mu / slacks), np.ones(len(s))
        scales[self._bounds] = np.sqrt(s / z)[self._bounds]
        if cones.curved:
            scales[curved] = self._balanced(slacks)
            z_peaks = cones.block_peaks(self._centre.z * scales)[curved]
            multipliers[curved] = z_peaks / scales[curved]
            slacks[curved] += scales[curved]
            scales[curved] /= np.sqrt(z_peaks)
        dual_terms = (
            own_terms + self._absolute_P.dot(floor) + self._absolute_A.transpose_dot(multipliers)
        )
        dual_terms += tol.TINY
        # Multipliers and variables count as at least the size at which they affect a residual.
        threshold = 1 / (A._replace(value=A.value / dual_terms[A.column]).row_peaks() + tol.TINY)
        multipliers[equalities] = np.maximum(multipliers, threshold)[equalities]
        threshold = 1 / (A._replace(value=A.value / slacks[A.row]).column_peaks() + tol.TINY)
        variables = np.maximum(abs(u), np.minimum(threshold, self._first_sizes))
        self._scales = scales
        self._sizes = Magnitudes(variables, dual_terms, slacks / scales, multipliers * scales)

        # Residuals within their rounding are left alone, as dependent rows would amplify them.
        dual_residual = self._P.dot(u - self._y) + self._cost + A.transpose_dot(z)
        self._dual_residual = _shrunk(
            dual_residual, own_terms + self._absolute_A.transpose_dot(abs(z))
        )
        self._primal_residual = _shrunk(A.dot(u) + s - self._form.b, primal_terms)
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
        """Scales for the curved rows that keep the cones, and lose no accuracy in s or z."""
        _, s, z = self._centre
        cones, curved, magnitudes = self._form.cones, self._curved, abs(s) + tol.GAP * terms
        magnitudes[curved] = self._state.balance(magnitudes[curved])
        wanted = cones.block_peaks(z * magnitudes) / (abs(z) + tol.TINY)
        even = np.minimum(
            np.sqrt(wanted * magnitudes), self._first.s / self._margin
        )  # for s = z = 0
        wanted = tol.FLOOR * np.minimum(wanted, np.maximum(terms, even)) * cones.nonnegative()
        return self._state.balance(np.maximum(magnitudes, wanted)[curved])

    def _advance(self) -> None:
        """Take the longest step that ends, after correction, in the neighbourhood of the path."""
        point, mu, first, none = self._point, self._mu, self._first, 0 * self._point.s
        centring = self._correction(point, self._centre, mu)
        feasible = self._solve(self._dual_residual, self._primal_residual, none, none)
        centred_z = self._centre.z.copy()
        centred_z[self._bounds] = mu * mu / point.s[self._bounds]
        lowering = self._solve(0 * self._dual_residual, none, none, -centred_z)
        # If the start was too small, mu has to lag behind the residuals, as it would in the
        # homogeneous embedding.
        growth = (first.s @ point.z + first.z @ point.s) / (2 * first.s @ first.z + tol.TINY)
        lag = min(max(self._share * float(growth) * (self._first_mu / mu) ** 2, 1.0), tol.LAG)

        odds = min(tol.ODDS_FACTOR * self._odds, tol.LONGEST_ODDS)
        for _ in range(tol.PATH_BACKTRACKS):
            kept = 1 / (1 + odds)
            trial = point.plus(centring).plus(feasible, 1 - kept).plus(lowering, 1 - kept * lag)
            if self._settle(trial, mu * np.sqrt(kept * lag)):
                self._share, self._odds = self._share * kept, odds
                return
            odds, lag = odds / 3, np.sqrt(lag)
        # Only recentre. Failing that, take the centred pair, which changes the residuals a little.
        self._odds = max(odds, self._odds / tol.ODDS_FACTOR)
        if not self._settle(point.plus(centring, 0.5), mu):
            self._point = self._centre

    def _settle(self, trial: _Iterate, mu: float) -> bool:
        """Accept the trial and return True if it is near the path after at most one correction."""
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
        """The centring step. If `wide`, products s z only move towards a range (Gondzio)."""
        bounds, excess, shortfall = self._bounds, point.s - centre.s, centre.z - point.z
        products = point.s[bounds] * point.z[bounds] / (mu * mu)
        change = np.clip(np.clip(products, 0.5, 4) - products, -4, None) if wide else 1 - products
        excess[bounds], shortfall[bounds] = 0, change * mu * mu / self._point.s[bounds]
        return self._solve(0 * self._dual_residual, 0 * excess, excess, shortfall)

    def _solve(
        self, dual_residual: Array, primal_residual: Array, excess: Array, dz_offset: Array
    ) -> _Iterate:
        """The step that removes both residuals, with dz = dz_offset - M (ds + excess)."""
        A, scales, bounds = self._form.A, self._scales, self._bounds
        dz_offset[: self._form.cones.equalities] = 0
        du, dz, slack_change = self._direct.solve(
            dual_residual + A.transpose_dot(dz_offset), (primal_residual - excess) / scales
        )
        du, dz = du[: len(dual_residual)], dz[: len(primal_residual)]
        ds = slack_change[: len(primal_residual)] * scales - primal_residual - A.dot(du)
        ds[: bounds.start], ds[bounds] = 0, -(dz * scales)[bounds]  # which keeps a tiny s's digits
        return _Iterate(du, ds, dz_offset + dz / scales)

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
        """If there is no solution, z or u diverges along a certificate. Raise if that is so."""
        form, point = self._form, self._point
        near = abs(self._first.u) + self._first_sizes / self._margin
        check_empty(form, near, point.z, self._sizes.multipliers / self._scales)
        if self._objective.metric is None:
            check_unbounded(
                self._state, form, self._cost, point.u - self._first.u, self._first_sizes
            )


def _shrunk(residual: Array, terms: Array) -> Array:
    """The residual, soft-thresholded by the rounding of its terms."""
    return residual - np.clip(residual, -2 * EPS * terms, 2 * EPS * terms)
