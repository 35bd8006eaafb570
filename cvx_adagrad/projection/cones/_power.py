"""Power cones, of any dimension."""

import math
from typing import Any

import clarabel
import numpy as np
import scipy.sparse as sp

from ..._arrays import EPS, Array, Indices, Matrix
from ..._loops import largest
from ..._native import Callback, jit
from .. import _tolerances as tol
from ._cone import Batch, Cone, Orthant, balance_by_exponents
from ._smoothing import THREE_DIRECTIONS, next_guess, set_pair, smooth_parts, start_searches

_FLAT = 1e-100  # a height that stands for zero
_LEAST_LOG = -700.0  # of a positive float


@Callback
def _split(batch: Batch, mu: float) -> None:
    """The proximal map of -mu^2 log(g^2 - w^2), for g = prod x_i^alpha_i (after Hien, 2015).

    For one number tau = 2 mu^2 + exp(theta), each x_i solves x_i (x_i - v_i) = alpha_i tau, and the
    height of v splits in the ratio of g to cut = tau / g. The equation for theta says that it is
    (g + cut) sqrt(exp(theta) / tau), whose logarithm rises with slopes between 0 and 1.
    """
    v, s, z, state, alpha = batch.v, batch.s, batch.z, batch.state, batch.parameters
    count, product = alpha.shape[1], mu * mu
    pending = start_searches(batch, _LEAST_LOG, -_LEAST_LOG)
    for sweep in range(tol.ROOT_STEPS):
        unfinished, pending = pending, 0
        for r in range(unfinished):
            k = batch.pending[r]
            height, theta = max(abs(v[k, count]), _FLAT), state[k, 0]
            excess = math.exp(theta)
            tau, log_mean, share = excess + 2 * product, 0.0, 0.0
            for i in range(count):
                x, multiplier = smooth_parts(v[k, i], alpha[k, i] * tau)
                s[k, i], z[k, i] = x, multiplier
                log_mean += alpha[k, i] * math.log(x)
                share += alpha[k, i] * multiplier / (x + multiplier)
            g = math.exp(log_mean)
            cut = tau / g
            value = math.log((g + cut) * math.sqrt(excess / tau) / height)
            if abs(value) > 2 * EPS * (2 + abs(log_mean)) + tol.ROOT * min(mu, 1.0):
                slope = (excess * (g * share + cut * (1 - share)) / (g + cut) + product) / tau
                if sweep == 0:  # the height is at least 2 exp(theta / 2)
                    batch.searches[k, 1] = 2 * math.log(height)
                guess = next_guess(batch.searches[k], theta, value, -value / slope)
                if (
                    abs(guess - theta) > 2 * EPS * max(abs(theta), 1.0)
                    and sweep < tol.ROOT_STEPS - 1
                ):
                    state[k, 0], batch.pending[pending] = guess, k
                    pending += 1
                    continue
            s[k, count], z[k, count] = v[k, count] * g / (g + cut), -v[k, count] * cut / (g + cut)
            state[k, 0], state[k, 1], state[k, 2] = theta if theta > _LEAST_LOG else 0.0, g, cut
        if not pending:
            return


@jit
def _normals(batch: Batch, k: int, mu: float) -> tuple[float, float, float]:
    """The barrier's Hessian has the normals (dg, +-dw), which may be nearly parallel.

    Returns them as the direction dg + tilt dw and its weight, and the weight of dw.
    """
    g, cut, w = batch.state[k, 1], batch.state[k, 2], batch.s[k, batch.s.shape[1] - 1]
    near, far = (cut * (g + abs(w)) / (2 * mu * g)) ** 2, (mu / (g + abs(w))) ** 2
    return -math.copysign((near - far) / (near + far), w), near + far, 4 / (1 / near + 1 / far)


@Callback
def _linearize(batch: Batch, mu: float) -> None:
    """The Hessian's other term, tau times the variance of dx_i / x_i, as a minimum of squares."""
    s, q, weights, alpha = batch.s, batch.directions, batch.weights, batch.parameters
    count = alpha.shape[1]
    for k in range(len(s)):
        tilt, weight, weights[k, count + 1] = _normals(batch, k, mu)
        squares, unit = tilt * tilt, largest(s[k, :count])
        for i in range(count):
            q[k, 2 * i + 1], weights[k, i] = -s[k, i] / unit, batch.z[k, i] / s[k, i]
            q[k, 2 * count + i] = alpha[k, i] * batch.state[k, 1] / s[k, i]
            squares += q[k, 2 * count + i] ** 2
        q[k, 3 * count], weights[k, count], batch.extra[k, 0] = tilt, weight * squares, unit
        for i in range(2 * count, 3 * count + 1):
            q[k, i] /= math.sqrt(squares)


@Callback
def _linearize_three(batch: Batch, mu: float) -> None:
    """With two factors the variance is one direction."""
    s, alpha = batch.s, batch.parameters
    for k in range(len(s)):
        tilt, weight, batch.weights[k, 2] = _normals(batch, k, mu)
        g, cut = batch.state[k, 1], batch.state[k, 2]
        first, second, curvature = g / s[k, 0], g / s[k, 1], cut / g * alpha[k, 0] * alpha[k, 1]
        normal = (alpha[k, 0] * first, alpha[k, 1] * second, tilt)
        set_pair(batch, k, weight, normal, curvature, (first, -second, 0.0))


class Power(Cone):
    """{(x, w): prod x_i^alpha_i >= |w|, x >= 0}, with one row of `alpha` for each block."""

    split, balance = _split, balance_by_exponents
    state_size, homogeneous = 3, False

    def __init__(self, alpha: Array) -> None:
        super().__init__(len(alpha), alpha.shape[1] + 1)
        self.parameters, self.has_extra_variable = alpha, self.dim > 3
        self.linearize = _linearize if self.dim > 3 else _linearize_three

    def pattern(self) -> tuple[Indices, Indices]:
        if self.dim == 3:
            return THREE_DIRECTIONS
        each, dim = np.arange(self.dim - 1), self.dim
        pairs = np.column_stack([each, np.full(dim - 1, dim)]).ravel()
        directions = np.concatenate([each.repeat(2), np.full(dim, dim - 1), [dim]])
        return directions, np.concatenate([pairs, np.arange(dim), [dim - 1]])

    def loosening(self) -> Array:
        return np.append(np.ones(self.dim - 1), 0.0)

    def dual(self) -> tuple[Cone, Matrix]:
        return self, sp.diags_array(np.c_[1 / self.parameters, np.ones(self.count)].ravel())

    def for_clarabel(self) -> list[Any]:
        if self.dim == 3:
            return [clarabel.PowerConeT(first) for first in self.parameters[:, 0]]
        # Clarabel adds the exponents from the left, and wants 1 to within a few roundings.
        exponents = ([*row[:-1], 1 - row[:-1].cumsum()[-1]] for row in self.parameters)
        return [clarabel.GenPowerConeT(alpha, 1) for alpha in exponents]

    def face(self, s: Array, z: Array, noise: float) -> tuple[Array, Cone | Orthant]:
        if abs(z[-1]) <= noise:
            free = np.flatnonzero(z[:-1] <= noise)
            return np.eye(self.dim)[free], Orthant(len(free))
        return super().face(s, z, noise)

    def opposite(self, z: Array) -> Array:
        (alpha,) = self.parameters
        return np.append(alpha / z[:-1], -np.sign(z[-1]) * np.prod((alpha / z[:-1]) ** alpha))
