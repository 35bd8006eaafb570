"""Randomly composed sets and gradient streams.

Each piece is a CVXPY constraint that leaves room around a centre c, and a NumPy function that
measures its violation without any help from the library.
"""

import cvxpy as cp
import numpy as np
from scipy.special import entr, logsumexp


def bounded_by(rng, expression, function, c):
    """function(x) <= a level a little above its value at c."""
    level = function(c) + rng.uniform(0.05, 0.5) * max(abs(function(c)), 0.2)
    return [expression <= level], lambda p: (function(p) - level) / max(abs(level), 1)


def box(rng, x, c):
    lower, upper = c - rng.random(len(c)) / 2, c + rng.random(len(c)) / 2
    return [x >= lower, x <= upper], lambda p: max((lower - p).max(), (p - upper).max())


def simplex(rng, x, c):
    return [x >= 0, cp.sum(x) == 1], lambda p: max(-p.min(), abs(p.sum() - 1))


def l1_ball(rng, x, c):
    return bounded_by(rng, cp.norm1(x), lambda p: abs(p).sum(), c)


def ball(rng, x, c):
    centre = c + rng.normal(size=len(c)) / len(c)
    return bounded_by(rng, cp.norm(x - centre), lambda p: np.linalg.norm(p - centre), c)


def ellipsoid(rng, x, c):
    L = rng.normal(size=(len(c) + 2, len(c)))
    return bounded_by(rng, cp.sum_squares(L @ x), lambda p: np.square(L @ p).sum(), c)


def p_norm(rng, x, c):
    power = rng.choice([1.5, 3, np.e])
    return bounded_by(rng, cp.pnorm(x, power), lambda p: np.linalg.norm(p, power), c)


def huber(rng, x, c):
    def total(p):
        return np.where(abs(p) < 0.2, p * p, 0.4 * abs(p) - 0.04).sum()

    return bounded_by(rng, cp.sum(cp.huber(x, 0.2)), total, c)


def group_lasso(rng, x, c):
    groups = np.array_split(np.arange(len(c)), max(len(c) // 3, 2))
    expression = sum(cp.norm(x[group]) for group in groups)
    return bounded_by(rng, expression, lambda p: sum(np.linalg.norm(p[g]) for g in groups), c)


def entropy(rng, x, c):
    constraints, outside = simplex(rng, x, c)
    limit, excess = bounded_by(rng, -cp.sum(cp.entr(x)), lambda p: -entr(abs(p)).sum(), c)
    return constraints + limit, lambda p: max(outside(p), excess(p))


def rows(rng, x, c):
    A = rng.normal(size=(rng.integers(1, len(c) + 1), len(c)))
    b = A @ c + 0.3 * rng.random(len(A))
    return [A @ x <= b], lambda p: (A @ p - b).max()


def plane(rng, x, c):
    a = rng.normal(size=len(c))
    return [a @ x == a @ c], lambda p: abs(a @ (p - c))


def turnover(rng, x, c):
    return bounded_by(rng, cp.norm1(x - c), lambda p: abs(p - c).sum(), c)


def top_k(rng, x, c):
    return bounded_by(rng, cp.sum_largest(x, 2), lambda p: np.sort(p)[-2:].sum(), c)


def total_variation(rng, x, c):
    return bounded_by(rng, cp.tv(x), lambda p: abs(np.diff(p)).sum(), c)


def risk(rng, x, c):
    L = rng.normal(size=(rng.integers(2, len(c) + 1), len(c)))
    return bounded_by(rng, cp.norm(L @ x), lambda p: np.linalg.norm(L @ p), c)


def log_sum_exp(rng, x, c):
    return bounded_by(rng, cp.log_sum_exp(3 * x), lambda p: logsumexp(3 * p), c)


def eigenvalue(rng, x, c):
    M = rng.normal(size=(len(c), 3, 3))
    M += M.transpose(0, 2, 1)
    expression = cp.lambda_max(cp.reshape(x @ M.reshape(-1, 9), (3, 3), order="C"))
    return bounded_by(rng, expression, lambda p: np.linalg.eigvalsh(M.T @ p)[-1], c)


BODIES = [box, simplex, l1_ball, ball, ellipsoid, p_norm, huber, group_lasso, entropy]
CUTS = [rows, plane, turnover, top_k, total_variation, risk, log_sum_exp, eigenvalue, box, ball]


def random_set(rng, d):
    """A bounded body with up to two cuts: its name, variable, constraints and violation."""
    x, c = cp.Variable(d), rng.dirichlet(np.full(d, 3.0))
    makers = [rng.choice(BODIES), *rng.choice(CUTS, rng.integers(3), replace=False)]
    pieces = [make(rng, x, c) for make in makers]
    name = "+".join(make.__name__ for make in makers)
    constraints = [constraint for piece, _ in pieces for constraint in piece]
    return name, x, constraints, lambda p: max(violation(p) for _, violation in pieces)


STREAMS = ("dense", "sparse", "low-rank", "badly scaled")


def random_stream(rng, kind, rounds, d):
    G = rng.normal(size=(rounds, d)) + 0.5 * rng.normal(size=d)
    if kind == "sparse":
        G *= rng.random((rounds, d)) < rng.random(d) ** 2 / 2
    elif kind == "low-rank":
        G = G[:, :2] @ rng.normal(size=(2, d))
    elif kind == "badly scaled":
        G *= 10 ** rng.uniform(-6, 0, d) * 10 ** rng.uniform(-1, 1, (rounds, 1))
    return G * 10 ** rng.uniform(-8, 8)
