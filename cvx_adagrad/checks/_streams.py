"""Seeded gradients, on the scales where implementations of AdaGrad differ."""

import numpy as np

from .._arrays import Array, peak
from ._numbers import significant
from ._proximal_reference import ProximalReference

_ROUNDS = 100
_PENALTIES = 10.0 ** np.arange(14, -15, -2)  # relative to the step, for measuring a slope
_PROBES = 3


def plain_stream(size: int, eps: float, rng: np.random.Generator) -> list[Array]:
    """Gradients that grow from eps to 1000 eps, so that the steps do not shrink."""
    return _stream(rng.standard_normal((2, size)), eps * np.geomspace(1, 1e3, _ROUNDS), rng)


def regularized_stream(
    reference: ProximalReference, start: Array, eta: float, eps: float | None,
    rng: np.random.Generator,
) -> list[Array]:  # fmt: skip
    """Gradients whose sizes sweep through eps and the slope of r, mostly near the slope.

    Far below the slope, r holds the point fixed, and far above it r has no effect.
    """
    slope = _slope(reference, start, min(eta, reference.width or eta), rng) or eps or 1.0
    knots = np.log([min(eps or slope, slope / 3), slope / 3, 3 * slope, 100 * max(eps or 0, slope)])
    scales = np.exp(np.interp(np.linspace(0, 1, _ROUNDS), [0, 0.15, 0.7, 1], knots))
    # Each entry is driven both ways, as r may be flat on one side.
    return _stream(np.outer([1, -1], rng.choice([-1.0, 1.0], len(start))), scales, rng)


def _stream(drifts: Array, scales: Array, rng: np.random.Generator) -> list[Array]:
    """Noisy gradients around a drift that changes halfway, after reaching the boundary.

    The entries have uneven scales and about a fifth are 0. One whole gradient is 0.
    """
    size, drifts = drifts.shape[1], drifts.repeat(_ROUNDS // 2, axis=0)
    gradients = (drifts + rng.standard_normal(drifts.shape)) * 10 ** rng.uniform(-0.5, 1, size)
    gradients *= scales[:, None]
    gradients[1:] *= rng.random((_ROUNDS - 1, size)) > 0.2
    gradients[_ROUNDS // 4] = 0
    return list(significant(gradients, 3))


def _slope(
    reference: ProximalReference, start: Array, step: float, rng: np.random.Generator
) -> float:
    """Estimate the slope of r within K, at about a distance `step` from the start.

    For a small penalty c, the prox of c r moves a point by c times the slope.
    """
    slopes, euclidean = [0.0], reference.euclidean
    for y in start + step * rng.standard_normal((_PROBES, len(start))):
        if (member := reference.project(y, euclidean)) is None:
            continue
        slope = 0.0
        for penalty in step * _PENALTIES:
            if (x := reference.problem.prox(member, euclidean, penalty)) is None:
                continue
            if (moved := peak(x - member)) > 1e-6 * step:
                slope = moved / penalty
            if slope and moved < step / 100:
                break
        slopes.append(slope)
    return max(slopes)
