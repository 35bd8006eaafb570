"""Sets with a known boundary point and normal, from which exact projections follow.

If n is normal to K at p, then p + H^-1 n projects to p. Each family takes a random generator and a
scale s, and states the set in the way a user would at that scale. p and n are for s = 1.
"""

from typing import NamedTuple

import cvxpy as cp
import numpy as np

D = 6


class Case(NamedTuple):
    x: cp.Variable
    constraints: list
    p: np.ndarray
    n: np.ndarray


BOUNDED, UNBOUNDED = {}, {}


def bounded(family):
    return BOUNDED.setdefault(family.__name__, family)


def unbounded(family):
    return UNBOUNDED.setdefault(family.__name__, family)


def sparse_point(rng):
    p = rng.normal(size=D)
    p[rng.choice(D, 2, replace=False)] = 0
    return p


def l1_normal(rng, p):
    return np.where(p == 0, rng.uniform(-0.9, 0.9, p.shape), np.sign(p))


def simplex_face(rng):
    p = abs(sparse_point(rng))
    return p / p.sum(), rng.normal() - rng.random(D) * (p == 0)


def orthogonal(rng, k):
    return np.linalg.qr(rng.normal(size=(k, k)))[0]


@bounded
def box(rng, s):
    x, p = cp.Variable(D), np.clip(1.5 * rng.normal(size=D), -1, 1)
    p[0] = 1
    return Case(x, [cp.abs(x) <= s], p, np.trunc(p) * rng.random(D))


@bounded
def simplex(rng, s):
    x = cp.Variable(D, nonneg=True)
    return Case(x, [cp.sum(x) == s], *simplex_face(rng))


@bounded
def capped_simplex(rng, s):
    x, (p, n) = cp.Variable(D), simplex_face(rng)
    return Case(x, [x >= 0, x <= s * p.max(), cp.sum(x) == s], p, n + (p == p.max()))


@bounded
def polytope(rng, s):
    x, p, A = cp.Variable(D), rng.normal(size=D), rng.normal(size=(9, D))
    tight = np.arange(9) < 3
    b = A @ p + rng.random(9) * ~tight
    return Case(x, [A @ x <= s * b, cp.norm_inf(x) <= 6 * s], p, (rng.random(9) * tight) @ A)


@bounded
def redundant_rows(rng, s):
    x, p, A = cp.Variable(D), rng.normal(size=D), rng.normal(size=(2, D))
    A = np.vstack([A, 3 * A, A.sum(axis=0), np.zeros(D)])
    constraints = [A @ x <= s * (A @ p), A[[0, 2]] @ x == s * (A @ p)[[0, 2]], cp.abs(x) <= 6 * s]
    return Case(x, constraints, p, rng.random(6) @ A)


@bounded
def single_point(rng, s):
    x, p = cp.Variable(D), rng.normal(size=D)
    return Case(x, [cp.sum_squares(x - s * p) <= 0, cp.sum(x) <= 30 * s], p, rng.normal(size=D))


@bounded
def l1_ball(rng, s):
    x, p = cp.Variable(D), sparse_point(rng)
    return Case(x, [cp.norm1(x) <= s * abs(p).sum()], p, l1_normal(rng, p))


@bounded
def turnover(rng, s):
    x, (p, n), trade = cp.Variable(D), simplex_face(rng), sparse_point(rng)
    constraints = [x >= 0, cp.sum(x) == s, cp.norm1(x - s * (p - trade)) <= s * abs(trade).sum()]
    return Case(x, constraints, p, n + l1_normal(rng, trade))


@bounded
def top_k(rng, s):
    x, p = cp.Variable(D), rng.permutation([3.0, 2, 2, 2, 0.5, 0.3])
    return Case(x, [cp.sum_largest(x, 2) <= 5 * s, x >= 0], p, (p == 3) + (p == 2) / 3)


@bounded
def total_variation(rng, s):
    x, p = cp.Variable(D), rng.normal(size=D // 2).repeat(2)
    jumps = np.diff(p)
    n = l1_normal(rng, jumps) @ np.diff(np.eye(D), axis=0)
    return Case(x, [cp.tv(x) <= s * abs(jumps).sum(), cp.abs(x) <= 6 * s], p, n)


@bounded
def ball(rng, s):
    x, p, c = cp.Variable(D), rng.normal(size=D), rng.normal(size=D)
    return Case(x, [cp.norm(x - s * c) <= s * np.linalg.norm(p - c)], p, p - c)


@bounded
def ellipsoid(rng, s):
    x, p, L = cp.Variable(D), rng.normal(size=D), rng.normal(size=(2 * D, D))
    Q = L.T @ L
    return Case(x, [cp.quad_form(x, Q) <= s * s * (p @ Q @ p)], p, Q @ p)


@bounded
def cylinder(rng, s):
    x, p, L = cp.Variable(D), rng.normal(size=D), rng.normal(size=(2, D))
    constraints = [cp.norm(L @ x) <= s * np.linalg.norm(L @ p), cp.abs(x) <= 6 * s]
    return Case(x, constraints, p, L.T @ L @ p)


@bounded
def risk_limited_simplex(rng, s):
    x, (p, n), L = cp.Variable(D), simplex_face(rng), rng.normal(size=(D, D))
    risk = np.linalg.norm(L @ p)
    return Case(x, [x >= 0, cp.sum(x) == s, cp.norm(L @ x) <= s * risk], p, n + L.T @ L @ p / risk)


@bounded
def ball_intersection(rng, s):
    x, p, offsets = cp.Variable(D), rng.normal(size=D), rng.normal(size=(3, D))
    constraints = [cp.sum_squares(x - s * (p - v)) <= s * s * (v @ v) for v in offsets]
    return Case(x, constraints, p, rng.random(3) @ offsets)


@bounded
def entropy(rng, s):
    x, p = cp.Variable(D), rng.dirichlet(np.ones(D))
    constraints = [cp.sum(x) == s, cp.sum(cp.entr(x)) >= -s * p @ np.log(s * p)]
    return Case(x, constraints, p, np.log(p) + rng.normal())


@bounded
def relative_entropy(rng, s):
    x, (p, q) = cp.Variable(D), rng.dirichlet(np.ones(D), 2)
    constraints = [cp.sum(x) == s, cp.sum(cp.kl_div(x, s * q)) <= s * p @ np.log(p / q)]
    return Case(x, constraints, p, np.log(p / q) + rng.normal())


@bounded
def log_sum_exp(rng, s):
    x, p = cp.Variable(D), rng.normal(size=D)
    constraints = [cp.log_sum_exp(x / s) <= np.log(np.exp(p).sum()), x >= -6 * s]
    return Case(x, constraints, p, np.exp(p))


@bounded
def log_barrier(rng, s):
    x, p = cp.Variable(D), rng.uniform(0.2, 2, D)
    return Case(x, [cp.sum(cp.log(x)) >= np.log(s * p).sum(), x <= 3 * s], p, -1 / p)


def p_norm(rng, s, power):
    x, p = cp.Variable(D), rng.normal(size=D)
    n = np.sign(p) * abs(p) ** (power - 1)
    return Case(x, [cp.pnorm(x, power) <= s * np.linalg.norm(p, power)], p, n)


@bounded
def p_norm_rational(rng, s):
    return p_norm(rng, s, 3)


@bounded
def p_norm_irrational(rng, s):
    return p_norm(rng, s, np.sqrt(3))


@bounded
def power_sum(rng, s):
    x, p = cp.Variable(D), rng.uniform(0.2, 2, D)
    return Case(x, [cp.sum(cp.power(x, np.e)) <= ((s * p) ** np.e).sum()], p, p ** (np.e - 1))


def geometric_mean(rng, s, weights):
    x, p = cp.Variable(len(weights)), rng.uniform(0.2, 2, len(weights))
    level = np.prod(p ** (weights / weights.sum()))
    return Case(x, [cp.geo_mean(x, weights) >= s * level, x <= 3 * s], p, -weights / p)


@bounded
def geometric_mean_equal(rng, s):
    return geometric_mean(rng, s, np.ones(D))


@bounded
def geometric_mean_weighted(rng, s):
    return geometric_mean(rng, s, np.array([0.3141, 0.2718, 0.4141]))


@bounded
def huber(rng, s):
    x, p = cp.Variable(D), 1.5 * rng.normal(size=D)
    level = np.where(abs(p) < 1, p * p, 2 * abs(p) - 1).sum()
    return Case(x, [cp.sum(cp.huber(x, s)) <= s * s * level], p, np.clip(p, -1, 1))


@bounded
def group_lasso(rng, s):
    x, p = cp.Variable((3, 2)), rng.normal(size=(3, 2))
    n = p / np.linalg.norm(p, axis=1, keepdims=True)
    p[0], n[0] = 0, n[0] / 2
    return Case(x, [cp.sum(cp.norm(x, axis=1)) <= s * np.linalg.norm(p, axis=1).sum()], p, n)


def low_rank_pair(rng):
    U = orthogonal(rng, 4)
    return (U * [2, 0.5, 0, 0]) @ U.T, -(U * [0, 0, 1, 0.3]) @ U.T


@bounded
def spectraplex(rng, s):
    x, (p, n) = cp.Variable((4, 4), PSD=True), low_rank_pair(rng)
    return Case(x, [cp.trace(x) == 2.5 * s], p, n + rng.normal() * np.eye(4))


@bounded
def correlation_matrices(rng, s):
    x, V = cp.Variable((4, 4), symmetric=True), rng.normal(size=(4, 2))
    V /= np.linalg.norm(V, axis=1, keepdims=True)
    n = V @ np.linalg.pinv(V) - np.eye(4) + np.diag(rng.normal(size=4))
    return Case(x, [x >> 0, cp.diag(x) == s], V @ V.T, n)


@bounded
def spectral_ball(rng, s):
    x, U, V = cp.Variable((3, 4)), orthogonal(rng, 3), orthogonal(rng, 4)[:3]
    return Case(x, [cp.sigma_max(x) <= s], (U * [1, 1, 0.4]) @ V, (U * [1, 0.3, 0]) @ V)


@bounded
def nuclear_ball(rng, s):
    x, U, V = cp.Variable((3, 4)), orthogonal(rng, 3), orthogonal(rng, 4)[:3]
    return Case(x, [cp.normNuc(x) <= 3 * s], (U * [2, 1, 0]) @ V, (U * [1, 1, 0.4]) @ V)


@bounded
def log_determinant(rng, s):
    x, U, values = cp.Variable((3, 3), symmetric=True), orthogonal(rng, 3), rng.uniform(0.5, 2, 3)
    constraints = [cp.log_det(x) >= np.log(s * values).sum(), cp.trace(x) <= 7 * s]
    return Case(x, constraints, (U * values) @ U.T, -(U / values) @ U.T)


@unbounded
def psd_cone(rng, s):
    return Case(cp.Variable((4, 4), PSD=True), [], *low_rank_pair(rng))


@unbounded
def second_order_cone(rng, s):
    x, w = cp.Variable(D), rng.normal(size=D - 1)
    length = np.linalg.norm(w)
    return Case(x, [cp.SOC(x[0], x[1:])], np.append(length, w), np.append(-length, w))


@unbounded
def cone_apex(rng, s):
    x, w = cp.Variable(D), rng.normal(size=D - 1)
    return Case(x, [cp.norm(x[1:]) <= x[0]], np.zeros(D), np.append(-1.5 * np.linalg.norm(w), w))


@unbounded
def exponential_cone(rng, s):
    x, r = cp.Variable(3), rng.normal()
    p, n = np.array([r, 1, np.exp(r)]), np.array([1, 1 - r, -np.exp(-r)])
    return Case(x, [cp.ExpCone(x[0], x[1], x[2])], p, n)


@unbounded
def power_cone(rng, s):
    x, (a, b) = cp.Variable(3), rng.uniform(0.2, 2, 2)
    c = a**0.3 * b**0.7
    n = np.array([-0.3 * c / a, -0.7 * c / b, 1])
    return Case(x, [cp.PowCone3D(x[0], x[1], x[2], 0.3)], np.array([a, b, c]), n)


@unbounded
def paraboloid(rng, s):
    x, w = cp.Variable(D), rng.normal(size=D - 1)
    return Case(x, [cp.sum_squares(x[1:]) <= s * x[0]], np.append(w @ w, w), np.append(-1, 2 * w))


FAMILIES = BOUNDED | UNBOUNDED


def definite_problem(rng, case, kind, cond):
    """A metric H of the given condition number, and a y whose projection is the case's p."""
    size = case.p.size
    spectrum = rng.permutation(np.geomspace(1, 1 / cond, size))
    U = np.eye(size) if kind == "diagonal" else orthogonal(rng, size)
    move = U @ (case.n.ravel() @ U / spectrum)
    H = spectrum.reshape(case.p.shape) if kind == "diagonal" else (U * spectrum) @ U.T
    return case.p + (move / abs(move).max()).reshape(case.p.shape), H


def singular_problem(rng, case, kind):
    """The same for a singular H. Every minimiser keeps p's range part, so p is the nearest."""
    size = case.p.size
    spectrum = rng.permutation(rng.uniform(0.1, 1, size) * (np.arange(size) < size // 2))
    U = np.eye(size) if kind == "diagonal" else orthogonal(rng, size)
    move = U @ (case.n.ravel() @ U * (spectrum == 0))
    H = spectrum.reshape(case.p.shape) if kind == "diagonal" else (U * spectrum) @ U.T
    return case.p + move.reshape(case.p.shape), H


def exposed_problem(rng, case):
    """A singular H with the normal in its range, so that the objective stays positive.

    p is a minimiser, and as y differs from it within the range only, the nearest one.
    """
    size = case.p.size
    U = np.linalg.qr(np.column_stack([case.n.ravel(), rng.normal(size=(size, size // 3))]))[0]
    B = U @ orthogonal(rng, U.shape[1])
    spectrum = rng.uniform(0.1, 1, U.shape[1])
    move = B @ (case.n.ravel() @ B / spectrum)
    return case.p + (move / abs(move).max()).reshape(case.p.shape), (B * spectrum) @ B.T
