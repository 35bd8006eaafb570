"""Random DCP sets, each stated in two ways that must give the same answers.

The second statement has loose limits, mixed units, rescaled rows, a far origin, an extreme metric,
or several of these. Exits with 1 if any answer is wrong.
"""

import argparse
import collections
import multiprocessing
import sys
import time
import warnings

import cvxpy as cp
import numpy as np

import cvx_adagrad as ca

from .random_trees import ATTRIBUTES, random_tree, variable_with

TOLERANCE = 1e-8
CHANGES = ("loose", "units", "rows", "far", "metric")
MOVABLE = ("plain", "matrix", "bounds", "symmetric")  # attributes that survive a translation
LOOSE_LIMITS = (
    lambda v, M: [v <= M],
    lambda v, M: [v <= M, v >= -M],
    lambda v, M: [cp.abs(v) <= M],
    lambda v, M: [cp.sum(v) <= M],
    lambda v, M: [cp.norm1(v) <= M],
    lambda v, M: [cp.norm(v) <= M],
    lambda v, M: [cp.sum_squares(v) <= M * M],
    lambda v, M: [cp.max(v) <= M, cp.pnorm(v, 3) <= M],
    lambda v, M: [cp.norm(v[1:]) <= M + v[0]],
    lambda v, M: [cp.log_sum_exp(v) <= M],
)


class WrongAnswer(Exception):
    pass


class Case:
    """A set K, and `twin`: the same set in the coordinates offset + units * x."""

    def __init__(self, seed):
        rng = self.rng = np.random.default_rng(seed)
        self.attribute = str(rng.choice(ATTRIBUTES))
        tree = self.tree = random_tree(rng, self.attribute)
        shape = tree.centre.shape
        self.changes = {str(change) for change in rng.choice(CHANGES, rng.integers(1, 3))}
        if self.attribute not in MOVABLE:
            self.changes.discard("far")
        self.units, self.offset = np.ones(shape), np.zeros(shape)
        if "units" in self.changes:
            root = 10 ** rng.uniform(-3, 3, 3)
            square = shape == (3, 3)
            self.units = np.outer(root, root) if square else 10 ** rng.uniform(-6, 6, shape)
        self.distance = 10 ** rng.uniform(2, 8) if "far" in self.changes else 0.0
        self.offset = (
            self.distance * self.units * (1 if shape == (3, 3) else rng.normal(size=shape))
        )
        self.factors = 10 ** rng.uniform(-10, 10, len(tree.constraints))
        self.limit = LOOSE_LIMITS[rng.integers(len(LOOSE_LIMITS))], 10 ** rng.uniform(4, 20)
        self.limits_raw = rng.random() < 0.5
        self.y = tree.centre + 10 ** rng.uniform(-0.5, 1) * rng.normal(size=shape)
        self.H = 10 ** rng.uniform(-1, 1, shape)
        if rng.random() < 0.3:
            L = rng.normal(size=(self.y.size, self.y.size))
            self.H = L @ L.T / len(L) + 0.05 * np.eye(len(L))
        self.magnitude = 10 ** rng.uniform(-280, 280) if "metric" in self.changes else 1.0
        self.direction = rng.normal(size=shape)
        self.stage = "declare"

    def __str__(self):
        full = ", full" * (self.H.shape != self.y.shape)
        return f"{self.attribute}; {'+'.join(sorted(self.changes))}{full}; {self.tree.atoms}"

    def plain(self):
        x = variable_with(self.attribute, self.y.size)
        return x, self._constraints(x)

    def changed(self):
        x = variable_with(self.attribute, self.y.size, self.units, self.offset)
        u = cp.multiply(1 / self.units, x - self.offset)
        constraints = self._constraints(u)
        if "rows" in self.changes:
            constraints = list(map(_rescaled, constraints, self.factors))
        if "loose" in self.changes:
            limits, bound = self.limit
            reach = (abs(self.offset) + self.units).max()
            v, bound = (x, max(bound, 1e4 * reach)) if self.limits_raw else (u, bound)
            constraints += limits(cp.vec(v, order="C"), bound)
        return x, constraints

    def changed_metric(self):
        flat = self.units.ravel()
        squares = self.units**2 if self.H.shape == self.y.shape else np.outer(flat, flat)
        return self.H / squares * self.magnitude

    def _constraints(self, x):
        return [substitute(c, self.tree.variable, x) for c in self.tree.constraints]

    def agree(self, ours, theirs, size=None):
        """Up to the tolerance, and to what rounding the data of a far set costs."""
        size = max(np.max(abs(theirs)), 1) if size is None else size
        with np.errstate(invalid="ignore"):
            error = np.max(np.where(ours == theirs, 0, abs(ours - theirs)))
        if not error <= (TOLERANCE + 1e-13 * self.distance) * min(size, 1e300):
            raise WrongAnswer(f"off by {error:.1e}")

    def check(self):
        """Raises WrongAnswer, or one of the library's errors for a refusal."""
        y, H, units, offset = self.y, self.H, self.units, self.offset
        K, twin = ca.ConvexSet(*self.plain()), ca.ConvexSet(*self.changed())
        self.stage = "project"
        p = K.project(y, H)
        self.stage = "against CVXPY"
        self._check_objective(p)
        self.stage = "project the twin"
        q = twin.project(offset + units * y, self.changed_metric())
        self.agree((q - offset) / units, p)
        self.stage = "project again"
        self.agree((twin.project(q, self.changed_metric()) - offset) / units, p)
        self.stage = "contains"
        normal = (H * (y - p) if H.shape == y.shape else H @ (y - p).ravel()).reshape(y.shape)
        normal[self.tree.centre == 0] = 0  # entries that are 0 by declaration have no unit
        beyond = p + (1e-4 + 1e-8 * self.distance) * normal / (abs(normal).max() or 1)
        # An entry that the set does not bound may have no unit against which to judge it.
        unclear = abs(normal).max() < 1e-3 or ("units" in self.changes and not K.is_bounded())
        outside = unclear or offset + units * beyond not in twin
        if not (q in twin and p in K and outside):
            raise WrongAnswer("wrong membership")
        self.stage = "reuse"
        for parameter in self.tree.parameters:
            parameter.value = parameter.value + 0.002 * self.rng.random(parameter.shape)
        other = self.tree.centre + self.direction
        reused = twin.project(offset + units * other, self.changed_metric())
        self.agree((reused - offset) / units, ca.ConvexSet(*self.plain()).project(other, H))
        self.stage = "start"
        if ca.AdaGrad(twin, 1.0).x not in twin:
            raise WrongAnswer("the start is outside")
        self.stage = "is_bounded"
        bounded = K.is_bounded()
        if "loose" not in self.changes or bounded:
            self.stage = "is_bounded of the twin"
            self.agree(float(twin.is_bounded()), float(bounded))
            self.stage = "support"
            value = K.support(self.direction)
            self.stage = "support of the twin"
            theirs = twin.support(self.direction / units) - np.sum(self.direction / units * offset)
            self.agree(theirs, value)

    def _check_objective(self, p):
        """Against CVXPY, where it succeeds, and to the accuracy that it reports."""
        x, constraints = self.plain()
        root = np.linalg.cholesky(self.H if self.H.shape != p.shape else np.diag(self.H.ravel())).T
        problem = cp.Problem(
            cp.Minimize(cp.sum_squares(root @ cp.vec(x - self.y, order="C"))), constraints
        )
        try:
            tight = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-11)
            problem.solve(cp.CLARABEL, canon_backend=cp.SCIPY_CANON_BACKEND, **tight)
        except (cp.SolverError, NotImplementedError):
            return
        ours = np.sum((root @ (p - self.y).ravel()) ** 2)
        allowed = 1e-7 if problem.status == cp.OPTIMAL else 1e-4
        if abs(ours - problem.value) <= allowed * max(ours, 1):
            return
        x.save_value(p)  # a better point shows that CVXPY erred, if its own formulas accept it
        if not (ours < problem.value and all(np.max(c.violation()) < 1e-12 for c in constraints)):
            raise WrongAnswer(f"objective {ours:.9g}, CVXPY {problem.value:.9g}")


def substitute(node, old, new):
    if node is old:
        return new
    if not any(v is old for v in node.variables()):
        return node
    return node.copy([substitute(arg, old, new) for arg in node.args])


def _rescaled(constraint, factor):
    return constraint.copy([factor * arg for arg in constraint.args])


def outcome(seed):
    """The seed, "right", "wrong" or "refused", and the details."""
    with warnings.catch_warnings(action="ignore"):
        case = Case(seed)
        try:
            case.check()
        except Exception as error:
            verdict = "refused" if isinstance(error, ca.ProjectionError) else "wrong"
            return seed, verdict, f"{case.stage}: {str(error)[:50]} ({case})"
    return seed, "right", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0, help="of the first case")
    parser.add_argument("--jobs", type=int)
    args = parser.parse_args()
    counts, start = collections.Counter(), time.perf_counter()
    with multiprocessing.Pool(args.jobs) as pool:
        for seed, verdict, details in pool.imap(
            outcome, range(args.seed, args.seed + args.cases), 10
        ):
            counts[verdict] += 1
            if details:
                print(f"seed {seed} {verdict} at {details}", flush=True)
    figures = ", ".join(
        f"{counts[verdict]:,} {verdict}" for verdict in ("right", "refused", "wrong")
    )
    print(f"{figures}, in {time.perf_counter() - start:.0f} s")
    sys.exit(bool(counts["wrong"]))


if __name__ == "__main__":
    main()
