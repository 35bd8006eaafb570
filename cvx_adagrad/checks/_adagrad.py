"""Cross-check a whole AdaGrad implementation on a stream of gradients."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Array, peak
from .._inputs import as_count, as_number
from ..errors import InputError, SizeLimitError, UnboundedSetError
from ..learners import AdaGrad
from ..metrics import Metric
from ..sets import ConvexSet
from ._adagrad_report import AdaGradReport
from ._arguments import as_list, check_function
from ._calls import Outcome, call, coarser, in_order, working_precision
from ._numbers import significant
from ._reference import Reference
from ._variants import Cause, Causes, suspects, updates

_ROUNDS = 100
_EVIDENCE = (100, 5)  # rounds, from the first that differs, which a cause has to reproduce


def check_adagrad(
    step: Callable[[Array], Any],
    K: ConvexSet,
    eta: float | str,
    metric: str = "diagonal",
    eps: float | str = "auto",
    x0: ArrayLike | None = None,
    *,
    gradients: Iterable[ArrayLike] | None = None,
    tol: float = 1e-6,
    seed: int = 0,
) -> AdaGradReport:
    """Find the first round in which `step` differs from ``AdaGrad(K, eta, metric, eps, x0).step``.

    Each of our steps starts from the implementation's own last point, so errors do not add up.

    Parameters
    ----------
    step : callable
        ``step(g)`` of a fresh optimiser that stands at `x0`. It returns the next point.
    K, eta, metric, eps, x0
        As for `AdaGrad`.
    gradients : iterable of array_like, optional
        The default is 100 seeded rounds on the scale of `eps`, where conventions differ most.
    tol, seed
        As for `check_projection`.

    Examples
    --------
    >>> import cvxpy as cp
    >>> x = cp.Variable(2)
    >>> K = ConvexSet(x, [cp.norm(x) <= 1])
    >>> check_adagrad(AdaGrad(K, 0.5, eps=0.1).step, K, 0.5, eps=0.01).causes
    ('another eps convention: sqrt(G + eps)',)
    """
    check_function(step, "step", ("g",))
    ours = AdaGrad(K, eta, metric, eps, x0)
    reference, start = Reference(K.geometry, as_number(tol, "tol", zero_ok=True)), ours.x.ravel()
    entries, rng = ours.coordinates, np.random.default_rng(as_count(seed, "seed", 0))
    if gradients is None:
        stream = _stream(len(start), 1.0 if isinstance(ours.eps, str) else ours.eps or 1.0, rng)
    else:
        stream = as_list(gradients, "gradients", lambda g, name: entries.point(g, name).copy())
    first = next((g for g in stream if g.any()), None)
    if first is None:
        raise InputError("`gradients` must hold a gradient that is not zero.")
    if ours.eps == "auto":
        ours.step(first.reshape(K.shape))

    outcomes: list[Outcome] = []
    for g in stream:
        outcomes.append(call(in_order(step, entries), K.shape, g=g.reshape(K.shape)))
        if outcomes[-1].point is None:
            break
    replay = _Replay(reference, ours, start, stream, outcomes)
    return _report(replay, np.reshape(stream, (-1, *K.shape)), outcomes)


class _Round(NamedTuple):
    """Flat points, and whether the implementation agrees: None if that cannot be told."""

    x: Array
    expected: Array | None
    agrees: bool | None
    projected: bool = False


class _Replay:
    """Steps taken from the points that an implementation played."""

    def __init__(
        self,
        reference: Reference,
        ours: AdaGrad,
        start: Array,
        stream: list[Array],
        outcomes: list[Outcome],
    ) -> None:
        self._reference, self._ours, self._stream = reference, ours, stream[: len(outcomes)]
        self._results = [outcome.point for outcome in outcomes]
        self._played = [start, *(point for point in self._results if point is not None)]
        self._precision = coarser(working_precision(outcomes), *(o.precision for o in outcomes))

    def rounds(self, causes: Causes = (), start: int = 0) -> Iterator[_Round]:
        """Those of the variant with these causes, leaving out the first `start`."""
        steps = updates(causes, self._stream, self._ours.metric, float(self._ours.eps))
        for t, (direction, H) in itertools.islice(enumerate(steps), start, None):
            yield self._round(t, self._ours.eta * direction, H, Cause.TIES in causes)

    def diagnose(self, first: int) -> Causes:
        """The fewest causes that explain round `first`, counted from 0, and those around it.

        A second mistake may show only much later, so a long stretch is tried before a short one.
        """
        fitting = (
            causes
            for stretch in _EVIDENCE
            for causes in suspects()
            if self._explains(causes, first, stretch)
        )
        return next(fitting, ())

    def _explains(self, causes: Causes, first: int, stretch: int) -> bool:
        later = itertools.islice(self.rounds(causes, first), stretch)
        earlier = itertools.islice(self.rounds(causes), first)
        try:
            return bool(next(later).agrees) and all(
                other.agrees is not False for other in itertools.chain(later, earlier)
            )
        except (UnboundedSetError, SizeLimitError):  # this variant cannot run on this set
            return False

    def _round(self, t: int, move: Array, H: Metric | None, any_minimiser: bool) -> _Round:
        reference, x, got = self._reference, self._played[t], self._results[t]
        y = x - move
        expected = y if H is None else reference.project(y, H)
        if got is None or expected is None:
            return _Round(x, expected, False if got is None else None)
        # Where the step cancels x, y is small but has the rounding of both.
        data = max(y, x, key=peak)
        H = H or reference.euclidean
        allowed = reference.allowance(data, H, expected, self._precision)
        error = peak(got - expected)
        if any_minimiser and (member := reference.project(got, reference.euclidean)) is not None:
            error = max(peak(H.range_part(got - expected)), peak(got - member))
        if error <= allowed and reference.excuses_anything(allowed, data, expected):
            return _Round(x, expected, None)
        return _Round(x, expected, error <= allowed, peak(y - expected) > allowed)


def _report(replay: _Replay, gradients: Array, outcomes: list[Outcome]) -> AdaGradReport:
    rounds: list[_Round] = []
    for last in replay.rounds():
        rounds.append(last)
        if last.agrees is False:
            break
    skipped = sum(each.agrees is None for each in rounds)
    projected = sum(each.projected for each in rounds)
    report = AdaGradReport(gradients, len(rounds) - skipped, skipped, projected)
    if last.agrees is not False:
        return report
    outcome, shape = outcomes[len(rounds) - 1], gradients.shape[1:]
    report = dataclasses.replace(
        report,
        round=len(rounds),
        x=last.x.reshape(shape),
        got=outcome.value,
        expected=None if last.expected is None else last.expected.reshape(shape),
    )
    if outcome.point is None or last.expected is None:
        return dataclasses.replace(report, detail=outcome.detail, error=math.inf)
    error, causes = peak(outcome.point - last.expected), replay.diagnose(len(rounds) - 1)
    detail = f"The next point is off by {error:.3g}."
    return dataclasses.replace(report, causes=causes, detail=detail, error=error)


def _stream(size: int, scale: float, rng: np.random.Generator) -> list[Array]:
    """Noise around a drift that reaches the boundary and then turns; uneven, sparse, once zero."""
    drifts = rng.standard_normal((2, size)).repeat(_ROUNDS // 2, axis=0)
    gradients = (drifts + rng.standard_normal(drifts.shape)) * 10 ** rng.uniform(-0.5, 1, size)
    # Growing gradients keep the steps from shrinking.
    gradients *= np.geomspace(1, 1e3, _ROUNDS)[:, None]
    gradients[1:] *= rng.random((_ROUNDS - 1, size)) > 0.2
    gradients[_ROUNDS // 4] = 0
    return list(significant(scale * gradients, 3))
