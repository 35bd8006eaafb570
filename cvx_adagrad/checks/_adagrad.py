"""Cross-check a whole AdaGrad implementation on a stream of gradients."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from .._arrays import Array, peak
from .._inputs import as_choice, as_count, as_number
from .._space import Point, Space
from ..errors import InputError, SizeLimitError, UnboundedSetError
from ..learners import AdaGrad
from ..metrics import Metric
from ..sets import ConvexSet
from ._adagrad_report import AdaGradReport
from ._arguments import as_list, check_function
from ._calls import Outcome, call, coarser, in_order, working_precision
from ._conversions import users_point
from ._proximal_reference import ProximalReference
from ._reference import Reference
from ._regularized import Regularized
from ._streams import plain_stream, regularized_stream
from ._variants import Cause, Causes, candidate_causes, penalty, updates

_EVIDENCE_ROUNDS = (100, 5)  # rounds, from the first that differs, that a cause must reproduce


def check_adagrad(
    step: Callable[[Point], Any],
    K: ConvexSet,
    eta: float | str,
    metric: str = "diagonal",
    eps: float | str = "auto",
    x0: Point | None = None,
    regularizer: cp.Expression | None = None,
    *,
    gradients: Iterable[Point] | None = None,
    tol: float = 1e-6,
    seed: int = 0,
) -> AdaGradReport:
    """Test an AdaGrad implementation against `AdaGrad`, and find the first round that differs.

    Each reference step starts from the implementation's own last point, so errors do not add up.

    Parameters
    ----------
    step : callable
        ``step(g)`` of a fresh optimiser whose current point is `x0`. It returns the next point.
        Gradients and points are dicts or lists if K's variables are.
    K, eta, metric, eps, x0, regularizer
        As for `AdaGrad`, with a fixed eta and a "diagonal" or "full" metric. Without `x0`, the run
        starts at the point of K nearest the origin.
    gradients : iterable of points, optional
        The default is 100 seeded gradients that start on the scale of `eps`, where conventions
        differ most. With a regulariser, their sizes also range across that of its subgradients.
    tol, seed
        As for `check_projection`.

    Returns
    -------
    AdaGradReport
        The verdict, with the first round that differs and its likely causes.
    Examples
    --------
    >>> x = cp.Variable(2)
    >>> K = ConvexSet(x, [cp.norm(x) <= 1])
    >>> check_adagrad(AdaGrad(K, 0.5, eps=0.1).step, K, 0.5, eps=0.01).causes
    ('another eps convention: sqrt(G + eps)',)
    """
    check_function(step, "step", ("g",))
    if isinstance(eta, str) and eta == "auto":
        raise InputError("`eta` must be the implementation's fixed step size, or 'worst-case'.")
    ours = AdaGrad(K, eta, as_choice(metric, ("diagonal", "full"), "metric"), eps, x0, regularizer)
    tol, space, start = as_number(tol, "tol", zero_ok=True), K._space, ours.point
    problem = None if regularizer is None else Regularized(K, regularizer)
    proximal = ProximalReference(problem, tol, ours._eta) if problem else None
    reference = proximal or Reference(K._geometry, tol)
    entries, rng = ours._coordinates, np.random.default_rng(as_count(seed, "seed", 0))
    fixed_eps = None if isinstance(ours.eps, str) else ours.eps
    if gradients is None and proximal:
        stream = regularized_stream(proximal, start, ours._eta, fixed_eps, rng)
    elif gradients is None:
        stream = plain_stream(len(start), fixed_eps or 1.0, rng)
    else:
        stream = as_list(gradients, "gradients", lambda g, name: entries.point(g, name).copy())
    first = next((t for t, g in enumerate(stream) if g.any()), None)
    if first is None:
        raise InputError("`gradients` must hold a gradient that is not zero.")
    if fixed_eps is None:
        ours.step(space.unflatten(stream[first]))

    outcomes: list[Outcome] = []
    for g in stream:
        outcomes.append(call(in_order(step, entries), space, g=space.unflatten(g)))
        if outcomes[-1].point is None:
            break
    replay = _Replay(reference, ours, start, stream, outcomes, first if fixed_eps is None else 0)
    return _report(replay, space, stream, outcomes)


class _Round(NamedTuple):
    """One round's flat points, and whether the implementation agrees (None if undecided)."""

    x: Array
    expected: Array | None
    agrees: bool | None
    projected: bool = False
    regularized: bool = False


class _Replay:
    """Recomputes each step from the point that the implementation played.

    In the first `idle` rounds, an automatic eps still awaits a nonzero gradient, and the point does
    not move.
    """

    def __init__(
        self,
        reference: Reference,
        ours: AdaGrad,
        start: Array,
        stream: list[Array],
        outcomes: list[Outcome],
        idle: int,
    ) -> None:
        self.problem = reference.problem if isinstance(reference, ProximalReference) else None
        self._idle = idle
        self._reference, self._ours, self._stream = reference, ours, stream[: len(outcomes)]
        self._results = [outcome.point for outcome in outcomes]
        self._played = [start, *(point for point in self._results if point is not None)]
        self._precision = coarser(working_precision(outcomes), *(o.precision for o in outcomes))

    def rounds(self, causes: Causes = (), start: int = 0) -> Iterator[_Round]:
        """Replay the variant of AdaGrad with these causes, skipping the first `start` rounds."""
        ours = self._ours
        stream = self._with_subgradients if Cause.SUBGRADIENT in causes else self._stream
        steps = updates(causes, stream, ours.K._space, ours.metric, float(ours.eps))
        for t, (direction, H) in itertools.islice(enumerate(steps), start, None):
            yield self._round(t, self._ours._eta * direction, H, causes)

    def diagnose(self, first: int) -> Causes:
        """The fewest causes that explain round `first`, counted from 0, and those around it.

        A second mistake may show only much later, so a long window is tried before a short one.
        """
        fitting = (
            causes
            for window in _EVIDENCE_ROUNDS
            for causes in candidate_causes(self.problem is not None, self._ours.K._space.complex)
            if self._explains(causes, first, window)
        )
        return next(fitting, ())

    @cached_property
    def _with_subgradients(self) -> list[Array]:
        """Each gradient plus a subgradient of r at the point played. Empty if unavailable."""
        slopes = self.problem and self.problem.subgradients(self._played[: len(self._stream)])
        return [g + slope for g, slope in zip(self._stream, slopes, strict=True)] if slopes else []

    def _explains(self, causes: Causes, first: int, window: int) -> bool:
        if Cause.SUBGRADIENT in causes and not self._with_subgradients:
            return False
        later = itertools.islice(self.rounds(causes, first), window)
        earlier = itertools.islice(self.rounds(causes), first)
        try:
            return bool(next(later).agrees) and all(
                other.agrees is not False for other in itertools.chain(later, earlier)
            )
        except (UnboundedSetError, SizeLimitError):  # this variant cannot run on this set
            return False

    def _round(self, t: int, move: Array, H: Metric, causes: Causes) -> _Round:
        reference, x, got = self._reference, self._played[t], self._results[t]
        y = x - move
        expected = self._next_point(t, y, H, causes)
        if got is None or expected is None:
            return _Round(x, expected, False if got is None else None)
        # If the step cancels x, y is small but its rounding error is on the scale of x.
        data = max(y, x, key=peak)
        if t < self._idle or (Cause.NO_PROJECTION in causes and not self.problem):
            H = reference.euclidean
        allowed = reference.allowance(data, H, expected, self._precision)
        error = peak(got - expected)
        if (
            Cause.TIES in causes
            and (member := reference.project(got, reference.euclidean)) is not None
        ):
            error = max(peak(H.range_part(got - expected)), peak(got - member))
        if error <= allowed and reference.is_vacuous(allowed, data, H, expected):
            return _Round(x, expected, None)
        if causes:
            return _Round(x, expected, error <= allowed)

        def matters(cause: Cause) -> bool:
            other = self._next_point(t, y, H, (cause,))
            return other is not None and peak(other - expected) > allowed

        regularized = self.problem is not None and matters(Cause.NO_REGULARIZER)
        return _Round(x, expected, error <= allowed, matters(Cause.NO_PROJECTION), regularized)

    def _next_point(self, t: int, y: Array, H: Metric, causes: Causes) -> Array | None:
        problem, project = self.problem, self._reference.project
        weight = 0.0 if t < self._idle else penalty(causes, self._ours._eta)
        if problem is None:
            return y if Cause.NO_PROJECTION in causes else project(y, H)
        if Cause.NO_PROJECTION in causes:
            return problem.unconstrained(y, H, weight) if weight else y
        if not weight:
            return problem.without_regularizer(y, H)
        if Cause.PROX_THEN_PROJECTION in causes:
            x = problem.unconstrained(y, H, weight)
            return None if x is None else project(x, H)
        return problem.prox(y, H, weight)


def _report(
    replay: _Replay, space: Space, stream: list[Array], outcomes: list[Outcome]
) -> AdaGradReport:
    rounds: list[_Round] = []
    for last in replay.rounds():
        rounds.append(last)
        if last.agrees is False:
            break
    skipped = sum(each.agrees is None for each in rounds)
    projected = sum(each.projected for each in rounds)
    regularized = sum(each.regularized for each in rounds) if replay.problem else None
    points = [space.unflatten(g) for g in stream]
    gradients, checked = points if space.container else np.array(points), len(rounds) - skipped
    report = AdaGradReport(space, gradients, checked, skipped, projected, regularized)
    if last.agrees is not False:
        return report
    outcome = outcomes[len(rounds) - 1]
    report = dataclasses.replace(
        report,
        round=len(rounds),
        x=users_point(space, last.x),
        got=users_point(space, outcome.value, outcome.fault),
        expected=users_point(space, last.expected),
    )
    if outcome.point is None or last.expected is None:
        return dataclasses.replace(report, detail=outcome.detail, error=math.inf)
    error, causes = peak(outcome.point - last.expected), replay.diagnose(len(rounds) - 1)
    detail = f"The next point is off by {error:.3g}."
    return dataclasses.replace(report, causes=causes, detail=detail, error=error)
