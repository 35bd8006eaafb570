"""Every atom of CVXPY, each beside a NumPy formula for it.

An entry is a pair of functions of a 3 x 3 matrix. The first is convex or concave in CVXPY, and the
second is smooth near `POINT`.
"""

import cvxpy as cp
import numpy as np
import scipy.special
from cvxpy.atoms.affine import wraps
from numpy.linalg import eigvalsh, inv, norm

rng = np.random.default_rng(0)
POINT = np.array([[2.1, 0.5, 0.2], [0.7, 1.6, 0.9], [0.35, 0.6, 2.9]])
A, B = rng.normal(size=(2, 3, 3))
Q, CUBE = A @ A.T + np.eye(3), rng.normal(size=(2, 3, 3))
WEIGHTS = np.array([0.123456, 0.3, 0.9])
C = A + 1j * B


def sym(X):
    return (X + X.T) / 2


def wrapped(X):
    return cp.symmetric_wrap(sym(X))


def hermitian(X):
    return sym(X) + 1j * (X - X.T)


def cube(m, X):
    """Three axes of different lengths."""
    return m.reshape(m.vstack([X, A @ X, X @ B, X.T])[:8], (2, 3, 4), order="C")


def logm(S):
    values, vectors = np.linalg.eigh(S)
    return vectors * np.log(values) @ vectors.conj().T


def relative_entropy(X, Y):
    return np.trace(X @ (logm(X) - logm(Y))).real


def huber(u, M):
    return np.where(abs(u) <= M, u**2, 2 * M * abs(u) - M**2)


def largest(u, k):
    return np.sort(u, axis=None)[::-1] @ np.clip(k - np.arange(u.size), 0, 1)


def both(f):
    """For a formula that is spelled alike in CVXPY and NumPy."""
    return lambda X: f(cp, X), lambda X: f(np, X)


def same(f):
    return f, f


def wrap(name):
    return lambda X: getattr(wraps, name)(X), lambda X: X


AFFINE = {
    "arithmetic": same(lambda X: -X / Q + A @ X @ B - 2 * X[0, 0]),
    "multiply": both(lambda m, X: m.multiply(CUBE, X[0])),
    "batches": same(lambda X: CUBE @ X + X[:1] @ CUBE),
    "indices": same(lambda X: X[::-1, 1] + X[[0, 0, 2], [1, 1, 2]]),
    "mask": same(lambda X: X[A > 0]),
    "reshape": both(lambda m, X: m.reshape(X[:2], (3, 2), "F") + m.reshape(X[1:], (3, 2), "C")),
    "broadcast_to": both(lambda m, X: m.broadcast_to(X[:, :1], (2, 3, 4))),
    "sum": both(lambda m, X: m.sum(X, axis=-1, keepdims=True)),
    "sum of a cube": both(lambda m, X: m.sum(cube(m, X), axis=1)),
    "sum on two axes": both(lambda m, X: m.sum(cube(m, X), axis=(0, 2))),
    "mean": both(lambda m, X: m.mean(cube(m, X), axis=2)),
    "transpose of a cube": both(lambda m, X: m.transpose(cube(m, X), (1, 2, 0))),
    "moveaxis": both(lambda m, X: m.swapaxes(m.moveaxis(cube(m, X), [0], [2]), 0, 1)),
    "hstack of cubes": both(lambda m, X: m.hstack([cube(m, X), 2 * cube(m, X)[:, :1]])),
    "vstack of cubes": both(lambda m, X: m.vstack([cube(m, X), 2 * cube(m, X)[:1]])),
    "concatenate": both(lambda m, X: m.concatenate([cube(m, X), cube(m, X)[:, :, :1]], axis=2)),
    "concatenate flat": both(lambda m, X: m.concatenate([X, X[:2]], axis=None)),
    "stack": both(lambda m, X: m.stack([X, A @ X], axis=1)),
    "einsum": both(lambda m, X: m.einsum("ijk,kl->lij", CUBE, X)),
    "cumsum": both(lambda m, X: m.cumsum(cube(m, X), axis=1)),
    "diff": both(lambda m, X: m.diff(X, 2, axis=1)),
    "diag": both(lambda m, X: m.diag(m.diag(X, 1), -1)),
    "trace": both(lambda m, X: m.trace(X) + m.trace(A @ X)),
    "kron": both(lambda m, X: m.kron(A[:2], X) + m.kron(X[:2], B)),
    "outer": both(lambda m, X: m.outer(A[0], X[1])),
    "convolve": both(lambda m, X: m.convolve(A[0], X[1])),
    "conv": (lambda X: cp.conv(A[0], X[1]), lambda X: np.convolve(A[0], X[1])),
    "upper_tri": (lambda X: cp.vec(cp.upper_tri(X), "F"), lambda X: X[np.triu_indices(3, 1)]),
    "partial_trace": (lambda X: cp.partial_trace(cp.kron(Q, X), [3, 3]), lambda X: Q.trace() * X),
    "real": both(lambda m, X: m.real(C @ m.conj(X @ C + 1j)) + m.real(X)),
    "imag": both(lambda m, X: m.imag((X + 1j * X.T) / C) + m.imag(X)),
    "tiny real part": both(lambda m, X: 1e6 * m.real((1e-6 + 1j) * X)),
}
WRAPS = ["hermitian", "nonneg", "nonpos", "nsd", "psd", "skew_symmetric", "symmetric"]
AFFINE |= {f"{name}_wrap": wrap(f"{name}_wrap") for name in WRAPS}

ELEMENTWISE = {
    "abs": both(lambda m, X: m.abs(X - 1)),
    "exp": both(lambda m, X: m.exp(X / 3)),
    "log": both(lambda m, X: m.log(X) + m.log1p(X.T)),
    "maximum": both(lambda m, X: m.maximum(X[0], X[:, 1:2] + 0.01)),
    "minimum": both(lambda m, X: m.minimum(X, 1)),
    "scalene": (lambda X: cp.scalene(X - 1, 2, 3), lambda X: np.maximum(2 * X - 2, 3 - 3 * X)),
    "entr": (cp.entr, scipy.special.entr),
    "logistic": (cp.logistic, lambda X: np.log1p(np.exp(X))),
    "xexp": (lambda X: cp.xexp(cp.abs(X) / 3), lambda X: X / 3 * np.exp(X / 3)),
    "kl_div": (lambda X: cp.kl_div(X, X[0]), lambda X: scipy.special.kl_div(X, X[0])),
    "rel_entr": (lambda X: cp.rel_entr(X[:, :1], X), lambda X: X[:, :1] * np.log(X[:, :1] / X)),
    "huber": (lambda X: cp.huber(X - 1, 0.7), lambda X: huber(X - 1, 0.7)),
    "huber with a scale": (
        lambda X: cp.huber(X[1:], 0.4, X[0, 0]),
        lambda X: X[0, 0] * huber(X[1:] / X[0, 0], 0.4),
    ),
    "square of a float": same(lambda X: (X - 1) ** 2.0),
    "fourth power of a concave": (
        lambda X: cp.minimum(X - 1, 0) ** 4,
        lambda X: np.minimum(X - 1, 0) ** 4,
    ),
    "even power, exact": (lambda X: cp.power(X - 1.5, 6, approx=False), lambda X: (X - 1.5) ** 6),
    "power 0": same(lambda X: X**0 + X),
    "power of a constant": (lambda X: cp.power(2, X), lambda X: 2**X),
} | {
    f"power {p:.5g}": same(lambda X, p=p: (X / 2 + 0.5) ** p)
    for p in [-np.pi, -1, 0.5, 1 / np.e, 1.0001, 1.5, 2.0001, 3, np.pi, 6]
}

REDUCING = {
    "max": both(lambda m, X: m.max(cube(m, X), axis=(0, 2))),
    "min": both(lambda m, X: m.min(X, axis=-1, keepdims=True)),
    "ptp": both(lambda m, X: m.ptp(X, axis=0)),
    "std": both(lambda m, X: m.std(X, axis=0) + m.var(X)),
    "norm1": (lambda X: cp.norm1(X - 1, axis=1), lambda X: norm(X - 1, 1, axis=1)),
    "norm_inf": (lambda X: cp.norm_inf(X - 1, axis=0), lambda X: abs(X - 1).max(axis=0)),
    "norm of columns": (lambda X: cp.norm(X, 2, axis=0), lambda X: norm(X, axis=0)),
    "mixed_norm": (lambda X: cp.mixed_norm(X, 2, 3), lambda X: norm(norm(X, axis=1), 3)),
    "pnorm, exact": (lambda X: cp.pnorm(X, 1.5, approx=False), lambda X: norm(X.ravel(), 1.5)),
    "harmonic_mean": (cp.harmonic_mean, lambda X: 1 / np.mean(1 / X)),
    "inv_prod": (lambda X: cp.inv_prod(X[0] + 0.5), lambda X: 1 / np.prod(X[0] + 0.5)),
    "geo_mean": (cp.geo_mean, lambda X: np.prod(X) ** (1 / 9)),
    "geo_mean with weights": (
        lambda X: cp.geo_mean(X[0], WEIGHTS),
        lambda X: np.prod(X[0] ** (WEIGHTS / WEIGHTS.sum())),
    ),
    "geo_mean by axis": (
        lambda X: cp.geo_mean(X, [np.pi, 0, 1], axis=1, keepdims=True),
        lambda X: (X[:, :1] ** np.pi * X[:, 2:]) ** (1 / (np.pi + 1)),
    ),
    "geo_mean of a matrix": (
        lambda X: cp.geo_mean(X[:2, :2], [1, 2, 3, 4], approx=False),
        lambda X: np.prod(X[:2, :2] ** np.array([[0.1, 0.3], [0.2, 0.4]])),
    ),
    "log_sum_exp": (
        lambda X: cp.log_sum_exp(cube(cp, X), axis=-2),
        lambda X: scipy.special.logsumexp(cube(np, X), axis=-2),
    ),
    "sum_largest": (lambda X: cp.sum_largest(X, 2.5), lambda X: largest(X, 2.5)),
    "sum of more than all": (lambda X: cp.sum_largest(X, 12), np.sum),
    "cvar": (lambda X: cp.cvar(X[0], 0.5), lambda X: largest(X[0], 1.5) / 1.5),
    "cummax": (lambda X: cp.cummax(X, axis=1), lambda X: np.maximum.accumulate(X, axis=1)),
    "dotsort": (lambda X: cp.dotsort(X, [2, -1, 2]), lambda X: 2 * largest(X, 2) - X.min()),
    "quad_over_lin": (
        lambda X: cp.quad_over_lin(X[1:], X[0, 0]),
        lambda X: np.sum(X[1:] ** 2) / X[0, 0],
    ),
    "sum_squares by axis": (
        lambda X: cp.sum_squares(cube(cp, X) / 3, axis=1),
        lambda X: np.sum((cube(np, X) / 3) ** 2, axis=1),
    ),
    "quad_form": (lambda X: cp.quad_form(X[0], -Q), lambda X: -X[0] @ Q @ X[0]),
    "quad_form of tiny numbers": (
        lambda X: 1e9 * cp.quad_form(X[0], -1e-9 * (np.eye(3) + np.eye(3, k=1)), False),
        lambda X: -X[0] @ (np.eye(3) + np.eye(3, k=1)) @ X[0],
    ),
    "tv": (cp.tv, lambda X: np.hypot(np.diff(X)[:-1], np.diff(X, axis=0)[:, :-1]).sum()),
    "modulus": both(lambda m, X: m.abs(C @ X - 1j)),
    "complex norms": (
        lambda X: cp.norm1(X[0] @ C) + cp.norm(X[1] @ C) + cp.pnorm(X[2] @ C, 3),
        lambda X: norm(X[0] @ C, 1) + norm(X[1] @ C) + norm(X[2] @ C, 3),
    ),
    "complex squares": (
        lambda X: cp.sum_squares(C @ X / 3, axis=0),
        lambda X: norm(C @ X / 3, axis=0) ** 2,
    ),
    "complex quad_form": (
        lambda X: cp.quad_form(X[0] + 1j * X[1], C @ C.conj().T),
        lambda X: norm(C.conj().T @ (X[0] + 1j * X[1])) ** 2,
    ),
}
REDUCING |= {
    f"pnorm {p:.5g}": (lambda X, p=p: cp.pnorm(X, p), lambda X, p=p: norm(X.ravel(), p))
    for p in [-np.e, 1 / np.e, 2.0001, 3, np.pi]
}
REDUCING |= {
    f"norm of a cube along {axis}": (
        lambda X, axis=axis: cp.pnorm(cube(cp, X), 2, axis=axis),
        lambda X, axis=axis: norm(cube(np, X), axis=axis),
    )
    for axis in range(3)
}

SPECTRAL = {
    "lambda_max": (lambda X: cp.lambda_max(sym(X)), lambda X: eigvalsh(sym(X))[-1]),
    "lambda_min": (lambda X: cp.lambda_min(hermitian(X)), lambda X: eigvalsh(hermitian(X))[0]),
    "lambda_sum_largest": (
        lambda X: cp.lambda_sum_largest(sym(cp.cumsum(X, axis=0)), 1.5),
        lambda X: largest(eigvalsh(sym(np.cumsum(X, axis=0))), 1.5),
    ),
    "complex lambda_sum_largest": (
        lambda X: cp.lambda_sum_largest(hermitian(X), 2),
        lambda X: largest(eigvalsh(hermitian(X)), 2),
    ),
    "more eigenvalues than all": (lambda X: cp.lambda_sum_largest(sym(X), 4), np.trace),
    "sigma_max": (lambda X: cp.sigma_max(X[:2]), lambda X: norm(X[:2], 2)),
    "normNuc": (cp.normNuc, lambda X: norm(X, "nuc")),
    "complex normNuc": (lambda X: cp.normNuc(C @ X), lambda X: norm(C @ X, "nuc")),
    "square of a large norm": (
        lambda X: cp.sigma_max(cp.kron(A, X) / 9) ** 2,
        lambda X: norm(np.kron(A, X) / 9, 2) ** 2,
    ),
    "log_det": (lambda X: cp.log_det(sym(X)), lambda X: np.log(eigvalsh(sym(X))).sum()),
    "complex log_det": (
        lambda X: cp.log_det(hermitian(X)),
        lambda X: np.log(eigvalsh(hermitian(X))).sum(),
    ),
    "tr_inv": (lambda X: cp.tr_inv(sym(X)), lambda X: inv(sym(X)).trace()),
    "matrix_frac": (
        lambda X: cp.matrix_frac(X[:, :2], sym(X)),
        lambda X: np.trace(X[:, :2].T @ inv(sym(X)) @ X[:, :2]),
    ),
    "von_neumann_entr": (
        lambda X: cp.von_neumann_entr(wrapped(X), (1, 1)),
        lambda X: scipy.special.entr(eigvalsh(sym(X))).sum(),
    ),
    "quantum_rel_entr of diagonals": (
        lambda X: cp.quantum_rel_entr(cp.diag(X[0]), cp.diag(X[1])),
        lambda X: relative_entropy(np.diag(X[0]), np.diag(X[1])),
    ),
    "quantum_rel_entr to a constant": (
        lambda X: cp.quantum_rel_entr(wrapped(X), Q),
        lambda X: relative_entropy(sym(X), Q),
    ),
    "quantum_rel_entr of a constant": (
        lambda X: cp.quantum_rel_entr(Q, cp.diag(X[0])),
        lambda X: relative_entropy(Q, np.diag(X[0])),
    ),
    "quantum_rel_entr of the identity": (
        lambda X: cp.quantum_rel_entr(2 * np.eye(3), wrapped(X)),
        lambda X: relative_entropy(2 * np.eye(3), sym(X)),
    ),
}


def support_of_a_ball(X):
    z = cp.Variable((3, 3))
    return cp.suppfunc(z, [cp.norm(cp.vec(z - A, "F")) <= 2, z <= 9])(X)


def envelope(X):
    Z = cp.Variable((3, 3))
    problem = cp.Problem(cp.Minimize(cp.sum_squares(X - Z)), [Z <= 1])
    return cp.transforms.partial_optimize.partial_optimize(problem, opt_vars=[Z])


TABLE = AFFINE | ELEMENTWISE | REDUCING | SPECTRAL
TABLE["suppfunc"] = (support_of_a_ball, lambda X: np.sum(A * X) + 2 * norm(X))
TABLE["atoms of constants"] = (
    lambda X: X * (cp.geo_mean(Q.diagonal(), WEIGHTS) + cp.pnorm(A, np.pi) + support_of_a_ball(B)),
    lambda X: (
        X
        * (
            np.prod(Q.diagonal() ** (WEIGHTS / WEIGHTS.sum()))
            + norm(A.ravel(), np.pi)
            + np.sum(A * B)
            + 2 * norm(B)
        )
    ),
)

# These have no formula that a loss could evaluate.
SOLVED = {
    "indicator": (lambda X: cp.transforms.indicator([X <= 5]) + cp.sum(X), np.sum),
    "partial_optimize": (envelope, lambda X: np.sum((X - 1).clip(0) ** 2)),
}
