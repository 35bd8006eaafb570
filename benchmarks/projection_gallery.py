"""Projections written by hand, without the library: right ones, and ones named for their flaw."""

from collections.abc import Callable
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from numpy.linalg import norm
from scipy.optimize import nnls

import cvx_adagrad as ca


def declare(shape, constraints, **attributes):
    x = cp.Variable(shape, **attributes)
    return ca.ConvexSet(x, constraints(x))


D = 5
A = np.array([1.0, -2.0, 0.5, 3.0, 1.0])
SIMPLEX = declare(D, lambda x: [x >= 0, cp.sum(x) == 1])
BALL = declare(D, lambda x: [cp.norm(x) <= 1])
SHIFTED_BALL = declare(D, lambda x: [cp.norm(x - A) <= 0.5])
L1_BALL = declare(D, lambda x: [cp.norm1(x) <= 1])
BOX = declare(D, lambda x: [x >= -1, x <= 1])
HALFSPACE = declare(D, lambda x: [A @ x <= 1])
ORTHANT = declare(D, lambda x: [x >= 0])
CONE = declare(D, lambda x: [cp.norm(x[1:]) <= x[0]])
PSD = declare((3, 3), lambda x: [], PSD=True)
NUCLEAR_BALL = declare((2, 3), lambda x: [cp.normNuc(x) <= 1])
TINY_BALL = declare(D, lambda x: [cp.norm(x) <= 1e-9])
HUGE_SIMPLEX = declare(D, lambda x: [x >= 0, cp.sum(x) == 1e9])
FAR_BOX = declare(D, lambda x: [x >= 1e6, x <= 1e6 + 1])
POINT = declare(D, lambda x: [x == A])
INTERVAL = declare((), lambda x: [x >= 2, x <= 3])


def simplex(y, H=None, total=1.0, key=np.multiply):
    w = np.ones_like(y) if H is None else H
    order = np.argsort(-key(y, w))
    levels = (np.cumsum(y[order]) - total) / np.cumsum(1 / w[order])
    active = (y * w)[order] > levels
    active[0] = True
    return np.maximum(y - levels[active][-1] / w, 0)


def l1_ball(y, H=None):
    return y if abs(y).sum() <= 1 else np.sign(y) * simplex(abs(y), H)


def ball(y, radius=1.0):
    return y / max(1.0, norm(y) / radius)


def weighted_ball(y, H, halvings=60):
    """Bisect on the logarithm of the multiplier."""
    if H.ndim == 2:
        values, vectors = np.linalg.eigh(H)
        return vectors @ weighted_ball(y @ vectors, values)
    if norm(y) <= 1:
        return y
    low, high = 1e-17 * H.min(), H.max() * norm(y)
    for _ in range(halvings):
        middle = (low * high) ** 0.5
        x = H * y / (H + middle)
        low, high = (middle, high) if x @ x > 1 else (low, middle)
    return x


def box(y, H=None):
    return np.clip(y, -1, 1)


def halfspace(y, H=None):
    way = A if H is None else A / H if H.ndim == 1 else np.linalg.solve(H, A)
    return y - way * max(A @ y - 1, 0) / (A @ way)


def orthant(y, H):
    root = np.linalg.cholesky(H / H.max()).T
    return nnls(root, root @ y)[0]


def cone(y, polar_too=True):
    t, r = y[0], norm(y[1:])
    if r <= t:
        return y
    if polar_too and r <= -t:
        return 0 * y
    return (t + r) / 2 * np.append(1, y[1:] / (r or 1))


def psd(y, repair=lambda values: np.maximum(values, 0)):
    values, vectors = np.linalg.eigh((y + y.T) / 2)
    return vectors * repair(values) @ vectors.T


def nuclear_ball(y):
    left, values, right = np.linalg.svd(y, full_matrices=False)
    return left * l1_ball(values) @ right


def simplex_without_ties(y):
    values = np.unique(y)[::-1]
    levels = (np.cumsum(values) - 1) / np.arange(1, len(values) + 1)
    return np.maximum(y - levels[values > levels][-1], 0)


def box_in_place(y):
    return np.clip(y, -1, 1, out=y)


def box_that_normalises_its_weights(y, H):
    H /= H.max()
    return box(y)


def except_where(condition, wrong, right):
    return lambda y, *H: wrong(y, *H) if condition(y, *H) else right(y, *H)


class Example(NamedTuple):
    fn: Callable
    K: ca.ConvexSet
    metric: str | None = None
    singular: bool = False

    def check(self, **options):
        return ca.check_projection(*self, **options)


RIGHT = {
    "simplex": Example(simplex, SIMPLEX),
    "weighted simplex": Example(simplex, SIMPLEX, "diagonal"),
    "float32 simplex": Example(lambda y: simplex(y.astype("f4")).astype("f4"), SIMPLEX),
    "weighted l1 ball": Example(l1_ball, L1_BALL, "diagonal"),
    "ball": Example(ball, BALL),
    "ball in a full metric": Example(weighted_ball, BALL, "full"),
    "box with other ties": Example(
        lambda y, H: np.where(H > 0, box(y), 0.5), BOX, "diagonal", True
    ),
    "halfspace in a full metric": Example(halfspace, HALFSPACE, "full"),
    "orthant in a full metric": Example(orthant, ORTHANT, "full"),
    "second-order cone": Example(cone, CONE),
    "semidefinite cone": Example(psd, PSD),
    "nuclear ball": Example(nuclear_ball, NUCLEAR_BALL),
    "tiny ball": Example(lambda y: ball(y, 1e-9), TINY_BALL),
    "huge simplex": Example(lambda y: simplex(y, total=1e9), HUGE_SIMPLEX),
    "far box": Example(lambda y: np.clip(y, 1e6, 1e6 + 1), FAR_BOX),
    "point": Example(lambda y: A, POINT),
    "interval": Example(lambda y: min(max(float(y), 2), 3), INTERVAL),
}

_KERNEL_SETS = {
    "box": declare(D, lambda x: [x >= -abs(A), x <= 1]),
    "simplex": SIMPLEX,
    "capped simplex": declare(D, lambda x: [x >= 0, x <= 0.4, cp.sum(x) == 1]),
    "budget": declare(D, lambda x: [x >= 0, abs(A) @ x <= 1]),
    "halfspace": HALFSPACE,
    "l1 ball": declare(D, lambda x: [cp.norm1(cp.multiply(A, x - 1)) <= 1]),
    "ball": BALL,
    "ellipsoid": declare(D, lambda x: [cp.norm(cp.multiply(A, x - 1)) <= 1]),
    "cylinder": declare(D, lambda x: [cp.norm(x[:3]) <= 1, x[3:] >= 0, x[3:] <= 1]),
}
KERNELS = {name: Example(K.project, K, "diagonal", True) for name, K in _KERNEL_SETS.items()}
KERNELS["ball in a full metric"] = Example(BALL.project, BALL, "full", True)

# Each with a fault that the report has to name.
WRONG = {
    "clips and rescales": (
        "not nearest",
        Example(
            except_where(lambda y: y.max() > 0, lambda y: y.clip(0) / y.clip(0).sum(), simplex),
            SIMPLEX,
        ),
    ),
    "loses ties": ("infeasible", Example(simplex_without_ties, SIMPLEX)),
    "trusts a sum of one": (
        "infeasible",
        Example(except_where(lambda y: abs(y.sum() - 1) < 1e-12, np.copy, simplex), SIMPLEX),
    ),
    "gives up on negative input": (
        "not nearest",
        Example(except_where(lambda y: y.max() < 0, lambda y: np.full(D, 1 / D), simplex), SIMPLEX),
    ),
    "sorts by y alone": (
        "infeasible",
        Example(lambda y, H: simplex(y, H, key=lambda y, w: y), SIMPLEX, "diagonal"),
    ),
    "ignores the weights": (
        "ignores the metric",
        Example(lambda y, H: simplex(y), SIMPLEX, "diagonal"),
    ),
    "inverts the weights": (
        "not nearest",
        Example(lambda y, H: simplex(y, 1 / H), SIMPLEX, "diagonal"),
    ),
    "pads the weights": (
        "not nearest",
        Example(lambda y, H: simplex(y, H + 1e-8), SIMPLEX, "diagonal"),
    ),
    "caps the condition number": (
        "not nearest",
        Example(lambda y, H: simplex(y, np.maximum(H, 1e-5 * H.max())), SIMPLEX, "diagonal"),
    ),
    "uses only the diagonal": (
        "ignores the metric",
        Example(lambda y, H: halfspace(y, H.diagonal()), HALFSPACE, "full"),
    ),
    "divides by a zero weight": (
        "NaN",
        Example(lambda y, H: box(H * y / H), BOX, "diagonal", True),
    ),
    "leaves unweighted entries outside": (
        "infeasible",
        Example(lambda y, H: np.where(H > 0, box(y), y), BOX, "diagonal", True),
    ),
    "pushes the interior to the boundary": (
        "moves members",
        Example(lambda y: np.where(y < 0, -1, 1) * simplex(abs(y)), L1_BALL),
    ),
    "rescales in the l1 norm": (
        "not nearest",
        Example(lambda y: y / max(1, abs(y).sum()), L1_BALL),
    ),
    "divides by zero at the origin": (
        "NaN",
        Example(lambda y: y / norm(y) * min(1, norm(y)), BALL),
    ),
    "divides by zero at the centre": (
        "NaN",
        Example(lambda y: A + (y - A) / norm(y - A) * min(0.5, norm(y - A)), SHIFTED_BALL),
    ),
    "divides by a zero entry": ("NaN", Example(lambda y: y / abs(y) * abs(l1_ball(y)), L1_BALL)),
    "lets near misses by": (
        "imprecise",
        Example(except_where(lambda y: norm(y) < 1 + 2e-5, np.copy, ball), BALL),
    ),
    "clips far input first": ("not nearest", Example(lambda y: ball(y.clip(-1e5, 1e5)), BALL)),
    "flushes small entries": ("imprecise", Example(lambda y: box(y) * (abs(y) > 1e-5), BOX)),
    "misses exact bounds": (
        "moves members",
        Example(lambda y: y * (abs(y) < 1) + np.sign(y) * (abs(y) > 1), BOX),
    ),
    "stops bisecting early": (
        "imprecise",
        Example(lambda y: weighted_ball(y, np.ones(D), 18), BALL),
    ),
    "forgets the polar cone": ("infeasible", Example(lambda y: cone(y, polar_too=False), CONE)),
    "reflects eigenvalues": ("not nearest", Example(lambda y: psd(y, abs), PSD)),
    "has an absolute tolerance": (
        "infeasible",
        Example(lambda y: y if norm(y) < 1e-9 + 1e-10 else ball(y, 1e-9), TINY_BALL),
    ),
    "is loose far from the origin": (
        "infeasible",
        Example(lambda y: np.clip(y, 1e6, 1e6 + 1.01), FAR_BOX),
    ),
    "raises on a vertex": (
        "raised",
        Example(
            except_where(lambda y: sorted(y) == [0, 0, 0, 0, 1], lambda y: y[D], simplex), SIMPLEX
        ),
    ),
    "flattens a matrix": ("wrong shape", Example(lambda y: psd(y).ravel(), PSD)),
    "works in place": ("changed its input", Example(box_in_place, BOX)),
    "normalises H in place": (
        "changed its input",
        Example(box_that_normalises_its_weights, BOX, "diagonal"),
    ),
}
