"""AdaGrad's update, and the usual ways to get it wrong."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum

import numpy as np

from .._arrays import Array
from .._space import Space
from ..metrics import Diagonal, DiagonalHistory, FullHistory, Metric, Spectral


class Cause(StrEnum):
    """The common mistakes that `check_adagrad` recognises. Each member equals its text.

    G is the sum of the gradients' outer products, H is the metric, and r is the regulariser. The
    implementation's run is reproduced by:

    ``EUCLIDEAN``, ``NO_PROJECTION``, ``SQUARED``
        A Euclidean projection, no projection, or a projection in H squared.
    ``LAG``, ``PROJECTION_LAG``
        The previous round's H, throughout or in the projection alone.
    ``EPS_OUTSIDE``, ``EPS_UNSQUARED``, ``EPS_ABSENT``
        ``sqrt(G) + eps``, ``sqrt(G + eps)`` or ``sqrt(G)`` in place of ``sqrt(G + eps^2)``.
    ``ROOT_DIAGONAL``
        The diagonal of the matrix square root.
    ``OTHER_METRIC``
        The full metric in place of the diagonal one, or the reverse.
    ``TIES``
        A minimiser under a singular H other than the one nearest the unprojected point.
    ``NO_REGULARIZER``, ``WITHOUT_ETA``, ``DOUBLED``, ``HALVED``
        0, r, ``2 eta r`` or ``eta r / 2`` in place of ``eta r``.
    ``EUCLIDEAN_PROX``
        The proximal map for H = I.
    ``PROX_THEN_PROJECTION``
        The proximal map of r alone, followed by a projection onto the set.
    ``SUBGRADIENT``
        A subgradient of r added to the gradient, as in weight decay, and a plain projection.
    ``UNPAIRED``
        Separate weights for the real and the imaginary part of an entry, which should share one.
    """

    EUCLIDEAN = "Euclidean projection"
    NO_PROJECTION = "no projection"
    SQUARED = "projection in H^2, without the root"
    LAG = "the metric lags a round"
    PROJECTION_LAG = "the projection's metric lags a round"
    EPS_OUTSIDE = "another eps convention: sqrt(G) + eps"
    EPS_UNSQUARED = "another eps convention: sqrt(G + eps)"
    EPS_ABSENT = "another eps convention: none at all"
    ROOT_DIAGONAL = "the diagonal of the root"
    OTHER_METRIC = "diagonal and full metric mixed up"
    TIES = "another choice among the minimisers of a singular metric"
    NO_REGULARIZER = "no regulariser"
    WITHOUT_ETA = "the regulariser is not multiplied by eta"
    DOUBLED = "the regulariser is doubled"
    HALVED = "the regulariser is halved"
    EUCLIDEAN_PROX = "the proximal map ignores H"
    PROX_THEN_PROJECTION = "the proximal map of r alone, and then a projection"
    SUBGRADIENT = "a subgradient of the regulariser is added to g, in place of a proximal step"
    UNPAIRED = "real and imaginary parts have weights of their own"

    def __repr__(self) -> str:
        return repr(self.value)


Causes = tuple[Cause, ...]

# H's eigenvalues, from those of sqrt(G) and eps.
_CONVENTIONS: dict[Cause, Callable[[Array, float], Array]] = {
    Cause.EPS_OUTSIDE: lambda roots, eps: roots + eps,
    Cause.EPS_UNSQUARED: lambda roots, eps: np.hypot(roots, np.sqrt(eps)),
    Cause.EPS_ABSENT: lambda roots, eps: roots,
}
# Causes in one group exclude each other.
_GROUPS = (
    (Cause.TIES, Cause.EUCLIDEAN, Cause.NO_PROJECTION, Cause.SQUARED),
    (Cause.LAG, Cause.PROJECTION_LAG),
    tuple(_CONVENTIONS),
    (Cause.UNPAIRED, Cause.ROOT_DIAGONAL, Cause.OTHER_METRIC),
)
# The weight of the regulariser, from eta.
_PENALTIES: dict[Cause, Callable[[float], float]] = {
    Cause.NO_REGULARIZER: lambda eta: 0.0,
    Cause.WITHOUT_ETA: lambda eta: 1.0,
    Cause.DOUBLED: lambda eta: 2 * eta,
    Cause.HALVED: lambda eta: eta / 2,
    Cause.SUBGRADIENT: lambda eta: 0.0,
}
_REGULARIZED_GROUPS = (
    tuple(_PENALTIES),
    (Cause.EUCLIDEAN_PROX, Cause.NO_PROJECTION, Cause.PROX_THEN_PROJECTION, Cause.SQUARED),
    *_GROUPS[1:],
)


def candidate_causes(regularized: bool, is_complex: bool) -> Iterator[Causes]:
    """Every combination of up to four causes, the fewest first."""
    every = [
        [cause for cause in group if is_complex or cause is not Cause.UNPAIRED]
        for group in (_REGULARIZED_GROUPS if regularized else _GROUPS)
    ]
    for count in range(1, len(_GROUPS) + 1):
        for groups in itertools.combinations(every, count):
            yield from itertools.product(*groups)


def penalty(causes: Causes, eta: float) -> float:
    """The weight of the regulariser in the variant with these causes."""
    return next((_PENALTIES[cause](eta) for cause in causes if cause in _PENALTIES), eta)


def updates(
    causes: Causes, gradients: Sequence[Array], space: Space, kind: str, eps: float
) -> Iterator[tuple[Array, Metric]]:
    """Yield pinv(H) g and the projection's metric for each round. No causes gives `AdaGrad`."""
    metrics = _metrics(causes, gradients, space, kind, eps)
    for g, (before, now) in zip(gradients, itertools.pairwise(metrics), strict=True):
        if Cause.LAG in causes:
            yield before.solve_anywhere(g), _for_projection(causes, before, len(g))
        else:
            H = before if Cause.PROJECTION_LAG in causes else now
            yield now.solve(g), _for_projection(causes, H, len(g))


def _metrics(
    causes: Causes, gradients: Sequence[Array], space: Space, kind: str, eps: float
) -> Iterator[Metric]:
    """H before the first gradient, and after each."""
    if Cause.ROOT_DIAGONAL in causes:
        kind = "full"
    elif Cause.OTHER_METRIC in causes:
        kind = "full" if kind == "diagonal" else "diagonal"
    if kind == "diagonal" and space.complex and Cause.UNPAIRED not in causes:
        gradients = [space.moduli(g) for g in gradients]
    with_eps = next((_CONVENTIONS[cause] for cause in causes if cause in _CONVENTIONS), np.hypot)
    floor = with_eps(np.zeros(1), eps).item()
    empty = (FullHistory if kind == "full" else DiagonalHistory).empty(len(gradients[0]), 0.0)
    for history in itertools.accumulate(gradients, lambda h, g: h.including(g), initial=empty):
        if not isinstance(history, FullHistory):
            yield Diagonal(with_eps(history.metric.weights, eps))
        elif Cause.ROOT_DIAGONAL in causes:
            yield Diagonal((with_eps(history.roots, eps) - floor) @ history.basis**2 + floor)
        else:
            yield Spectral(history.basis, with_eps(history.roots, eps), floor)


def _for_projection(causes: Causes, H: Metric, size: int) -> Metric:
    if Cause.EUCLIDEAN in causes or Cause.EUCLIDEAN_PROX in causes or H.largest == 0:
        return Diagonal(np.ones(size))
    if Cause.SQUARED not in causes:
        return H
    # The scale of H matters to a regulariser, so normalise only if its square is out of range.
    return (H if 1e-100 < H.largest < 1e100 else H.normalised()).squared()
