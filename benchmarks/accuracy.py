"""Errors against constructed answers, ours beside those of a plain CVXPY solve."""

import warnings

import cvxpy as cp
import numpy as np

import cvx_adagrad as ca

from .known_answers import BOUNDED, FAMILIES, definite_problem, exposed_problem, singular_problem
from .timing import header, row

SEEDS = range(5)
KINDS = ("diagonal", "full")


def plain(case, y, H):
    """What a user would write, at CVXPY's defaults."""
    matrix = np.diag(H.ravel()) if H.shape == y.shape else H
    values, vectors = np.linalg.eigh(matrix)
    root = (vectors * np.sqrt(values.clip(0))).T
    objective = cp.sum_squares(root @ cp.vec(case.x - y, order="C"))
    with warnings.catch_warnings(action="ignore"):
        cp.Problem(cp.Minimize(objective), case.constraints).solve()
    return case.x.value


def ours(case, y, H):
    return ca.ConvexSet(case.x, case.constraints).project(y, H)


def errors(project, names, problems, scale=1.0):
    """Largest errors in x over the size of the data. A solve that gives no point counts as inf."""
    found = []
    for name in names:
        for seed in SEEDS:
            rng = np.random.default_rng([seed, len(name)])
            case = FAMILIES[name](rng, scale)
            for y, H in problems(rng, case):
                try:
                    error = abs(project(case, scale * y, H) / scale - case.p).max()
                except (ca.ProjectionError, cp.SolverError, TypeError):
                    error = np.inf
                found.append(error / max(abs(y).max(), 1))
    return np.array(found)


def summary(found):
    finite, failed = found[np.isfinite(found)], np.isinf(found).sum()
    failures = f", {failed} failed" if failed else ""
    return f"{np.median(finite):.0e} / {finite.max():.0e}{failures}"


def compare(label, names, problems, scale=1.0):
    found = [errors(project, names, problems, scale) for project in (ours, plain)]
    row(label, len(found[0]), *map(summary, found))


def definite(cond, size=1.0):
    def problems(rng, case):
        pairs = [definite_problem(rng, case, kind, cond) for kind in KINDS]
        return [(y, size * H) for y, H in pairs]

    return problems


def singular(rng, case):
    return [*(singular_problem(rng, case, kind) for kind in KINDS), exposed_problem(rng, case)]


def is_curved(name):
    case = FAMILIES[name](np.random.default_rng(0), 1)
    return bool(ca.ConvexSet(case.x, case.constraints)._geometry.form.cones.curved)


def main():
    curved = [name for name in FAMILIES if is_curved(name)]
    flat = [name for name in FAMILIES if name not in curved]
    print(f"{len(flat)} polyhedral and {len(curved)} curved families; median / largest error")
    header("case", "solves", "ours", "plain CVXPY")
    for label, names in (("polyhedra", flat), ("curved sets", curved)):
        for cond in (1e1, 1e4, 1e6, 1e8, 1e10, 1e12):
            compare(f"{label}, cond(H) = {cond:.0e}", names, definite(cond))
    compare("singular H, bounded sets", BOUNDED, singular)
    compare("H times 1e-8", FAMILIES, definite(10, 1e-8))
    for scale in (1e-9, 1e9):
        compare(f"set and y times {scale:.0e}", FAMILIES, definite(10), scale)


if __name__ == "__main__":
    main()
