"""Cross-check a projection or a proximal map against the general solver."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import cvxpy as cp
import numpy as np

from .._arrays import Array
from .._inputs import as_choice, as_count, as_number
from .._labels import Coordinates
from .._space import Point
from ..errors import InputError, InputTypeError
from ..metrics import check_dense_size
from ..sets import ConvexSet, as_set
from ._arguments import as_list, check_function, read_metric
from ._calls import in_order
from ._conversions import metric_of, users_example
from ._diagnosis import Diagnosis, diagnose
from ._faults import Counterexample, Fault
from ._judge import Judge, ProximalJudge
from ._metrics import Metrics
from ._picture import Scene
from ._points import Points
from ._projection_report import ProjectionReport
from ._proximal_reference import ProximalReference
from ._proximal_search import ProximalSearch
from ._reference import Reference
from ._regularized import Regularized
from ._search import Search
from ._shrink import shrink
from ._snippet import name_in_code

_WRONG_POINT = {
    Fault.INFEASIBLE,
    Fault.MOVES_MEMBERS,
    Fault.NOT_NEAREST,
    Fault.NOT_MINIMAL,
    Fault.IGNORES_METRIC,
}


def check_projection(
    fn: Callable[..., Any],
    K: ConvexSet,
    metric: str | None = None,
    singular: bool = False,
    tol: float = 1e-6,
    seed: int = 0,
    *,
    regularizer: cp.Expression | None = None,
    points: Iterable[Point] = (),
    metrics: Iterable[Any] = (),
    trials: int = 1000,
) -> ProjectionReport:
    """Test your own projection onto K, or proximal map, against a verified solver.

    This searches for a point y and a metric H at which `fn` does not return a minimiser over K of::

        (x - y)' H (x - y) / 2 + r(x)

    where r is the regulariser, or 0. It classifies any fault, and simplifies the failing input to
    short numbers. A pass is evidence, not proof.

    Parameters
    ----------
    fn : callable
        ``fn(y)``, or ``fn(y, H)`` with a `metric`. It gets NumPy arrays in double precision, and
        may return NumPy, JAX or PyTorch ones. Points are dicts or lists if K's variables are.
    K : ConvexSet
        The set, at its current parameter values.
    metric : {None, "diagonal", "full"}
        Whether H is absent, real weights shaped like y, or a matrix over the entries: the variables
        in order, each by rows. With complex variables the matrix is Hermitian.
    singular : bool
        Also try singular metrics, under which any minimiser passes. K must be bounded or
        polyhedral.
    tol : float
        The error allowed in an entry, beyond rounding. It is relative to the largest side of K's
        bounding box; or to the data, if K is unbounded or a point. With a regulariser it is
        relative to the data, but never to more than that side.
    seed : int
        The same seed gives the same inputs.    regularizer : cvxpy.Expression, optional
        A convex scalar r(x) in K's variables, with any step size multiplied in. H must be definite.
    points, metrics : iterable
        Further values of y and of H. Each point is tried with each of these metrics.
    trials : int
        The most inputs to generate. The search stops sooner once a fault is beyond doubt.

    Returns
    -------
    ProjectionReport
        The verdict, with a counterexample for each kind of fault that was found.
    Examples
    --------
    >>> x = cp.Variable(2)
    >>> K = ConvexSet(x, [cp.norm(x) <= 1])
    >>> check_projection(lambda y: y / max(1, np.linalg.norm(y)), K).ok
    True
    >>> check_projection(lambda y, H: y / max(1, np.linalg.norm(y)), K, "diagonal").fault
    'ignores the metric'
    >>> soft = lambda y: y - np.clip(y, -1, 1)
    >>> check_projection(soft, ConvexSet(x), regularizer=cp.norm1(x) / 2).diagnosis
    'This is the proximal map of 2 r.'
    """
    space, geometry = as_set(K)._space, K._geometry
    regularized = regularizer is not None
    _check_metric_options(K, metric, singular, regularized)
    advice = " It gets H if, and only if, `metric` is 'diagonal' or 'full'."
    check_function(fn, "fn", ("y", "H") if metric else ("y",), advice)
    tol, trials = as_number(tol, "tol", zero_ok=True), as_count(trials, "trials", 1)
    rng = np.random.default_rng(as_count(seed, "seed", 0))
    entries = Coordinates(space)
    own_points = as_list(points, "points", lambda y, name: entries.point(y, name).copy())
    own_metrics = as_list(
        metrics,
        "metrics",
        lambda H, name: _as_given_metric(H, name, K, metric, entries, regularized),
    )

    problem = None if regularizer is None else Regularized(K, regularizer)
    reference = ProximalReference(problem, tol) if problem else Reference(geometry, tol)
    judge = (ProximalJudge if problem else Judge)(in_order(fn, entries), space, reference)
    source = Metrics(metric, space, singular, own_metrics, rng, regularized)
    search = (ProximalSearch if problem else Search)(judge, Points(reference, rng), source)
    search.run(own_points, trials)

    groups = _by_fault(search.failures)
    examples = {fault: shrink(group, judge) for fault, group in groups.items()}
    diagnosis = Diagnosis()
    if isinstance(reference, ProximalReference):
        diagnosis = diagnose(reference, search.failures, search.passes, judge.precision)
    names = {fault: diagnosis.fault if fault is Fault.NOT_MINIMAL else fault for fault in groups}
    flat = {name: dataclasses.replace(examples[fault], fault=name) for fault, name in names.items()}
    slight = [failure.error / failure.size for failure in groups.get(Fault.IMPRECISE, [])]
    kind = f"{metric or 'Euclidean'} metric{', singular too' * bool(singular)}"
    return ProjectionReport(
        checked=search.checked,
        skipped=search.skipped,
        faults={names[fault]: len(group) for fault, group in groups.items()},
        counterexamples={name: users_example(space, example) for name, example in flat.items()},
        diagnosis=diagnosis.text,
        imprecision=max(slight, default=0.0),
        precision=judge.precision,
        _name=name_in_code(fn),
        _settings=f"{kind}, tol {tol:g}, seed {seed}",
        _scene=Scene(K, problem),
        _space=space,
        _flat=next(iter(flat.values()), None),
    )


def assert_projection(fn: Callable[..., Any], K: ConvexSet, *args: Any, **options: Any) -> None:
    """Run `check_projection` as an assertion, for use in a test suite.

    It takes the same arguments as `check_projection`.

    Raises
    ------
    AssertionError
        If the report is not `ok`. The message is the report.
    """
    __tracebackhide__ = True  # pytest then points at the caller's line
    report = check_projection(fn, K, *args, **options)
    if not report.ok:
        raise AssertionError(str(report))


def _by_fault(failures: list[Counterexample]) -> dict[Fault, list[Counterexample]]:
    groups = {fault: [found for found in failures if found.fault is fault] for fault in Fault}
    # A wrong formula has small errors near the inputs where it is right: not a separate fault.
    if any(groups[fault] for fault in _WRONG_POINT):
        del groups[Fault.IMPRECISE]
    return {fault: group for fault, group in groups.items() if group}


def _check_metric_options(
    K: ConvexSet, metric: str | None, singular: bool, regularized: bool
) -> None:
    if metric is not None and as_choice(metric, ("diagonal", "full"), "metric") == "full":
        check_dense_size(K._geometry.size)
    if not isinstance(singular, bool | np.bool_):
        raise InputTypeError(f"`singular` must be True or False, not {singular!r}.")
    if singular:
        if metric is None:
            raise InputError("`singular` needs metric='diagonal' or metric='full'.")
        _check_singular(K, regularized, "`singular` is True")


def _check_singular(K: ConvexSet, regularized: bool, cause: str) -> None:
    if regularized:
        raise InputError(
            f"{cause}, but a `regularizer` needs a positive definite metric: it would take "
            "infinite steps in the directions that H does not see."
        )
    K._geometry.check_singular_metric()


def _as_given_metric(
    H: Any, name: str, K: ConvexSet, kind: str | None, entries: Coordinates, regularized: bool
) -> Array:
    """Validate one of the user's `metrics`, and return it as weights or a matrix, by `kind`."""
    if kind is None:
        raise InputError("`metrics` needs metric='diagonal' or metric='full'.")
    array = read_metric(H, name, entries)
    if metric_of(K._space, array).singular:
        _check_singular(K, regularized, f"`{name}` is singular")
    if array.ndim == 1:
        return np.diag(array) if kind == "full" else array
    if kind != "full":
        raise InputError(f"`{name}` is a full matrix, but `metric` is 'diagonal'.")
    return array
