"""Proximal maps written by hand, without the library: right ones, and ones named for their flaw."""

from collections.abc import Callable
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from numpy.linalg import norm
from scipy.optimize import brentq, lsq_linear
from scipy.special import wrightomega

import cvx_adagrad as ca

D, T = 5, 0.7
A = np.array([1.0, -2.0, 0.5, 3.0, 1.0])
ROWS = np.array([A, np.ones(D), np.arange(D)])
x, X = cp.Variable(D, name="x"), cp.Variable((2, 3), name="X")
SPACE, MATRICES = ca.ConvexSet(x), ca.ConvexSet(X)
BOX = ca.ConvexSet(x, [x >= -1, x <= 2])
WIDE_BOX = ca.ConvexSet(x, [x >= -1e7, x <= 1e7])
NARROW_BOX = ca.ConvexSet(x, [x >= -1e-5, x <= 1e-5])
BALL = ca.ConvexSet(x, [cp.norm(x) <= 1])
SHIFTED_BALL = ca.ConvexSet(x, [cp.norm(x - A) <= 1])
SIMPLEX = ca.ConvexSet(x, [x >= 0, cp.sum(x) == 1])
L1, L2, RIDGE = T * cp.norm1(x), T * cp.norm(x), T / 2 * cp.sum_squares(x)
BARRIER, HUBER = -T * cp.sum(cp.log(x)), T / 2 * cp.sum(cp.huber(x, 2))
GROUPS = T * (cp.norm(x[:2]) + cp.norm(x[2:]))


def soft(y, H=1.0, t=T):
    return np.sign(y) * np.maximum(abs(y) - t / H, 0)


def block(y, t=T):
    return y * (1 - t / max(norm(y), t))


def groups(y, split=2):
    return np.append(block(y[:split]), block(y[split:]))


def ridge(y, H=1.0):
    return np.linalg.solve(H + T * np.eye(D), H @ y) if np.ndim(H) == 2 else H * y / (H + T)


def barrier(y, H=1.0):
    root = np.sqrt(y**2 + 4 * T / H)
    return np.where(y > 0, (y + root) / 2, 2 * T / H / (root - y))


def huber(y, H=1.0, edge=None):
    inside = abs(y) <= (edge or 2 * (1 + T / H))
    return np.where(inside, ridge(y, H), y - 2 * T / H * np.sign(y))


def by_duality(y, rows):
    """The map of T |rows @ x|_1."""
    return y - rows.T @ lsq_linear(rows.T, y, (-T, T), method="bvls", tol=1e-15).x


def singular_values(y, shrink=soft):
    left, values, right = np.linalg.svd(y, full_matrices=False)
    return left * shrink(values) @ right


def entropy(y):
    return T * wrightomega(y / T - 1 - np.log(T))


def entropy_on_simplex(y):
    y = y - y.max()
    return entropy(y - brentq(lambda shift: entropy(y - shift).sum() - 1, -3, 3, xtol=1e-15))


def ball(y, centre=0.0):
    return centre + (y - centre) / max(1, norm(y - centre))


def hinge(y, H=1.0):
    return np.where(y > 1, y, np.minimum(y + T / H, 1))


def soft_in_place(y):
    y -= np.clip(y, -T, T)
    return y


class Example(NamedTuple):
    fn: Callable
    r: cp.Expression
    K: ca.ConvexSet = SPACE
    metric: str | None = None

    def check(self, **options):
        return ca.check_projection(self.fn, self.K, self.metric, regularizer=self.r, **options)


def weighted(fn, r, K=SPACE):
    return Example(fn, r, K, "diagonal")


RIGHT = {
    "l1": Example(soft, L1),
    "weighted l1": weighted(soft, L1),
    "float32 l1": weighted(lambda y, H: soft(y.astype("f4"), H.astype("f4")), L1),
    "tiny l1": Example(lambda y: soft(y, t=1e-8), 1e-8 * cp.norm1(x)),
    "huge l1": Example(lambda y: soft(y, t=1e8), 1e8 * cp.norm1(x)),
    "l1 about a far point": Example(
        lambda y: 1e3 * A + soft(y - 1e3 * A), T * cp.norm1(x - 1e3 * A)
    ),
    "l1 on a box": weighted(lambda y, H: soft(y, H).clip(-1, 2), L1, BOX),
    "l1 on a ball": Example(lambda y: ball(soft(y)), L1, BALL),
    "l2": Example(block, L2),
    "groups": Example(groups, GROUPS),
    "ridge in a full metric": Example(ridge, RIDGE, SPACE, "full"),
    "elastic net": weighted(lambda y, H: ridge(soft(y, H), H), L1 + RIDGE),
    "least squares": weighted(
        lambda y, H: np.linalg.solve(np.diag(H) + ROWS.T @ ROWS, H * y + ROWS.sum(axis=0)),
        cp.sum_squares(ROWS @ x - 1) / 2,
    ),
    "linear": weighted(lambda y, H: y - A / H, A @ x),
    "Huber": weighted(huber, HUBER),
    "hinge": weighted(hinge, T * cp.sum(cp.pos(1 - x))),
    "log barrier": weighted(barrier, BARRIER),
    "entropy": Example(entropy, -T * cp.sum(cp.entr(x))),
    "entropy on the simplex": Example(entropy_on_simplex, -T * cp.sum(cp.entr(x)), SIMPLEX),
    "total variation": Example(lambda y: by_duality(y, np.diff(np.eye(D), axis=0)), T * cp.tv(x)),
    "nuclear norm": Example(singular_values, T * cp.normNuc(X), MATRICES),
    "indicator": Example(ball, cp.transforms.indicator([cp.norm(x) <= 1])),
}


class Flaw(NamedTuple):
    """The fault that the report has to name, and words of its diagnosis if it should have one."""

    fault: str
    words: str
    example: Example

    def is_named_by(self, report):
        diagnosed = self.words in report.diagnosis if self.words else not report.diagnosis
        return report.fault == self.fault and diagnosed


OFF = "not the minimiser"
WRONG = {
    "doubles the threshold": Flaw(OFF, "of 2 r", weighted(lambda y, H: soft(y, H, 2 * T), L1)),
    "forgets the half in a square": Flaw(OFF, "of 0.5 r", Example(ridge, T * cp.sum_squares(x))),
    "is a hair too strong": Flaw(
        "imprecise", "of 1.0001 r", Example(lambda y: block(y, 1.0001 * T), L2)
    ),
    "doubles a tiny threshold": Flaw(
        OFF, "of 2 r", Example(lambda y: soft(y, t=2e-8), 1e-8 * cp.norm1(x))
    ),
    "halves it in a wide box": Flaw(
        OFF, "of 0.5 r", Example(lambda y: soft(y, 2).clip(-1e7, 1e7), L1, WIDE_BOX)
    ),
    "thresholds without H": Flaw(
        "ignores the metric", "ignores H", weighted(lambda y, H: soft(y), L1)
    ),
    "uses only the diagonal": Flaw(
        "ignores the metric",
        "diagonal",
        Example(lambda y, H: ridge(y, H.diagonal()), RIDGE, SPACE, "full"),
    ),
    "multiplies by H": Flaw(OFF, "inverse", weighted(lambda y, H: soft(y, 1 / H), L1)),
    "takes the root of H": Flaw(OFF, "square root", weighted(lambda y, H: soft(y, H**0.5), L1)),
    "normalises H": Flaw(OFF, "rescales H", weighted(lambda y, H: soft(y, H / H.max()), L1)),
    "pads the weights": Flaw(OFF, "", weighted(lambda y, H: soft(y, H + 1e-8), L1)),
    "caps the weights": Flaw(OFF, "", weighted(lambda y, H: soft(y, H.clip(0, 1e6)), L1)),
    "is too strong in a narrow box": Flaw(
        OFF, "of 1.01 r", Example(lambda y: soft(y, t=1.01 * T).clip(-1e-5, 1e-5), L1, NARROW_BOX)
    ),
    "only projects": Flaw(OFF, "ignores r", Example(ball, L1, BALL)),
    "forgets the set": Flaw("infeasible", "ignores K", Example(soft, L1, BOX)),
    "clips first": Flaw(OFF, "projects and then", Example(lambda y: soft(y.clip(-1, 2)), L1, BOX)),
    "shrinks and then projects": Flaw(
        OFF, "and then projects", Example(lambda y: ball(soft(y), A), L1, SHIFTED_BALL)
    ),
    "returns the conjugate's map": Flaw(OFF, "conjugate", Example(lambda y: y.clip(-T, T), L1)),
    "thresholds hard": Flaw(OFF, "", Example(lambda y: y * (abs(y) > T), L1)),
    "widens the dead zone": Flaw(
        "imprecise", "", Example(lambda y: soft(y) * (abs(y) > 1.0001 * T), L1)
    ),
    "misses the exact threshold": Flaw(
        OFF, "", Example(lambda y: np.where(abs(y) == T, y, soft(y)), L1)
    ),
    "spares the last entry": Flaw(OFF, "", Example(lambda y: np.append(soft(y[:-1]), y[-1]), L1)),
    "shrinks entries, not the group": Flaw(OFF, "", Example(soft, L2)),
    "splits the groups wrongly": Flaw(OFF, "", Example(lambda y: groups(y, 3), GROUPS)),
    "divides by a zero norm": Flaw(
        "NaN", "", Example(lambda y: y / norm(y) * max(norm(y) - T, 0), L2)
    ),
    "pads the norm": Flaw(
        "imprecise", "", Example(lambda y: y * max(1 - T / (norm(y) + 1e-5), 0), L2)
    ),
    "scales before it thresholds": Flaw(OFF, "", Example(lambda y: soft(ridge(y)), L1 + RIDGE)),
    "switches at Huber's own edge": Flaw(OFF, "", Example(lambda y: huber(y, edge=2), HUBER)),
    "switches a little late": Flaw("imprecise", "", Example(lambda y: huber(y, edge=3.403), HUBER)),
    "overshoots the hinge": Flaw(
        OFF, "", Example(lambda y: y + T * (y < 1), T * cp.sum(cp.pos(1 - x)))
    ),
    "takes the negative root": Flaw(
        "infeasible", "conjugate", Example(lambda y: y - barrier(y), BARRIER)
    ),
    "thresholds a matrix's entries": Flaw(OFF, "", Example(soft, T * cp.normNuc(X), MATRICES)),
    "works in place": Flaw("changed its input", "", Example(soft_in_place, L1)),
}
