"""Check the convex projections of pyproximal and Optax, whichever are installed.

Neither is a dependency. Install them in an environment of their own; see docs/checking.md.
"""

import argparse
import itertools
from collections.abc import Callable, Iterator
from importlib import metadata, util
from typing import Any

import cvxpy as cp
import numpy as np

import cvx_adagrad as ca

N = 5
NORMAL = np.array([1.0, -2.0, 0.5, 3.0, 1.0])
ROWS = np.array([NORMAL, np.ones(N)])

Subject = tuple[str, Callable[[Any], Any], ca.ConvexSet]


def _set(constraints: Callable[[Any], list[Any]], shape: Any = N) -> ca.ConvexSet:
    x = cp.Variable(shape, name="x")
    return ca.ConvexSet(x, constraints(x))


BOX = _set(lambda x: [x >= -1, x <= 1])
SIMPLEX = _set(lambda x: [x >= 0, cp.sum(x) == 1])
L1_BALL = _set(lambda x: [cp.norm1(x) <= 1])
BALL = _set(lambda x: [cp.norm(x) <= 1])
HALFSPACE = _set(lambda x: [NORMAL @ x <= 1])


def pyproximal_projections() -> Iterator[Subject]:
    """Each with its default tolerances and iteration counts."""
    from pylops import MatrixMult
    from pyproximal import projection as p

    def subject(fn: Any, K: ca.ConvexSet) -> Subject:
        return type(fn).__name__, fn, K

    box, halfspace = p.BoxProj(-1, 1), p.HalfSpaceProj(NORMAL, 1)
    pairs = list(itertools.combinations(range(N), 2))
    yield subject(
        p.AffineSetProj(MatrixMult(ROWS), np.ones(2), niter=10), _set(lambda x: [ROWS @ x == 1])
    )
    yield subject(box, BOX)
    yield subject(p.EuclideanBallProj(0, 1), BALL)
    yield subject(
        p.GenericIntersectionProj([box, halfspace]),
        _set(lambda x: [x >= -1, x <= 1, NORMAL @ x <= 1]),
    )
    yield subject(halfspace, HALFSPACE)
    yield subject(p.HankelProj(), _set(lambda x: [x[1:, :-1] == x[:-1, 1:]], (3, 4)))
    yield subject(
        p.HyperPlaneBoxProj(NORMAL, 1, -1, 1), _set(lambda x: [x >= -1, x <= 1, NORMAL @ x == 1])
    )
    yield subject(
        p.IntersectionProj(N, 1, np.ones((N, N))),
        _set(lambda x: [cp.abs(x[i] - x[j]) <= 1 for i, j in pairs]),
    )
    yield subject(p.L1BallProj(N, 1), L1_BALL)
    yield subject(p.NuclearBallProj(3, 1), _set(lambda x: [cp.normNuc(x) <= 1], (3, 4)))
    yield subject(p.SimplexProj(N, 1), SIMPLEX)


def optax_projections() -> Iterator[Subject]:
    """Each in JAX's default float32, then in float64."""
    import jax
    from optax import projections

    def in_precision(fn: Any, arguments: tuple[Any, ...], double: bool) -> Callable[[Any], Any]:
        compiled = jax.jit(fn)

        def project(y: Any) -> Any:
            with jax.enable_x64(double):
                return compiled(y, *arguments)

        return project

    line = np.eye(N) - np.outer(NORMAL, NORMAL) / (NORMAL @ NORMAL)
    table: dict[str, tuple[tuple[Any, ...], ca.ConvexSet]] = {
        "projection_box": ((-1.0, 1.0), BOX),
        "projection_halfspace": ((NORMAL, 1.0), HALFSPACE),
        "projection_hypercube": ((), _set(lambda x: [x >= 0, x <= 1])),
        "projection_hyperplane": ((NORMAL, 1.0), _set(lambda x: [NORMAL @ x == 1])),
        "projection_l1_ball": ((), L1_BALL),
        "projection_l2_ball": ((), BALL),
        "projection_linf_ball": ((), BOX),
        "projection_non_negative": ((), _set(lambda x: [x >= 0])),
        "projection_simplex": ((), SIMPLEX),
        "projection_vector": ((NORMAL,), _set(lambda x: [line[1:] @ x == 0])),
    }
    for (name, (arguments, K)), double in itertools.product(table.items(), (False, True)):
        yield name, in_precision(getattr(projections, name), arguments, double), K


LIBRARIES = {"pyproximal": pyproximal_projections, "optax": optax_projections}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=LIBRARIES, help="check one library")
    parser.add_argument("--reports", action="store_true", help="print each failure in full")
    options = parser.parse_args()
    for library in [options.only] if options.only else LIBRARIES:
        if util.find_spec(library) is None:
            print(f"{library} is not installed")
            continue
        print(library, metadata.version(library))
        for name, fn, K in LIBRARIES[library]():
            report = ca.check_projection(fn, K)
            verdict = ", ".join(report.faults) or ("ok" if report.ok else "inconclusive")
            if report.imprecision:
                verdict += f" ({report.imprecision:.1e})"
            print(
                f"  {name:26}{report.precision:9}{report.skipped:3} skipped  {verdict}", flush=True
            )
            if options.reports and not report.ok:
                print(report)


if __name__ == "__main__":
    main()
