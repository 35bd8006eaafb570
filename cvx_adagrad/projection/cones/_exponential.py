"""The exponential cone."""

import math
from typing import Any

import clarabel
import numpy as np
import scipy.sparse as sp

from ..._arrays import EPS, Array, Indices, Mask, Matrix
from ..._native import Callback
from .. import _tolerances as tol
from ._cone import Batch, Cone, Orthant
from ._smoothing import THREE_DIRECTIONS, next_guess, set_pair, smooth_parts, start_searches

_FLAT = 1e18  # a ratio past which the boundary is flat to rounding
_LEAST_LOG = -230.0  # of s3 / s2, whose square times mu^2 must not underflow
_STEEP = 1e-6  # below this s3 / s2, rounding in the ratio would swamp the multiplier
_HEADROOM = 2.0  # puts the ratio a little below 0, where Newton's method does best on entropies
_USUAL_LOG = 20.0  # s1 is s2 times a logarithm, so it is usually within this factor of it


@Callback
def _split(batch: Batch, mu: float) -> None:
    """The proximal map of -mu^2 (log psi + log s3), for psi = s2 p - s1 and p = log(s3 / s2).

    There z = lam (-1, p - 1, s2 / s3) + (0, 0, mu^2 / s3), with lam psi = mu^2. Given p, that fixes
    lam, s2 and s3 in closed form, and s3 / s2 = exp(p) is the equation left for p.

    All this is in sheared coordinates (see `join`), in which the shift is 0.
    """
    v, s, z, state, product = batch.v, batch.s, batch.z, batch.state, mu * mu
    searches, pending = batch.searches, start_searches(batch, -1e4, _FLAT**3)
    for sweep in range(tol.ROOT_STEPS):
        count, pending = pending, 0
        for r in range(count):
            k = batch.pending[r]
            v1, v2, v3, shift, p = v[k, 0], v[k, 1], v[k, 2], batch.parameters[k, 0], state[k, 0]
            n = p * p - p + 1
            psi, scaled_lam = smooth_parts(v2 * p - v1, product * n)
            lam = scaled_lam / n
            lam_slope = -lam * (v2 + (2 * p - 1) * lam) / (psi + scaled_lam)
            s2 = v2 + lam * (p - 1) if scaled_lam < psi else (v2 + (v1 + psi) * (p - 1)) / n
            s2_slope, rising = lam + lam_slope * (p - 1), p > 0
            e = math.exp(-abs(p))
            # Each side is scaled so that it cannot overflow, and is nearly linear far out.
            if rising:
                s3, barrier = smooth_parts(v3 + lam * e, product)
                value = s2 - e * s3
                slope = s2_slope + e * s3 * (1 - e * (lam_slope - lam) / (s3 + barrier))
                slope += value * max(2 * p - 1, 0.0) / n
            else:
                s3, barrier = smooth_parts(v3 * e + lam, product * e * e)  # both times e
                value = s2 * e * e - s3
                slope = (s2_slope + 2 * s2) * e * e - s3 * (1 + (lam_slope - lam) / (s3 + barrier))
            step = -value / slope if slope > 0 else math.inf
            if abs(step) > 4 * EPS * max(abs(p), 1.0) + tol.ROOT * min(mu, 1.0):
                guess = min(max(next_guess(searches[k], p, value, step), _LEAST_LOG), _FLAT)
                if abs(guess - p) > 2 * EPS * max(abs(p), 1.0) and sweep < tol.ROOT_STEPS - 1:
                    state[k, 0], batch.pending[pending] = guess, k
                    pending += 1
                    continue
            if rising:
                s2, z3, inverse = e * s3, lam * e + barrier, e
            else:
                s2, inverse = max(s2, tol.SMOOTHING_FLOOR * product), 1 / e
                s3 = s2 * e
                z3 = s3 - v3
                if z3 < _STEEP * s3:  # the difference has lost the digits that the formula has
                    formula = (lam + barrier) * inverse
                    z3 = min(max(formula, z3 - 8 * EPS * s3), max(z3, 0.0) + 8 * EPS * s3)
                elif e < _STEEP and z3 * s3 > 2 * product:
                    lam = e * (z3 - product / s3)
                    psi = product / lam
            s[k, 0], s[k, 1], s[k, 2] = v1 - lam - shift * s2, s2, s3
            z[k, 0], z[k, 1], z[k, 2] = -lam, lam * (p - 1 - shift), z3
            state[k, 0] = p if abs(p) <= _FLAT else 0.0
            state[k, 1] = lam / psi
            state[k, 2] = inverse
        if not pending:
            return


@Callback
def _linearize(batch: Batch, mu: float) -> None:
    """The barrier's Hessian: the normal, the curvature of psi, and the bound on s3."""
    s, state = batch.s, batch.state
    for k in range(len(s)):
        p, inverse = state[k, 0] - batch.parameters[k, 0], state[k, 2]
        curvature = -batch.z[k, 0] / (s[k, 1] + tol.SMOOTHING_FLOOR**2)
        set_pair(batch, k, state[k, 1], (-1.0, p - 1, inverse), curvature, (0.0, 1.0, -inverse))
        batch.weights[k, 2] = (mu / s[k, 2]) ** 2


@Callback
def _balance(batch: Batch, mu: float) -> None:
    """s3 may have a scale of its own, which the shift makes up for."""
    m = batch.s
    for k in range(len(m)):
        common = max(m[k, 1], m[k, 0] / _USUAL_LOG)
        if common == 0:
            common = max(m[k, 2], tol.TINY)
        m[k, 2] = _HEADROOM * (m[k, 2] or common)
        m[k, 0] = m[k, 1] = common
        batch.parameters[k, 0] = math.log(common / m[k, 2])


class Exponential(Cone):
    """The closure of {s: s2 exp(s1 / s2 + shift) <= s3, s2 > 0}. The shift is 0 until scaled."""

    split, linearize, balance = _split, _linearize, _balance
    state_size, homogeneous, sheared = 3, False, True

    def __init__(self, count: int) -> None:
        super().__init__(count, 3)
        self.parameters = np.zeros((count, 1))

    def pattern(self) -> tuple[Indices, Indices]:
        return THREE_DIRECTIONS

    def loosening(self) -> Array:
        return np.array([-1.0, 0.0, 1.0])

    def nonnegative(self) -> Mask:
        return np.array([False, True, True])

    def envelope(self) -> tuple[Indices, Indices, Array]:
        return np.array([0]), np.array([[1]]), np.ones((self.count, 1))  # but for a logarithm

    def interior(self) -> Array:
        return np.array([-1.0, 1.0, 1.0])

    def dual(self) -> tuple[Cone, Matrix]:
        return self, sp.kron(sp.eye_array(self.count), [[1.0, -1, 0], [-1, 0, 0], [0, 0, 1]])

    def mixing(self, parameters: Array) -> Array:
        return np.eye(2) + parameters[:, :, None] * np.eye(2, k=1)

    def for_clarabel(self) -> list[Any]:
        return [clarabel.ExponentialConeT()] * self.count

    def face(self, s: Array, z: Array, noise: float) -> tuple[Array, Cone | Orthant]:
        if max(-z[0], z[2]) <= noise:
            return np.array([[-1.0, 0.0, 0.0], [0.0, 0.0, 1.0]]), Orthant(2)
        if -z[0] <= noise and not s.any():
            return np.array([[-1.0, 0.0, 0.0]]), Orthant(1)
        return super().face(s, z, noise)

    def opposite(self, z: Array) -> Array:
        return np.array([1 - z[1] / z[0], 1.0, np.exp(1 - z[1] / z[0])])
