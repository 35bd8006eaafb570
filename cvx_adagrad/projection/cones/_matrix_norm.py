"""The cones of the spectral and the nuclear norm, which are each other's duals.

One SVD projects onto them, where their semidefinite form would have a variable for each entry of a
much larger matrix. The code is for the spectral cone. For the nuclear one, negate v and swap s
and z.

A block's state is its left and right singular vectors, then five vectors (see `_parts`), then the
bound and its multiplier.
"""

import math

import scipy.sparse as sp

from ..._arrays import EPS, Array, Matrix
from ..._lapack import PLAIN, THIN, TRANSPOSED, dgesdd, matmul
from ..._loops import axpy, fill
from ..._native import Callback, jit
from .. import _tolerances as tol
from ._cone import Batch, Cone, Orthant, balance_evenly
from ._smoothing import smooth_parts


@jit
def _parts(state: Array, m: int, n: int) -> tuple[Array, Array, Array, Array, Array, Array]:
    """Views of a block's state.

    They are the singular values, the multipliers and slacks of x <= bound and of x >= -bound, and
    the bound with its multiplier.
    """
    at = state[m * (m + n) :]
    return at[:m], at[m : 2 * m], at[2 * m : 3 * m], at[3 * m : 4 * m], at[4 * m :], at[5 * m :]


@Callback
def _split(batch: Batch, mu: float) -> None:
    """Clip the singular values at a bound, which is t plus all that is clipped."""
    m, work, product, sign = batch.side, batch.work, mu * mu, -1.0 if batch.variant else 1.0
    n = (batch.v.shape[1] - 1) // m
    for k in range(len(batch.v)):
        v, left = batch.v[k], batch.state[k]
        right, rest = left[m * m :], work[m * n + 8 * m :]
        values, over, over_slack, under, under_slack, ends = _parts(left, m, n)
        for i in range(m * n):
            work[i] = sign * v[1 + i]
        if dgesdd(THIN, n, m, work, n, values, right, n, left, m, rest, len(rest), work[m * n :]):
            fill(values, math.nan)
        # Up to smoothing, the level's equation is concave, so Newton converges from below.
        level = sign * v[0]
        for _ in range(tol.ROOT_STEPS):
            bound, multiplier = smooth_parts(level, product)
            excess, slope, terms = level - sign * v[0], 0.0, abs(level) + abs(v[0])
            for i in range(m):
                over[i], over_slack[i] = smooth_parts(values[i] - bound, product)
                under[i], under_slack[i] = smooth_parts(-values[i] - bound, product)
                excess -= over[i] + under[i]
                slope += over[i] / (over[i] + over_slack[i]) + under[i] / (
                    under[i] + under_slack[i]
                )
            step = -excess / (1 + slope * (bound / (bound + multiplier) if level < 0 else 1.0))
            if not abs(step) > 2 * EPS * (terms + values[0]):
                break
            level = 0.0 if level < -mu and level + step > 0 else level + step
        ends[0], ends[1] = bound, multiplier
        s, z = (batch.z[k], batch.s[k]) if batch.variant else (batch.s[k], batch.z[k])
        s[0], z[0] = bound, multiplier
        for i in range(m):
            z[0] += over[i] + under[i]
            for j in range(n):
                work[i * n + j] = (under[i] - over[i]) * right[i * n + j]
                rest[i * n + j] = (values[i] - over[i] + under[i]) * right[i * n + j]
        matmul(PLAIN, left, PLAIN, work, z[1:], m, m, n)
        matmul(PLAIN, left, PLAIN, rest, s[1:], m, m, n)


@jit
def _slope(a: float, a_rest: float, b: float, b_rest: float) -> float:
    return (a + b) / (a + b + a_rest + b_rest)


@Callback
def _multiply(batch: Batch, mu: float) -> None:
    """In the singular bases, the Jacobian scales symmetric, skew and outer parts of each entry."""
    m, work = batch.side, batch.work
    n = (batch.v.shape[1] - 1) // m
    turned, core, result = work[: m * n], work[m * n :], work[m * (m + n) : m * (m + 2 * n)]
    for k in range(len(batch.v)):
        vector, left = batch.vector[k], batch.state[k]
        right = left[m * m :]
        _, over, over_slack, under, under_slack, ends = _parts(left, m, n)
        matmul(TRANSPOSED, left, PLAIN, vector[1:], turned, m, m, n)
        matmul(PLAIN, turned, TRANSPOSED, right, core, m, n, m)
        rise, curvature = vector[0], 1 + ends[1] / ends[0]
        for i in range(m):
            above = over[i] / (over[i] + over_slack[i])
            below = under[i] / (under[i] + under_slack[i])
            rise, curvature = rise + (above - below) * core[i * m + i], curvature + above + below
        rise /= curvature
        zero, zero_rest = smooth_parts(-ends[0], mu * mu)  # for a singular value of 0
        outer = result
        for i in range(m):
            a, a_rest, b, b_rest = over[i], over_slack[i], under[i], under_slack[i]
            outer[i] = 1 - _slope(a, a_rest, zero, zero_rest) - _slope(b, b_rest, zero, zero_rest)
            for j in range(n):
                turned[i * n + j] *= outer[i]
            for j in range(i):
                c, c_rest, d, d_rest = over[j], over_slack[j], under[j], under_slack[j]
                upper, lower = core[j * m + i], core[i * m + j]
                even = 1 - _slope(a, a_rest, c, c_rest) - _slope(b, b_rest, d, d_rest)
                odd = 1 - _slope(a, a_rest, d, d_rest) - _slope(b, b_rest, c, c_rest)
                even, odd = even * (lower + upper) / 2, odd * (lower - upper) / 2
                core[i * m + j] = even + odd - outer[i] * lower
                core[j * m + i] = even - odd - outer[j] * upper
            above, below = a / (a + a_rest), b / (b + b_rest)
            core[i * m + i] *= 1 - above - below - outer[i]
            core[i * m + i] += (above - below) * rise
        matmul(PLAIN, core, PLAIN, right, result, m, m, n)
        axpy(1.0, result, turned)
        matmul(PLAIN, left, PLAIN, turned, result, m, m, n)
        vector[0] = vector[0] - rise if batch.variant else rise
        for i in range(m * n):
            vector[1 + i] = vector[1 + i] - result[i] if batch.variant else result[i]


class MatrixNorm(Cone):
    """{(t, X): the spectral or nuclear norm of X <= t}, for X of `shape`, no taller than wide."""

    split, multiply, balance = _split, _multiply, balance_evenly
    matrix_free = True

    def __init__(self, count: int, shape: tuple[int, int], nuclear: bool) -> None:
        m, n = shape
        super().__init__(count, 1 + m * n)
        self.side, self.variant = m, int(nuclear)
        self.state_size, self.work_size = m * (m + n + 5) + 2, 3 * m * n + 5 * m * m + 80 * (m + n)

    def dual(self) -> tuple[Cone, Matrix]:
        shape = (self.side, (self.dim - 1) // self.side)
        return MatrixNorm(self.count, shape, not self.variant), super().dual()[1]

    def face(self, s: Array, z: Array, noise: float) -> tuple[Matrix, Cone | Orthant]:
        """The apex, or else the whole cone, which holds every face."""
        return (sp.eye_array(self.dim, format="csr"), self) if z[1:].any() else self.apex()
