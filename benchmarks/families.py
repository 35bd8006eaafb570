"""Sets that users declare and that have no closed form, and the stream on which they are timed.

Each family gives a flat variable, a point of the set and the constraints.
"""

import cvxpy as cp
import numpy as np
import scipy.sparse as sp


def factor_model(rng, d, k=5):
    F = rng.normal(size=(d, k)) * 0.01 + np.r_[0.01, np.zeros(k - 1)]
    return F, rng.uniform(0.005, 0.02, d)


def cvar(rng, d):
    F, s = factor_model(rng, d)
    R = rng.standard_t(4, (4 * d, 5)) @ F.T + rng.normal(size=(4 * d, d)) * s
    x, u, k = cp.Variable(d), np.full(d, 1 / d), max(2, d // 5)
    return (
        x,
        u,
        [x >= 0, cp.sum(x) == 1, cp.sum_largest(-R @ x, k) <= 1.02 * np.sort(-R @ u)[-k:].sum()],
    )


def long_short(rng, d):
    F, s = factor_model(rng, d)
    x, u = cp.Variable(d), np.full(d, 1 / d)
    S = (rng.integers(5, size=d) == np.arange(5)[:, None]) * 1.0
    return (
        x,
        u,
        [
            cp.sum(x) == 1,
            cp.norm1(x) <= 1.3,
            cp.norm1(x - u) <= 0.9,
            cp.abs(S @ (x - u)) <= 0.05,
            cp.sum_squares(F.T @ (x - u)) + cp.sum_squares(cp.multiply(s, x - u))
            <= (0.015 / d**0.5) ** 2,
        ],
    )


def isotonic(rng, d):
    x = cp.Variable(d)
    return x, np.linspace(0, 1, d), [cp.diff(x) >= 0, x >= 0, x <= 1]


def tv_line(rng, d):
    x = cp.Variable(d)
    return x, np.repeat([0.0, 1, 0.3, 0.8], d // 4), [cp.tv(x) <= 2.5]


def tv_image(rng, n):
    x = cp.Variable(n * n)
    U = np.zeros((n, n))
    U[n // 4 : -n // 4, n // 4 : -n // 4] = 1
    return x, U.ravel(), [cp.tv(cp.reshape(x, (n, n), order="C")) <= 2.2 * n, x >= 0, x <= 1]


def groups(rng, d):
    x = cp.Variable(d)
    u = np.zeros(d)
    u[: d // 4] = 1
    return (
        x,
        u,
        [
            cp.sum(cp.norm(cp.reshape(x, (d // 4, 4), order="C"), 2, axis=1))
            <= 1.05 * 2 * np.ceil(d / 16)
        ],
    )


def birkhoff(rng, n):
    x = cp.Variable(n * n)
    X = cp.reshape(x, (n, n), order="C")
    return x, np.full(n * n, 1 / n), [x >= 0, cp.sum(X, 0) == 1, cp.sum(X, 1) == 1]


def robust_rows(rng, d):
    x = cp.Variable(d)
    return (
        x,
        np.zeros(d),
        [
            rng.normal(size=d) @ x + cp.norm(rng.normal(size=(4, d)) @ x) <= 0.3 * d**0.5
            for _ in range(d // 4)
        ]
        + [cp.abs(x) <= 1],
    )


def kl_ball(rng, d):
    x = cp.Variable(d)
    q = rng.dirichlet(np.full(d, 5.0))
    M = rng.normal(size=(3, d))
    return x, q, [cp.sum(x) == 1, cp.sum(cp.rel_entr(x, q)) <= 0.1, M @ x == M @ q]


def sum_of_logs(rng, d):
    x = cp.Variable(d)
    return x, np.ones(d), [cp.sum(cp.log(x)) >= -0.05 * d, cp.sum(x) <= d]


def huber(rng, d):
    x = cp.Variable(d)
    A = sp.random_array((d, d), density=3 / d, rng=rng) + sp.eye_array(d)
    return x, np.zeros(d), [cp.sum(cp.huber(A @ x, 0.3)) <= 0.1 * d]


def impact(rng, d):
    x = cp.Variable(d)
    return (
        x,
        np.zeros(d),
        [cp.sum(x) == 0, rng.uniform(0.5, 2, d) @ cp.power(cp.abs(x), 1.5) <= 0.3 * d],
    )


def nuclear(rng, n):
    x = cp.Variable(n * (n + 2))
    return x, np.zeros(x.size), [cp.normNuc(cp.reshape(x, (n, n + 2), order="C")) <= n]


def symmetric(n):
    i, j = np.triu_indices(n)
    k = np.arange(len(i))
    off = i != j
    E = sp.csr_array(
        (np.ones(len(k) + off.sum()), (np.r_[i * n + j, (j * n + i)[off]], np.r_[k, k[off]]))
    )
    x = cp.Variable(len(k))
    return x, cp.reshape(E @ x, (n, n), order="C"), (i == j) * 1.0


def correlation(rng, n):
    x, X, eye = symmetric(n)
    return x, eye, [X >> 0, cp.diag(X) == 1]


# The families below were written after the solver had been tuned on those above.


def drawdown(rng, d):
    F, s = factor_model(rng, d)
    wealth = np.cumsum(rng.normal(size=(3 * d, 5)) @ F.T + rng.normal(size=(3 * d, d)) * s, axis=0)
    x, u, peak = cp.Variable(d), np.full(d, 1 / d), cp.Variable(3 * d)
    worst = (np.maximum.accumulate(wealth @ u) - wealth @ u).max()
    limits = [peak >= wealth @ x, cp.diff(peak) >= 0, peak - wealth @ x <= 1.02 * worst]
    return x, u, [x >= 0, cp.sum(x) == 1, *limits]


def flow(rng, n):
    """Flows on the edges of an n x n grid, with capacities and a limit on congestion."""
    path = sp.diags_array([1.0, -1.0], offsets=[0, 1], shape=(n - 1, n))
    incidence = sp.vstack(
        [sp.kron(path, sp.eye_array(n)), sp.kron(sp.eye_array(n), path)]
    ).T.tocsr()
    x, u = cp.Variable(incidence.shape[1]), rng.uniform(0.2, 0.8, incidence.shape[1])
    return (
        x,
        u,
        [incidence @ x == incidence @ u, x >= 0, x <= 1, cp.norm(x) <= 1.05 * np.linalg.norm(u)],
    )


def convex_curve(rng, d):
    x, t = cp.Variable(d), np.linspace(-1, 1, d)
    return x, t * t, [cp.diff(x, 2) >= 0, cp.abs(cp.diff(x)) <= 6 / d, cp.abs(x) <= 2]


def logistic_limit(rng, d):
    """Classifiers whose loss on a protected group stays near that of a reference."""
    A, x, u = rng.normal(size=(2 * d, d)) / d**0.5, cp.Variable(d), rng.normal(size=d)
    A *= np.sign(A @ u + rng.normal(size=2 * d))[:, None]
    return x, u, [cp.sum(cp.logistic(-A @ x)) <= 1.02 * np.logaddexp(0, -A @ u).sum()]


def elastic_rows(rng, n):
    """A layer with an elastic-net limit on each row, and a limit on its largest column sum."""
    x = cp.Variable(2 * n * n)
    X = cp.reshape(x, (n, 2 * n), order="C")
    rows = cp.sum(cp.abs(X), axis=1) / n**0.5 + cp.norm(X, axis=1) <= n**0.5
    return x, np.zeros(x.size), [rows, cp.max(cp.sum(X, axis=0)) <= 0.3 * n**0.5]


def lyapunov(rng, n):
    x, P, eye = symmetric(n)
    A = rng.normal(size=(n, n)) / n**0.5
    A -= (np.linalg.eigvalsh(A + A.T)[-1] / 2 + 0.2) * np.eye(n)
    return (
        x,
        eye,
        [A.T @ P + P @ A << -0.3 * np.eye(n), P >> 0.5 * np.eye(n), cp.trace(P) <= 1.1 * n],
    )


def lipschitz(rng, n):
    x = cp.Variable(2 * n * n)
    return x, np.zeros(x.size), [cp.sigma_max(cp.reshape(x, (n, 2 * n), order="C")) <= 1, x >= -0.2]


def fair_shares(rng, d):
    x = cp.Variable(d)
    return (
        x,
        np.ones(d),
        [cp.sum(cp.sqrt(x)) >= 0.97 * d, cp.sum(x) <= d, cp.sum_smallest(x, d // 4) >= d / 8],
    )


# The small size is timed in both metrics, and the large one in the diagonal metric.
TUNED = {
    cvar: (20, 100), long_short: (20, 200), isotonic: (24, 1000), tv_line: (24, 1000),
    tv_image: (6, 24), groups: (32, 800), birkhoff: (5, 30), robust_rows: (20, 120),
    kl_ball: (20, 500), sum_of_logs: (20, 500), huber: (20, 500), impact: (20, 500),
    nuclear: (4, 16), correlation: (6, 30),
}  # fmt: skip
UNTUNED = {
    drawdown: (15, 80), flow: (4, 20), convex_curve: (24, 300), logistic_limit: (20, 100),
    elastic_rows: (4, 16), lyapunov: (5, 14), lipschitz: (4, 14), fair_shares: (20, 400),
}  # fmt: skip
SIZES = TUNED | UNTUNED


def stream(start, rounds):
    """eta, eps and gradients. After 30 steps, each moves an entry by a tenth of its size."""
    d = len(start)
    rng = np.random.default_rng(7 * d)
    drifting = rng.normal(size=(rounds, d)) + 0.3 * rng.normal(size=d)
    return 0.6 * (np.abs(start).mean() or 0.5), 1e-2, drifting * np.exp(0.7 * rng.normal(size=d))
