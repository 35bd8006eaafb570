"""Identify the map that an incorrect proximal operator computes instead.

Many candidate maps fit a single input, so a candidate must reproduce both failures and passes.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from .._arrays import Array, peak
from .._space import Space
from ..metrics import Diagonal, Metric, Spectral
from ._conversions import metric_of
from ._faults import Counterexample, Fault
from ._judge import Case
from ._proximal_reference import ProximalReference

_MAX_SAMPLES = 30  # failures that a candidate must reproduce, and as many passes
_MIN_FAILURES = 4  # for any diagnosis
_SCALE_SAMPLES = 10  # failures from which to estimate a multiple of r
_DECADES, _HALVINGS = 8, 30  # range either side of 1, and steps, of the bisection for it
_UNEXPLAINED_FRACTION = 1e-3  # of an error, that a candidate may leave unexplained

Map = Callable[[Array, Metric], Array | None]
T = TypeVar("T")


class Diagnosis(NamedTuple):
    """A description of what the function computes, and the fault to report for it."""

    text: str = ""
    fault: Fault = Fault.NOT_MINIMAL


class _Observation(NamedTuple):
    y: Array
    metric: Metric
    got: Array
    error: float


def diagnose(
    reference: ProximalReference,
    failures: Sequence[Counterexample],
    passes: Sequence[tuple[Case, Array]],
    precision: str,
) -> Diagnosis:
    space = reference.problem.K._space
    wrong = [
        _Observation(each.y, metric_of(space, each.H), each.got, each.error)
        for each in _subsample(
            [each for each in failures if math.isfinite(each.error)], _MAX_SAMPLES
        )
        if each.got is not None
    ]
    right = [
        _Observation(c.y, metric_of(space, c.H), x, 0.0)
        for c, x in _subsample(passes, _MAX_SAMPLES)
    ]

    def fits(candidate: Map, evidence: list[_Observation]) -> bool:
        unverified = 0
        for y, metric, got, error in evidence:
            allowed = 2 * reference.allowance(y, metric, got, precision)
            if (x := candidate(y, metric)) is None:
                unverified += 1
            elif peak(got - x) > (
                min(error / 2, max(allowed, _UNEXPLAINED_FRACTION * error)) or allowed
            ):
                return False
        return 2 * unverified <= len(evidence)

    if len(wrong) >= _MIN_FAILURES:
        with np.errstate(over="ignore", invalid="ignore"):  # a wrong result may be enormous
            for diagnosis, candidate in _candidates(reference, wrong):
                if fits(candidate, wrong) and fits(candidate, right):
                    return diagnosis
    return Diagnosis()


def _candidates(
    reference: ProximalReference, wrong: list[_Observation]
) -> Iterator[tuple[Diagnosis, Map]]:
    problem, project, euclidean = reference.problem, reference.project, reference.euclidean
    prox, unconstrained_prox = problem.prox, problem.unconstrained

    def chain(first: Map, second: Map) -> Map:
        return lambda y, H: None if (x := first(y, H)) is None else second(x, H)

    yield Diagnosis("It ignores r: this is the projection onto K."), problem.without_regularizer
    yield (
        Diagnosis("The threshold ignores H: this is the map for H = I.", Fault.IGNORES_METRIC),
        lambda y, H: prox(y, euclidean),
    )
    yield (
        Diagnosis("It uses only the diagonal of H.", Fault.IGNORES_METRIC),
        lambda y, H: prox(
            y, H if isinstance(H, Diagonal) else Diagonal(H.array().diagonal().copy())
        ),
    )
    others: dict[str, Map] = {
        "It ignores K: this is the map of r alone.": unconstrained_prox,
        "It applies the map of r and then projects, which is not the joint map.": chain(
            unconstrained_prox, project
        ),
        "It projects and then applies the map of r, which is not the joint map.": chain(
            project, unconstrained_prox
        ),
        "This is y minus the right answer, as for the conjugate of r.": (
            lambda y, H: None if (x := prox(y, H)) is None else y - x
        ),
        "This is the map for the inverse of H.": lambda y, H: prox(y, _power(H, -1)),
        "This is the map for the square root of H.": lambda y, H: prox(y, _power(H, 0.5)),
        "This is the map for H squared.": lambda y, H: prox(y, _power(H, 2)),
        "It rescales H to a largest eigenvalue of 1, which changes the weight of r.": (
            lambda y, H: prox(y, H.normalised())
        ),
    }
    if (space := problem.K._space).complex:
        others["It treats the real and the imaginary parts apart."] = _separately_by_parts(
            prox, space
        )
    yield from ((Diagnosis(text), candidate) for text, candidate in others.items())

    def scaled(multiple: float) -> Map:
        return lambda y, H: prox(y, H, multiple)

    clearest = sorted(
        wrong, key=lambda seen: -seen.error / reference.size(seen.y, seen.metric, seen.got)
    )
    estimates = [_multiple(reference, seen) for seen in _subsample(clearest, _SCALE_SAMPLES)]
    roundings = (f"{estimate:.{digits}g}" for digits in range(1, 8) for estimate in estimates)
    for text in dict.fromkeys(f"{float(rounded):.7g}" for rounded in roundings):
        yield Diagnosis(f"This is the proximal map of {text} r."), scaled(float(text))


def _separately_by_parts(prox: Map, space: Space) -> Map:
    """prox(Re y) + i prox(Im y)."""
    imaginary = np.flatnonzero(space.imaginary)

    def candidate(y: Array, H: Metric) -> Array | None:
        imaginary_as_real = np.zeros(len(y))
        imaginary_as_real[imaginary - 1] = y[imaginary]
        x, other = prox(np.where(space.imaginary, 0.0, y), H), prox(imaginary_as_real, H)
        return (
            None if x is None or other is None else np.where(space.imaginary, np.roll(other, 1), x)
        )

    return candidate


def _multiple(reference: ProximalReference, seen: _Observation) -> float:
    """The c for which the prox of c r moves y as far as the function did.

    The distance in H grows with c, so this bisects on log c.
    """

    def squared_distance(x: Array) -> float:
        return float((x - seen.y) @ seen.metric.apply(x - seen.y))

    exponent, step = 0.0, _DECADES / 2
    for _ in range(_HALVINGS):
        if (x := reference.problem.prox(seen.y, seen.metric, 10**exponent)) is None:
            break
        exponent += step if squared_distance(x) < squared_distance(seen.got) else -step
        step /= 2
    return 10**exponent


def _power(H: Metric, exponent: float) -> Metric:
    if isinstance(H, Diagonal):
        return Diagonal(H.weights**exponent)
    order = np.argsort(H.spectrum**exponent)
    return Spectral(H.basis[order], H.spectrum[order] ** exponent, H.floor and H.floor**exponent)


def _subsample(items: Sequence[T], count: int) -> Sequence[T]:
    """At most `count` of them, evenly spaced."""
    return items[:: math.ceil(len(items) / count) or 1]
