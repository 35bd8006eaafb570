"""Check the projections and proximal maps of pyproximal, Optax and JAXopt, whichever are installed.

None is a dependency. Install them in an environment of their own; see docs/checking.md.
"""

import argparse
import itertools
from collections.abc import Callable, Iterator
from importlib import metadata, util
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

import cvx_adagrad as ca

N = 5
NORMAL = np.array([1.0, -2.0, 0.5, 3.0, 1.0])
ROWS = np.array([NORMAL, np.ones(N)])
TAU, SIGMA = 0.7, 1.5  # a step size and a weight; at 1, a misplaced one would not show


class Subject(NamedTuple):
    name: str
    fn: Callable[[Any], Any]
    K: ca.ConvexSet
    regularizer: cp.Expression | None = None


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
        return Subject(type(fn).__name__, fn, K)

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


def pyproximal_maps() -> Iterator[Subject]:
    """`prox(y, TAU)` of each convex function, as its documentation states the function."""
    import pyproximal as p
    from pylops import MatrixMult

    x, X, indicator = (
        cp.Variable(N, name="x"),
        cp.Variable((3, 4), name="X"),
        cp.transforms.indicator,
    )

    def subject(
        op: Any, f: cp.Expression, note: str = "", flat: bool = True, dual: bool = False
    ) -> Subject:
        (variable,) = f.variables()
        prox = op.proxdual if dual else op.prox

        def fn(y: Any) -> Any:
            return prox(y.ravel() if flat else y, TAU).reshape(y.shape)

        name = type(op).__name__.lstrip("_") + ".proxdual" * dual + f" ({note})" * bool(note)
        return Subject(name, fn, ca.ConvexSet(variable), TAU * f)

    l1, l2, weights, b = cp.norm1(x), cp.norm(x), abs(NORMAL), np.array([1.0, -2.0])
    columns, gram = cp.sum(cp.norm(X, axis=0)), ROWS.T @ ROWS + np.eye(N)
    turn, kernel = np.linalg.qr(gram)[0], np.array([1.0, -0.5, 0.25])
    circulant = np.transpose([np.roll(np.pad(kernel, (0, N - 3)), k) for k in range(N)])
    misfit, box = SIGMA / 2 * cp.sum_squares(ROWS @ x - b), indicator([x >= -1, x <= 1])
    down = cp.vstack([X[1:] - X[:-1], np.zeros((1, 4))])
    across = cp.hstack([X[:, 1:] - X[:, :-1], np.zeros((3, 1))])
    variation = cp.sum(cp.norm(cp.vstack([cp.vec(down, "C"), cp.vec(across, "C")]), axis=0))

    yield subject(p.Euclidean(SIGMA), SIGMA * l2)
    yield subject(p.Huber(SIGMA), cp.sum(cp.huber(x, SIGMA)) / (2 * SIGMA))
    yield subject(p.HuberCircular(SIGMA), cp.huber(l2, SIGMA) / (2 * SIGMA))
    yield subject(p.L1(SIGMA), SIGMA * l1)
    yield subject(p.L1(weights), weights @ cp.abs(x), "weights")
    yield subject(p.L1(SIGMA, g=NORMAL), SIGMA * cp.norm1(x - NORMAL), "g")
    yield subject(p.L2(sigma=SIGMA), SIGMA / 2 * cp.sum_squares(x))
    yield subject(
        p.L2(b=NORMAL, q=weights, sigma=SIGMA, alpha=0.3),
        SIGMA / 2 * cp.sum_squares(x - NORMAL) + 0.3 * weights @ x,
        "b, q",
    )
    yield subject(p.L2(MatrixMult(ROWS), b, sigma=SIGMA), misfit, "Op")
    yield subject(
        p.L2(MatrixMult(ROWS), b, sigma=SIGMA, densesolver="factorize"), misfit, "Op, factorize"
    )
    convolved = subject(
        p.L2Convolve(kernel, NORMAL, N, SIGMA), SIGMA / 2 * cp.sum_squares(circulant @ x - NORMAL)
    )
    yield convolved
    yield convolved._replace(name="L2Convolve (real part)", fn=lambda y: convolved.fn(y).real)
    yield subject(p.L21(3, SIGMA), SIGMA * columns)
    yield subject(
        p.L21_plus_L1(SIGMA, 0.8), SIGMA * (0.8 * cp.sum(cp.abs(X)) + 0.2 * columns), flat=False
    )
    yield subject(p.Nuclear((3, 4), SIGMA), SIGMA * cp.normNuc(X))
    yield subject(
        p.Orthogonal(p.L1(SIGMA), MatrixMult(turn), b=NORMAL), SIGMA * cp.norm1(turn @ x + NORMAL)
    )
    yield subject(
        p.Orthogonal(p.L1(SIGMA), MatrixMult(2 * turn[:2]), True, b, 4.0),
        SIGMA * cp.norm1(2 * turn[:2] @ x + b),
        "partial",
    )
    yield subject(p.Quadratic(MatrixMult(gram), NORMAL), cp.quad_form(x, gram) / 2 + NORMAL @ x)
    yield subject(p.Quadratic(b=NORMAL), NORMAL @ x, "b")
    yield subject(p.SingularValuePenalty((3, 4), p.L1(SIGMA)), SIGMA * cp.normNuc(X))
    yield subject(p.Sum([p.L1(SIGMA), p.Euclidean(SIGMA)]), SIGMA * (l1 + l2))
    yield subject(
        p.Sum([p.L1(SIGMA), p.Euclidean(SIGMA), p.Box(-1, 1)]), SIGMA * (l1 + l2) + box, "three"
    )
    yield subject(p.TV((N,), SIGMA), SIGMA * cp.tv(x))
    yield subject(p.TV((N,), SIGMA, niter=500, rtol=0), SIGMA * cp.tv(x), "500 iterations")
    yield subject(p.TV((3, 4), SIGMA), SIGMA * variation, "2-d")
    yield subject(
        p.VStack([p.L1(SIGMA), p.Euclidean(SIGMA)], nn=[2, 3]),
        SIGMA * (cp.norm1(x[:2]) + cp.norm(x[2:])),
    )

    yield subject(p.Euclidean(SIGMA), indicator([l2 <= SIGMA]), dual=True)
    yield subject(
        p.L1(SIGMA, g=NORMAL), indicator([cp.abs(x) <= SIGMA]) + NORMAL @ x, "g", dual=True
    )
    yield subject(p.L2(sigma=SIGMA), cp.sum_squares(x) / (2 * SIGMA), dual=True)
    yield subject(p.L21(3, SIGMA), indicator([cp.norm(X, axis=0) <= SIGMA]), dual=True)
    yield subject(p.Box(-1, 1), l1, dual=True)
    yield subject(p.EuclideanBall(0, 1), l2, dual=True)
    yield subject(p.Nuclear((3, 4), SIGMA), indicator([cp.sigma_max(X) <= SIGMA]), dual=True)

    yield subject(p.AffineSet(MatrixMult(ROWS), b, 10), indicator([ROWS @ x == b]))
    yield subject(p.Box(-1, 1), box)
    yield subject(p.EuclideanBall(0, 1), indicator([l2 <= 1]))
    yield subject(p.HalfSpace(NORMAL, 1), indicator([NORMAL @ x <= 1]))
    yield subject(p.Hankel((3, 4)), indicator([X[1:, :-1] == X[:-1, 1:]]))
    yield subject(p.L1Ball(N, 1), indicator([l1 <= 1]))
    yield subject(p.NuclearBall((3, 4), 1), indicator([cp.normNuc(X) <= 1]))
    yield subject(p.Simplex(N, 1), indicator([x >= 0, cp.sum(x) == 1]))


def _in_precisions(fn: Any, arguments: tuple[Any, ...]) -> Iterator[Callable[[Any], Any]]:
    """In JAX's default float32, then in float64."""
    import jax

    compiled = jax.jit(fn)
    for double in (False, True):

        def call(y: Any, double: bool = double) -> Any:
            with jax.enable_x64(double):
                return compiled(y, *arguments)

        yield call


def jaxopt_maps() -> Iterator[Subject]:
    """Each as its documentation states the function."""
    from jaxopt import prox

    x = cp.Variable(N, name="x")
    space, orthant, square = ca.ConvexSet(x), ca.ConvexSet(x, [x >= 0]), cp.sum_squares(x)
    table = {
        "prox_elastic_net": ((SIGMA, 0.4), space, cp.norm1(x) + 0.4 * square / 2),
        "prox_group_lasso": (SIGMA, space, cp.norm(x)),
        "prox_lasso": (SIGMA, space, cp.norm1(x)),
        "prox_non_negative_lasso": (SIGMA, orthant, cp.norm1(x)),
        "prox_non_negative_ridge": (SIGMA, orthant, square),
        "prox_ridge": (SIGMA, space, square),
    }
    for name, (weight, K, f) in table.items():
        for fn in _in_precisions(getattr(prox, name), (weight, TAU)):
            yield Subject(name, fn, K, TAU * SIGMA * f)


def optax_maps() -> Iterator[Subject]:
    """Optax has no proximal maps but its projections, which are those of indicators."""
    for name, fn, K, _ in optax_projections():
        yield Subject(
            name, fn, ca.ConvexSet(K.variable), cp.transforms.indicator(list(K.constraints))
        )


def optax_projections() -> Iterator[Subject]:
    from optax import projections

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
    for name, (arguments, K) in table.items():
        for fn in _in_precisions(getattr(projections, name), arguments):
            yield Subject(name, fn, K)


LIBRARIES = {
    "pyproximal": {"projections": pyproximal_projections, "proximal": pyproximal_maps},
    "optax": {"projections": optax_projections, "proximal": optax_maps},
    "jaxopt": {"proximal": jaxopt_maps},
}


def check(subject: Subject, seed: int, in_full: bool) -> None:
    name, fn, K, regularizer = subject
    report = ca.check_projection(fn, K, seed=seed, regularizer=regularizer)
    verdict = ", ".join(report.faults) or ("ok" if report.ok else "inconclusive")
    if report.imprecision:
        verdict += f" ({report.imprecision:.1e})"
    if report.diagnosis:
        verdict += f". {report.diagnosis}"
    print(f"  {name:26}{report.precision:9}{report.skipped:3} skipped  {verdict}", flush=True)
    if in_full and not report.ok:
        print(report)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=LIBRARIES, help="check one library")
    parser.add_argument("--kind", choices=["projections", "proximal"], help="check one kind of map")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--reports", action="store_true", help="print each failure in full")
    options = parser.parse_args()
    for library in [options.only] if options.only else LIBRARIES:
        if util.find_spec(library) is None:
            print(f"{library} is not installed")
            continue
        for kind, subjects in LIBRARIES[library].items():
            if options.kind in (None, kind):
                print(library, metadata.version(library), kind)
                for subject in subjects():
                    check(subject, options.seed, options.reports)


if __name__ == "__main__":
    main()
